"""How the targets, the minimum driver and ROCm, and the size changed."""

from collections.abc import Iterable, Mapping, Sequence

from gpuobj.analysis.diff.answer import (
    Amounts,
    DriverChange,
    NameChanges,
    RocmChange,
    SizeChange,
)
from gpuobj.analysis.diff.pairing import Sides
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey
from gpuobj.gpus.catalogue import Gpu, architecture_gpus, product_names
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.serving import Portion, driver_for, portions, rocm_for
from gpuobj.inventory.units import Unit

_Files = Mapping[str, FileFacts]


def is_blind(files: Iterable[FileFacts]) -> bool:
    """Whether there may be code of any target that was not seen."""
    return any(gap.slot is None for file in files for gap in file.gaps)


def target_changes(sides: Sides) -> NameChanges:
    return NameChanges(_targets_only_in(sides.new, sides.old), _targets_only_in(*sides))


def _targets_only_in(ours: _Files, theirs: _Files) -> list[str]:
    """PTX is named by itself only where its target's other code did not go the same way."""
    if is_blind(theirs.values()):
        return []
    kept = {slot.label for slot in _slots(theirs)}
    slots = {slot for slot in _slots(ours) if slot.target and slot.label not in kept}
    compiled = {slot.target for slot in slots if slot.kind != "ptx"}
    labels = {slot.label for slot in slots if slot.kind != "ptx" or slot.target not in compiled}
    return sorted(labels, key=lambda label: (natural_order(label), label))


def _slots(files: _Files) -> set[ImageKey]:
    return {slot for file in files.values() for slot in file.stored}


def gpus_to_compare(gpus: Sequence[Gpu]) -> Sequence[Gpu]:
    return gpus or architecture_gpus()


def _portions(files: _Files, gpu: Gpu) -> list[Portion]:
    shapes = dict.fromkeys(unit.images for file in files.values() for unit in file.units)
    return portions(map(Unit, shapes), gpu)


def _has_gaps(sides: Sides) -> bool:
    """Code that was not decoded does not tell its versions."""
    return any(file.gaps for files in sides for file in files.values())


def driver_changes(sides: Sides, gpus: Sequence[Gpu]) -> list[DriverChange]:
    if _has_gaps(sides):
        return []
    changes: dict[tuple[int | None, int | None], list[Gpu]] = {}
    for gpu in gpus:
        old, new = (driver_for(_portions(files, gpu), gpu) for files in sides)
        if old and new and old.branch != new.branch:
            changes.setdefault((old.branch, new.branch), []).append(gpu)
    return [DriverChange(*change, product_names(alike)) for change, alike in changes.items()]


def rocm_changes(sides: Sides, gpus: Sequence[Gpu]) -> list[RocmChange]:
    if _has_gaps(sides):
        return []
    changes: dict[tuple[str | None, str | None], list[Gpu]] = {}
    for gpu in gpus:
        both = [_portions(files, gpu) for files in sides]
        needs = (rocm_for(found, gpu) for found in both)
        old, new = (spelled(need.release) if need else None for need in needs)
        if old != new and all(any(each.fit.serves for each in found) for found in both):
            changes.setdefault((old, new), []).append(gpu)
    return [RocmChange(*change, product_names(alike)) for change, alike in changes.items()]


def size_change(sides: Sides) -> SizeChange:
    return SizeChange(Amounts(*map(_code_bytes, sides)), Amounts(*map(_file_bytes, sides)))


def _code_bytes(files: _Files) -> int | None:
    if is_blind(files.values()):
        return None
    return sum(size for file in files.values() for size in file.stored.values())


def _file_bytes(files: _Files) -> int | None:
    sizes = [file.size for file in files.values() if file.size is not None]
    return sum(sizes) if len(sizes) == len(files) and not is_blind(files.values()) else None
