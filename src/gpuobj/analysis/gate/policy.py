"""Finds and reads a project's policy."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gpuobj.analysis.diff.gates import GATES, REGRESSIONS
from gpuobj.model.errors import RequestError, naming
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import option
from gpuobj.system.files import Roots, read_file, shown_path

ACCEPTABLE = ("gpus", "expect", "budget", *(each for each in GATES if each != REGRESSIONS))
_Words = str | list[str]
_Text = Annotated[str, Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=0)]


class _Table(Struct, rename="kebab", forbid_unknown_fields=True, frozen=True):
    pass


class KernelRule(_Table, frozen=True):
    name: _Text
    block_size: int | None = None
    dynamic_shared: int | str | None = None
    max_registers: _Count | None = None
    max_spill_bytes: int | str | None = None
    min_occupancy: str | None = None
    uses: _Words = []
    never_uses: _Words = []


class Acceptance(_Table, frozen=True):
    gate: str
    reason: _Text
    name: _Text | None = None

    def __str__(self) -> str:
        return self.gate if self.name is None else f"{self.gate} in {self.name}"


class Policy(_Table, frozen=True):
    paths: _Words = []
    gpus: _Words | None = None
    driver: int | str | None = None
    rocm: str | None = None
    expect: _Words | None = None
    budget: int | str | None = None
    baseline: _Text | None = None
    fail_on: _Words | None = None
    kernels: list[KernelRule] = []
    accept: list[Acceptance] = []


def read_policy(config: str | os.PathLike[str] | None, roots: Roots) -> tuple[Policy, str]:
    """With the path of its file."""
    folders = (Path.cwd(), *Path.cwd().parents)
    nearby = (each / name for each in folders for name in ("gpuobj.toml", "pyproject.toml"))
    candidates = map(os.path.relpath, filter(Path.is_file, nearby))
    for path in candidates if config is None else [os.fspath(config)]:
        with naming(shown_path(path)):
            roots.require(os.path.realpath(path))
            if (table := _table_in(path)) is not None:
                return _checked(table), path
    where = "here or above" if config is None else f"in {shown_path(os.fspath(config))}"
    raise RequestError(
        f"there is no policy {where}; add [tool.gpuobj] to pyproject.toml, or name a file with"
        f" {option('config')}"
    )


def _table_in(path: str) -> Any:
    try:
        document = tomllib.loads(read_file(path).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"it is not TOML in UTF-8: {error}") from error
    tools = document.get("tool")
    # Beside the keys of a file of its own, `tool` is an unknown key like any other.
    is_own = os.path.basename(path) != "pyproject.toml"
    if is_own and (not tools or document.keys() & set(Policy.__struct_encode_fields__)):
        return document
    return tools.get("gpuobj") if isinstance(tools, dict) else None


def _checked(table: Any) -> Policy:
    try:
        policy = msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        message = str(error).replace("Object contains unknown field", "unknown key")
        raise RequestError(message.replace("$.", "")) from error
    for each in policy.accept:
        if each.gate not in ACCEPTABLE:
            raise RequestError(f"cannot accept {each.gate!r}; use {', '.join(ACCEPTABLE)}")
        name_pattern(each.name)
    for key, value in (("driver", policy.driver), ("rocm", policy.rocm)):
        if value is not None and policy.gpus is None and not policy.baseline:
            raise RequestError(f"{key} needs gpus or a baseline, or it would check nothing")
    if policy.fail_on is not None and not (policy.baseline and policy.fail_on):
        raise RequestError("fail-on needs a baseline, and at least one gate")
    parts = policy.gpus, policy.expect, policy.budget, policy.baseline, policy.kernels or None
    if all(each is None for each in parts):
        raise RequestError(
            "the policy checks nothing; give gpus, expect, budget, baseline or kernels"
        )
    return policy
