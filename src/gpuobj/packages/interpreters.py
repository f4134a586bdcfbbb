"""Finds a Python environment, and its layout, without running anything from it."""

import os
import re
import sys
from contextlib import suppress
from glob import glob
from typing import NamedTuple

from gpuobj.model.errors import NotFoundError, RequestError
from gpuobj.packages.lists import CONDA_RECORDS
from gpuobj.packages.notes import VENV_MARKER
from gpuobj.system.files import Roots, read_text, shown_path
from gpuobj.system.programs import find_programs, search_path

_INTERPRETER = re.compile(r"(?i)(?:python|pypy)(\d\.\d+t?|\d)?w?(?:\.exe)?")
_VERSION = re.compile(r"python(\d\.\d+t?)")
# uvx and pipx put the environment that they make for a tool on the PATH.
_OF_A_TOOL = ("uv-receipt.toml", "pipx_metadata.json", "../../CACHEDIR.TAG")


class Python(NamedTuple):
    prefix: str
    version: str | None
    """Such as `3.12`."""
    executable: str | None
    base: str | None
    """The prefix whose site-packages, and with them the user's, it also sees."""

    @property
    def is_own_tree(self) -> bool:
        """Whether all below the prefix belongs to it, as is not so with `/usr`."""
        return is_environment(self.prefix)


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, each)) for each in (VENV_MARKER, CONDA_RECORDS))


def is_interpreter(path: str) -> bool:
    return _INTERPRETER.fullmatch(os.path.basename(path)) is not None and os.path.isfile(path)


def usual_python(roots: Roots) -> Python:
    """A virtual environment may be activated on top of a conda one, and not the other way round."""
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        if not os.path.isdir(active):
            raise NotFoundError(f"{shown_path(active)}: the active environment no longer exists")
        return python_in(active, roots)
    if is_environment(".venv"):
        return python_in(".venv", roots)
    for name in ("python", "python3"):
        for program in find_programs(name, search_path()):
            if not _is_own_as_a_tool(program):
                return python_of(program, roots)
    raise RequestError(
        "no environment is active, and there is no .venv here and no python on the PATH;"
        " name an environment, a wheel or an image"
    )


def named_python(name: str, roots: Roots) -> Python:
    """From an environment, an interpreter's path, or its name on the PATH."""
    if os.path.isdir(name):
        return python_in(name, roots)
    found = [name] if os.path.isfile(name) else []
    if not found and not os.path.dirname(name):
        found = find_programs(name, search_path())
    if not found:
        raise NotFoundError(f"{shown_path(name)}: there is no such Python")
    return python_of(found[0], roots)


def python_in(prefix: str, roots: Roots, executable: str | None = None) -> Python:
    roots.require(os.path.realpath(prefix))
    usual = (
        os.path.join(prefix, each) for each in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    executable = executable or next(filter(os.path.lexists, usual), None)
    settings = _settings(prefix, roots)
    stated = re.match(r"\d\.\d+", settings.get("version") or settings.get("version_info") or "")
    named = _VERSION.match(os.path.basename(os.path.realpath(executable or "")))
    folders = glob(os.path.join("lib", "python?.*"), root_dir=prefix)
    present = sorted(each.rpartition("python")[2] for each in folders)
    guesses = [named and named[1], stated and stated[0]]
    version = next((each for each in guesses if each in present), present[-1] if present else None)
    base: str | None = prefix
    if settings:
        # An upgrade of the system can leave the link leading to another release.
        if named and version and named[1].removesuffix("t") != version.removesuffix("t"):
            version = named[1]
        is_open = settings.get("include-system-site-packages", "").lower() == "true"
        base = _prefix_of(settings["home"]) if is_open and "home" in settings else None
    return Python(prefix, version, executable, base)


def python_of(executable: str, roots: Roots) -> Python:
    """A virtual environment's interpreter is a link, so it is followed only outside one."""
    prefix = _prefix_of(os.path.dirname(os.path.abspath(executable)))
    if not os.path.isfile(os.path.join(prefix, VENV_MARKER)):
        real = os.path.realpath(executable)
        roots.require(real)
        with suppress(OSError), open(real, "rb") as file:
            if file.read(2) == b"#!" and not is_environment(prefix):
                raise RequestError(
                    f"{shown_path(executable)} is a script that picks a Python; name the one that"
                    " it picks, as `pyenv which python` prints it"
                )
        prefix = _prefix_of(os.path.dirname(real))
    return python_in(prefix, roots, executable)


def _prefix_of(folder: str) -> str:
    """That of the folder which holds an interpreter."""
    parent, name = os.path.split(folder.rstrip("/\\"))
    return parent if name.lower() in ("bin", "scripts") else folder


def _settings(prefix: str, roots: Roots) -> dict[str, str]:
    path = os.path.join(prefix, VENV_MARKER)
    if not os.path.isfile(path):
        return {}
    pairs = (line.partition("=") for line in read_text(path, roots).splitlines())
    return {"": ""} | {key.strip().lower(): value.strip() for key, _, value in pairs}


def _is_own_as_a_tool(executable: str) -> bool:
    prefix = _prefix_of(os.path.dirname(executable))
    is_own = os.path.realpath(prefix) == os.path.realpath(sys.prefix)
    return is_own and any(os.path.exists(os.path.join(prefix, each)) for each in _OF_A_TOOL)
