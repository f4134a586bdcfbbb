"""What taking some images out costs which GPUs. `size --drop` and `prune` both ask here."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.gpus.catalogue import Gpu, architecture_gpus
from gpuobj.gpus.fit import Verdict
from gpuobj.gpus.image import Image
from gpuobj.gpus.modes import with_each_mode, without_implied
from gpuobj.gpus.relinking import LinkInputs, linked_at_load
from gpuobj.inventory.alternatives import Member, Sorted
from gpuobj.inventory.device_link import as_linked, awaits_link, link_inputs
from gpuobj.inventory.serving import portion_of
from gpuobj.inventory.units import Unit, alternatives_in, container_unit, merged, pools

IsRemoved = Callable[[Member], bool]


class Change(NamedTuple):
    before: Unit
    after: Unit
    awaits_link: bool
    """The linker compiles what PTX it takes from it, so none is left to compile at load."""


class Losses(NamedTuple):
    lost: list[Gpu]
    """Those that lose a kernel."""
    jit: list[Gpu]
    """Of the others, those that lose machine code and compile the kernel at load instead."""


def changes_in(code: Sorted, is_removed: IsRemoved) -> list[Change]:
    to_link, code = awaits_link(code), as_linked(code)
    inputs_left = link_inputs(code, without=is_removed)
    by_loss: dict[frozenset[Image], list[Unit]] = {}
    for members, unit in _units(code):
        gone = frozenset(each.image for each in members if each.row and is_removed(each))
        by_loss.setdefault(gone, []).append(unit)
    changes = (
        Change(unit, _without(unit, gone, inputs_left if unit.link_inputs else ()), to_link)
        for gone, units in by_loss.items()
        for unit in merged(units)
    )
    return [each for each in changes if each.before.images != each.after.images]


def _units(code: Sorted) -> Iterator[tuple[list[Member], Unit]]:
    for members, inputs in alternatives_in(code):
        if unit := container_unit(members):
            yield members, replace(unit, link_inputs=inputs)
    for pool in pools(code.loose):
        yield code.loose, pool


def _without(unit: Unit, gone: Collection[Image], inputs: LinkInputs) -> Unit:
    again = linked_at_load(inputs)

    def kept(images: tuple[Image, ...]) -> tuple[Image, ...]:
        return *(i for i in images if not i.linked_at_load and i not in gone), *again

    groups = [replace(group, holders=kept(group.holders)) for group in unit.groups]
    return replace(unit, images=kept(unit.images), groups=groups, link_inputs=inputs)


def _fates(change: Change, gpu: Gpu) -> Iterator[tuple[Verdict, Verdict]]:
    """Of each group of kernels, before and after."""
    before, after = change.before, change.after
    for old, new in zip(before.kernel_groups, after.kernel_groups, strict=True):
        was, now = portion_of(before, old, gpu).fit.verdict, portion_of(after, new, gpu).fit.verdict
        yield was, "native" if change.awaits_link and now == "jit" else now


def losses(changes: Sequence[Change], gpus: Iterable[Gpu] = ()) -> Losses:
    """By default for every target of the catalogue, and for each of its modes."""
    found = Losses([], [])
    targets = (image.built_for for each in changes for image in each.before.images)
    modes = with_each_mode(list(gpus) or architecture_gpus(), targets)
    for gpu in modes:
        fates = {fate for change in changes for fate in _fates(change, gpu)}
        if any(was in ("native", "jit") and now in ("no", "unknown") for was, now in fates):
            found.lost.append(gpu)
        elif ("native", "jit") in fates:
            found.jit.append(gpu)
    return Losses(without_implied(found.lost, modes), without_implied(found.jit, modes))
