"""Which GPU targets a file holds, as what, and how large."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from gpuobj.engine.request import Selection
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.records import FileRecord, stored_bytes
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.report import GpuObject, PayloadCoverage

_ALL = Selection()


class KindCounts(Struct, frozen=True):
    """Code objects by kind. `unknown` is the sum of all the other kinds."""

    ptx: int
    cubin: int
    amdgpu: int
    unknown: int


class TargetRow(Struct, kw_only=True):
    """The code objects of one target in one file."""

    id: str
    """Its number within the file, such as `t0`."""
    path: str | None
    target: str | None
    confidence: Literal["derived"] = "derived"
    """Always the same."""
    object_count: int
    """How many code objects."""
    kernel_count: int | None
    """Null if none of the objects was decoded. It includes `ptx_kernel_count`."""
    ptx_kernel_count: int | None
    """The kernels that are in PTX."""
    encoded_bytes: int
    """The bytes of the objects as their containers store them."""
    decoded_bytes: int | None
    kernel_coverage: PayloadCoverage
    """Whether all the objects were decoded."""
    by_kind: KindCounts
    """The objects, counted by kind."""
    other_kinds: dict[str, int]
    """What `by_kind.unknown` consists of, such as `lto-ir`."""
    relocatable_count: int
    """How many are input to a device link."""
    stored_bytes: int
    """Its share of the bytes in the file. `encoded_bytes` counts inside a compressed bundle."""


def target_rows(
    path: str | None, objects: Iterable[tuple[GpuObject, int]], selection: Selection = _ALL
) -> list[TargetRow]:
    """Sum up one file's objects and containers, each given with its number of kernels."""
    objects = list(objects)
    stored = stored_bytes(row for row, _ in objects)
    by_target: dict[str | None, list[tuple[GpuObject, int]]] = {}
    for row, kernels in objects:
        if row.kind in CODE_KINDS and selection.covers(row.kind, row.target):
            by_target.setdefault(row.target, []).append((row, kernels))
    return [
        _target_row(f"t{number}", path, by_target[target], stored)
        for number, target in enumerate(sorted(by_target, key=natural_order))
    ]


def target_rows_of(record: FileRecord, selection: Selection) -> list[TargetRow]:
    counts = {at: kernels.count for at, kernels in record.kernels.items()}
    return target_rows(
        record.path.shown, ((row, counts.get(row.id, 0)) for row in record.objects), selection
    )


def _target_row(
    row_id: str, path: str | None, members: list[tuple[GpuObject, int]], stored: dict[str, float]
) -> TargetRow:
    rows = [row for row, _ in members]
    kinds = Counter(row.kind for row in rows)
    others = {
        kind: count
        for kind, count in sorted(kinds.items())
        if kind not in KindCounts.__struct_fields__[:-1]
    }
    statuses = {row.inspection for row in rows}
    kernels = sum(count for _, count in members)
    coverage: PayloadCoverage = "complete" if statuses == {"complete"} else "partial"
    counted = bool(kernels) or "complete" in statuses
    if not counted and statuses <= {"inventory", "not-selected"}:
        coverage = "not-requested"
    sizes = [row.decoded_size for row in rows if row.decoded_size is not None]
    return TargetRow(
        id=row_id,
        path=path,
        target=rows[0].target,
        object_count=len(rows),
        kernel_count=kernels if counted else None,
        ptx_kernel_count=sum(n for row, n in members if row.kind == "ptx") if counted else None,
        encoded_bytes=sum(row.encoded_size for row in rows),
        decoded_bytes=sum(sizes) if len(sizes) == len(rows) else None,
        kernel_coverage=coverage,
        by_kind=KindCounts(kinds["ptx"], kinds["cubin"], kinds["amdgpu"], sum(others.values())),
        other_kinds=others,
        relocatable_count=sum(row.relocatable for row in rows),
        stored_bytes=round(sum(stored[row.id] for row in rows)),
    )
