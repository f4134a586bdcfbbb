"""How the targets, the GPUs served, the minimum driver and the size changed."""

from collections.abc import Iterable, Mapping, Sequence

from gpuobj.analysis.diff.answer import (
    Amounts,
    DriverChange,
    GpuChanges,
    NameChanges,
    SizeChange,
)
from gpuobj.analysis.diff.pairing import Pairing, Sides
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey
from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.targets import natural_order, parse_target
from gpuobj.inventory.units import Unit, Verdict, driver_for, is_loss, verdict_for

_Files = Mapping[str, FileFacts]
_Products = dict[Gpu, list[str]]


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


def products_of(gpus: Sequence[Gpu]) -> _Products:
    """The names under which to report each GPU: by default, those of the whole catalogue."""
    products = catalogue().products
    if not gpus:
        return {
            Gpu(text, at): names for text, names in products.items() if (at := parse_target(text))
        }
    return {gpu: products.get(gpu.name) or [gpu.name] for gpu in gpus}


def _units(files: Iterable[FileFacts]) -> list[Unit]:
    shapes = dict.fromkeys(unit.images for file in files for unit in file.units)
    return [Unit(images) for images in shapes]


def gpu_changes(sides: Sides, files: Pairing[str], products: _Products) -> GpuChanges:
    """Paired files are also judged alone, as one that was already partial would hide the rest."""
    groups = [(list(sides.old.values()), list(sides.new.values()))]
    groups += [([sides.old[old]], [sides.new[new]]) for old, new in files.pairs]
    lost: set[Gpu] = set()
    gained: set[Gpu] = set()
    for old, new in groups:
        before, after = _units(old), _units(new)
        for gpu in products if before != after else ():
            was, now = verdict_for(before, gpu), verdict_for(after, gpu)
            if _is_proven_loss(was, now, new):
                lost.add(gpu)
            elif _is_proven_loss(now, was, old):
                gained.add(gpu)
    return GpuChanges(_names(gained - lost, products), _names(lost, products))


def _is_proven_loss(was: Verdict, now: Verdict, files: list[FileFacts]) -> bool:
    """Code that could not be read, or is not known to hold kernels, proves no loss."""
    if is_blind(files) or (now != "no" and any(file.gaps for file in files)):
        return False
    return is_loss(was, now)


def _names(gpus: set[Gpu], products: _Products) -> list[str]:
    return list(dict.fromkeys(name for gpu in products if gpu in gpus for name in products[gpu]))


def driver_changes(sides: Sides, products: _Products) -> list[DriverChange]:
    """Cubins that were not decoded do not tell their toolkit, so gaps leave this out."""
    if any(file.gaps for files in sides for file in files.values()):
        return []
    before, after = _units(sides.old.values()), _units(sides.new.values())
    changes: dict[tuple[int | None, int | None], list[str]] = {}
    for gpu, names in products.items():
        old, new = driver_for(before, gpu), driver_for(after, gpu)
        if old and new and old.branch != new.branch:
            changes.setdefault((old.branch, new.branch), []).extend(names)
    return [DriverChange(old, new, names) for (old, new), names in changes.items()]


def size_change(sides: Sides) -> SizeChange:
    return SizeChange(Amounts(*map(_code_bytes, sides)), Amounts(*map(_file_bytes, sides)))


def _code_bytes(files: _Files) -> int | None:
    if is_blind(files.values()):
        return None
    return sum(size for file in files.values() for size in file.stored.values())


def _file_bytes(files: _Files) -> int | None:
    sizes = [file.size for file in files.values() if file.size is not None]
    return sum(sizes) if len(sizes) == len(files) and not is_blind(files.values()) else None
