"""The fields of a kernel's row: which exist, what each takes to read, and how they sort."""

from collections.abc import Collection, Sequence
from typing import Any

from gpuobj.analysis.rows.kernels import GPU_FIELDS, KernelRow
from gpuobj.formats.needs import Needs
from gpuobj.gpus.targets import natural_order, split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import FEATURES
from gpuobj.model.options import Words, option

_DETAIL_FIELDS = frozenset(
    {"code_bytes", "parameter_count", "parameter_bytes", "spills", "spills_to", "dynamic_stack"}
)


def checked_fields(fields: Words, known: Sequence[str]) -> list[str]:
    groups = (known if field == "all" else [field] for field in split_list(fields))
    listed = list(dict.fromkeys(field for group in groups for field in group))
    for field in listed:
        if field in GPU_FIELDS and field not in known:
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
    )


def sorted_by(rows: list[KernelRow], field: str, *, reverse: bool) -> list[KernelRow]:
    """Numbers largest first, text in order, unknown values last."""

    def key(row: KernelRow) -> Any:
        value = getattr(row, field)
        if field == "target":
            return natural_order(value)
        if field == "object_id":
            return [int(part) for part in value[1:].split(".")]
        return value if isinstance(value, str | list) else -value

    known = [row for row in rows if getattr(row, field) is not None]
    unknown = [row for row in rows if getattr(row, field) is None]
    return sorted(known, key=key, reverse=reverse) + unknown
