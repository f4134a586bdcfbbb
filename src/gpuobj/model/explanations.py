"""Lets `help()` show what the source says of each field and keyword, which Python does not keep."""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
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
    "format": "Such as `elf`, `pe`, `zip` or `cuda-fatbin`.",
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


def explain(public: Any) -> None:
    if inspect.isclass(public):
        heading, texts = FIELDS_HEADING, field_texts(public)
    else:
        heading = "\n\nKeywords:\n"
        texts = {each.name: each.explanation for each in keywords_of(public)}
    if texts:
        public.__doc__ = inspect.cleandoc(public.__doc__ or "") + heading + _entries(texts)


def field_texts(kind: type) -> dict[str, str]:
    texts: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("gpuobj."):
            texts |= _texts_in(base.__module__).get(base.__name__, {})
    known = _USUAL | texts
    return {
        name: known[name] for name in getattr(kind, "__struct_fields__", texts) if name in known
    }


@cache
def _texts_in(module: str) -> dict[str, dict[str, str]]:
    """By class, the string below each field, whether it or its `__init__` declares that."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except OSError:  # A frozen program has no source.
        return {}
    classes = (each for each in tree.body if isinstance(each, ast.ClassDef))
    return {each.name: dict(_documented(each.body)) for each in classes}


def _documented(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for pair in pairwise(body):
        match pair:
            case (
                ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Attribute(attr=name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                yield name, " ".join(text.split())
            case _, ast.FunctionDef("__init__", body=inner):
                yield from _documented(inner)


def _entries(texts: dict[str, str]) -> str:
    lines = (f"{name}: {text}" for name, text in texts.items())
    return "\n".join(
        fill(line, 88, initial_indent="  ", subsequent_indent="    ") for line in lines
    )
