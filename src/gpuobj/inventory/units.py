"""Units: all that decides which kernels a GPU gets, in a form that is small enough to keep.

A *unit* is a fatbin, a bundle, or the *pool* of some loose code.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.inventory.alternatives import Member, Sorted
from gpuobj.inventory.device_link import LinkInputs, link_inputs, linked_at_load, linked_containers

EXAMPLES = 3
_TARGET_IN_NAME = re.compile(r"(?:[sS][mM]_?\d{2,3}[af]?|gfx\d[\da-f]{2,3})(?![a-z\d])")


class KernelGroup(Struct, gc=False):
    """The kernels of a unit that the same images hold."""

    holders: tuple[Image, ...]
    count: int = 0
    """0 for code whose kernels could not be counted."""
    examples: list[str] = []
    stubs: dict[Image, int] = {}
    """By image, how many of them only exit or trap there, and have a body in another."""
    unregistered: int = 0
    variants: tuple[Image, ...] = ()
    """In a pool, the other images that hold them under their own target's name, as `gemm_sm90`."""


class Unit(Struct, gc=False):
    """It may stand for several units that have the same fate on every GPU."""

    images: tuple[Image, ...]
    count: int = 1
    is_pool: bool = False
    groups: list[KernelGroup] = []
    uncounted: int = 0
    """How many of the `count` may hold kernels that `groups` lacks."""
    link_inputs: LinkInputs = ()

    def concerns(self, gpu: Gpu) -> bool:
        """Code that is all for another vendor counts neither for nor against a GPU."""
        return any(image.may_be_for(gpu.vendor) for image in self.images)

    @property
    def kernel_groups(self) -> list[KernelGroup]:
        return self.groups or [KernelGroup(self.images)]


def container_units(code: Sorted) -> Iterator[Unit]:
    """One for each container, less those that are known to hold no kernels."""
    linked = linked_containers(code)
    inputs = link_inputs(code) if linked else ()
    again = [Member(image) for image in linked_at_load(inputs)]
    for position, members in enumerate(code.containers):
        if unit := container_unit(members + again if position in linked else members):
            unit.link_inputs = inputs if position in linked else ()
            yield unit


def container_unit(members: Sequence[Member]) -> Unit | None:
    """An image whose kernels were not all read is taken to hold those of the others."""
    images = _images(members)
    known = [each.kernels for each in members if each.kernels]
    fullest = max(known, key=attrgetter("count")) if known else None
    if fullest is None or not fullest.count:
        if fullest and not any(image.absence for image in images):
            return None
        return Unit(images, groups=[KernelGroup(images)], uncounted=1)
    read = [each for each in members if each.kernels and each.names is not None]
    if len(known) == len(read) == 1 and not fullest.unregistered:
        # Most often one image was read, which leaves nothing to tell its kernels apart by.
        names = list(dict.fromkeys(fullest.names))
        return Unit(images, groups=[KernelGroup(images, len(names), names[:EXAMPLES])])
    if groups := _grouped(read, images, {each.image for each in members if each.names is None}):
        return Unit(images, groups=groups)
    return Unit(images, groups=[KernelGroup(images, fullest.count, list(fullest.names[:EXAMPLES]))])


def pools(members: Sequence[Member]) -> Iterator[Unit]:
    """One for each vendor's loose code. Objects without kernels are left out."""
    members = [each for each in members if each.names is None or each.names]
    vendors = {each.image.vendor for each in members}
    for vendor in sorted(vendors - {None}, key=str) or list(vendors):
        ours = [each for each in members if each.image.vendor in (vendor, None)]
        ours = [each for each in ours if not each.image.relocatable] or ours
        images = _images(ours)
        groups = _grouped([each for each in ours if each.names], images, set(), is_pool=True)
        unread = _images(each for each in ours if each.names is None)
        groups += [KernelGroup((image,)) for image in unread]
        yield Unit(images, 1, True, groups, uncounted=int(bool(unread)))


def _images(members: Iterable[Member]) -> tuple[Image, ...]:
    return tuple({each.image: None for each in members})


def _grouped(
    members: Sequence[Member],
    images: tuple[Image, ...],
    presumed: set[Image],
    *,
    is_pool: bool = False,
) -> list[KernelGroup]:
    bits = {image: 1 << position for position, image in enumerate(images)}
    holders: dict[str, int] = {}
    stubs: dict[str, int] = {}
    examined, unregistered = 0, set[str]()
    for member in members:
        bit = bits[member.image]
        for name in member.names or ():
            holders[name] = holders.get(name, 0) | bit
        unregistered.update((member.kernels and member.kernels.unregistered) or ())
        if member.kernels and member.kernels.stubs is not None:
            examined |= bit
            for name in member.kernels.stubs:
                stubs[name] = stubs.get(name, 0) | bit
    variants = _variants(holders) if is_pool and len(images) > 1 else {}
    groups: dict[tuple[int, int], KernelGroup] = {}
    for name, mask in holders.items():
        others = variants.get(name, 0)
        if (group := groups.get((mask, others))) is None:
            held = tuple(image for image in images if bits[image] & mask or image in presumed)
            group = groups[mask, others] = KernelGroup(held)
            group.variants = tuple(image for image in images if bits[image] & others)
        group.count += 1
        group.unregistered += name in unregistered
        group.examples += [name] * (group.count <= EXAMPLES)
        if name in stubs and mask & examined & ~stubs[name]:
            for image in (image for image in group.holders if bits[image] & stubs[name]):
                group.stubs[image] = group.stubs.get(image, 0) + 1
    return list(groups.values())


def _variants(holders: dict[str, int]) -> dict[str, int]:
    stems = {name: _TARGET_IN_NAME.sub("", name) for name in holders}
    by_stem: dict[str, int] = {}
    for name, mask in holders.items():
        by_stem[stems[name]] = by_stem.get(stems[name], 0) | mask
    return {name: by_stem[stems[name]] & ~mask for name, mask in holders.items()}


def merged(units: Iterable[Unit]) -> list[Unit]:
    """Alike units as one, so that the thousands of a large library are judged as a few."""
    alike: dict[object, Unit] = {}
    for unit in units:
        shape = unit.images, unit.link_inputs, *[group.holders for group in unit.groups]
        if (first := alike.setdefault(id(unit) if unit.is_pool else shape, unit)) is unit:
            continue
        first.count += unit.count
        first.uncounted += unit.uncounted
        for ours, theirs in zip(first.groups, unit.groups, strict=True):
            ours.count += theirs.count
            ours.unregistered += theirs.unregistered
            ours.examples += theirs.examples[: EXAMPLES - len(ours.examples)]
            for image, count in theirs.stubs.items():
                ours.stubs[image] = ours.stubs.get(image, 0) + count
    return list(alike.values())
