"""The fields of a kernel's row: which exist, what each takes to read, and how they sort."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from gpuobj.analysis.rows.kernels import GPU_FIELDS
from gpuobj.formats.needs import Needs
from gpuobj.gpus.targets import natural_order, split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import FEATURES
from gpuobj.model.options import Words, as_words, option

Row = TypeVar("Row")
_DETAIL_FIELDS = frozenset(
    {"code_bytes", "parameter_count", "parameter_bytes", "dynamic_stack", "register_cap"}
    | {"spills", "spills_to", "spill_store_bytes", "spill_load_bytes"}
)
TITLES = {
    "path": "FILE",
    "object_id": "OBJECT",
    "demangled_name": "KERNEL",
    "registers": "REGS",
    "shared_bytes": "SHARED+RESERVE",
    "static_shared_bytes": "SHARED",
    "private_bytes": "STACK",
    "code_bytes": "CODE",
    "parameter_count": "ARGS",
    "parameter_bytes": "ARG BYTES",
    "dynamic_stack": "DYN STACK",
    "spills_to": "TO",
    "register_cap": "CAP",
    "code_sha256": "CODE SHA-256",
    "dynamic_shared_bytes": "DYNAMIC",
    "occupancy": "OCC",
    "occupancy_limiter": "LIMITER",
    "block_size": "BLOCK",
    "block_size_source": "BLOCK FROM",
    "occupancy_limitation": "WHY UNKNOWN",
}
"""The columns whose title is not their field's name."""


def title_of(field: str, titles: Mapping[str, str] = TITLES) -> str:
    return titles.get(field) or field.upper().replace("_", " ")


def checked_fields(
    fields: Words, known: Sequence[str], titles: Mapping[str, str] = TITLES
) -> list[str]:
    """A column's title stands for its field."""
    by_title = {title_of(each, titles).lower(): each for each in (*GPU_FIELDS, *known)}
    words = (word.strip().lower() for each in as_words(fields) for word in each.split(","))
    named = (each for word in words for each in ([word] if word in by_title else split_list(word)))
    groups = (known if each == "all" else [by_title.get(each, each)] for each in named)
    listed = list(dict.fromkeys(field for group in groups for field in group))
    for field in listed:
        if field in GPU_FIELDS and field not in known and titles is TITLES:
            raise RequestError(f"the field {field} needs a GPU, as in {option('gpus', 'h100')}")
        if field not in known:
            raise RequestError(f"unknown field {field!r}; use {', '.join(known)}")
    return listed


def checked_features(uses: Words) -> frozenset[str]:
    listed = [each.lower() for each in split_list(uses)]
    if unknown := [each for each in listed if each not in FEATURES]:
        raise RequestError(f"unknown feature {unknown[0]!r}; use {', '.join(FEATURES)}")
    return frozenset(listed)


def needs_of(fields: Collection[str]) -> Needs:
    return Needs(
        details=any(each in _DETAIL_FIELDS or each in GPU_FIELDS for each in fields),
        demangling="demangled_name" in fields,
        sources=False,
        digests=False,
        ptx_text=False,
        stubs="stub" in fields,
        features="uses" in fields or "instructions" in fields,
        code_digests="code_sha256" in fields,
        lists=False,
        dynamic_shared="occupancy" in fields,
    )


def sorted_by(rows: list[Row], field: str, *, reverse: bool) -> list[Row]:
    """Numbers largest first, text in order, unknown values last."""

    def key(row: Row) -> Any:
        value = getattr(row, field)
        if field == "target":
            return natural_order(value)
        if field == "object_id":
            return [int(part) for part in value[1:].split(".")]
        if field == "demangled_name":
            # Only a template's name has a return type, which the usual table leaves out.
            return value.removeprefix("void ")
        if field == "used_by":
            return -len(value)
        return value if isinstance(value, str | list) else -value

    known = [row for row in rows if getattr(row, field) is not None]
    unknown = [row for row in rows if getattr(row, field) is None]
    return sorted(known, key=key, reverse=reverse) + unknown
