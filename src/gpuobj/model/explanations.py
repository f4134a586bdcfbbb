"""Lets `help()` show what the source says of each field and keyword, which Python does not keep."""

import ast
import inspect
from itertools import pairwise
from textwrap import fill
from typing import Any

from gpuobj.model.options import keywords_of

FIELDS_HEADING = "\n\nFields:\n"

_USUAL = {
    "analysis": "`inventory` if no code was decoded, else `kernels`.",
    "artifact": "The file: its path, size and SHA-256.",
    "block_size": "The threads per block for which the occupancy holds.",
    "block_size_source": "`given`, `launch-bounds`, `best` or `triton`.",
    "counts": "How many there are of each.",
    "coverage": "How much of the input the answer rests on.",
    "decoded_bytes": "The size after decompression; None if it is not known.",
    "demangled_name": "The name as the source has it; None if it is not mangled.",
    "dynamic_shared_bytes": "What the launch is taken to add: as given, or from Triton's record.",
    "files": "How well each input could be read, and each member with GPU code or a problem.",
    "format": "Such as `elf`, `pe`, `zip` or `fatbin`.",
    "gpu": "The GPU's name.",
    "id": "What it goes by within its input file, such as `o0.3.1` for an object.",
    "kind": "What it is, such as `cubin`, `ptx` or `amdgpu` for code.",
    "limitations": "What could not be read or is not known: each a code, a colon and a sentence.",
    "location": "The bytes that it comes from.",
    "name": "As the file spells it.",
    "next_step": "The smallest change that raises the occupancy.",
    "object_id": "The id of the code object, such as `o0.3.1`.",
    "occupancy": "Theoretical, from 0 to 1.",
    "occupancy_limitation": "Why the occupancy is not known.",
    "occupancy_limiter": "The resource that holds the occupancy down.",
    "packed_bytes": "The estimated cost in a deflated wheel.",
    "path": "The file, such as `outer.whl!lib/inside.so`; None for mere bytes.",
    "relocatable": "Whether it is input to a device link, and cannot be loaded as it is.",
    "rocm": "The ROCm release that entered the verdicts.",
    "schema_version": "The version of the report's format.",
    "sha256": "Of the decoded bytes.",
    "target": "Such as `sm_90` or `gfx942`.",
}
"""For the fields that mean the same wherever the source says no more."""


class _ClassDoc:
    """In place of a class's docstring, so that the source is read only if somebody asks."""

    def __init__(self, summary: str | None) -> None:
        self._summary = inspect.cleandoc(summary or "")

    def __get__(self, _: object, owner: type) -> str:
        texts: dict[str, str] = {}
        for base in reversed(owner.__mro__):
            if base.__module__.startswith("gpuobj."):
                texts |= _field_texts(base)
        if fields := getattr(owner, "__struct_fields__", ()):
            known = _USUAL | texts
            texts = {name: known[name] for name in fields if name in known}
        return self._summary + FIELDS_HEADING + _entries(texts) if texts else self._summary


def explain(public: Any) -> None:
    if inspect.isclass(public):
        public.__doc__ = _ClassDoc(public.__doc__)  # type: ignore[assignment]
    elif texts := {each.name: each.explanation for each in keywords_of(public)}:
        public.__doc__ = f"{inspect.getdoc(public)}\n\nKeywords:\n{_entries(texts)}"


def _field_texts(kind: type) -> dict[str, str]:
    """The string below each field, whether the class or its `__init__` declares it."""
    try:
        source = ast.parse(inspect.getsource(kind))
    except OSError:  # A frozen program has no source.
        return {}
    texts = {}
    for scope in ast.walk(source):
        if isinstance(scope, ast.ClassDef | ast.FunctionDef):
            for pair in pairwise(scope.body):
                match pair:
                    case (
                        ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Attribute(attr=name)]),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        texts[name] = " ".join(text.split())
    return texts


def _entries(texts: dict[str, str]) -> str:
    lines = (f"{name}: {text}" for name, text in texts.items())
    return "\n".join(
        fill(line, 88, initial_indent="  ", subsequent_indent="    ") for line in lines
    )
