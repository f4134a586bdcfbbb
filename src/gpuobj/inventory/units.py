"""Units: all that decides which kernels a GPU gets, in a form that is small enough to keep.

A *unit* is a fatbin, a bundle, or the *pool* of some loose code.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from gpuobj.engine.nodes import KernelNames
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.path_targets import TARGET_IN_NAME
from gpuobj.gpus.relinking import LinkInputs, linked_at_load
from gpuobj.inventory.alternatives import Member, Sorted
from gpuobj.inventory.device_link import link_inputs, linked_containers

EXAMPLES = 3


class KernelGroup(Struct, gc=False):
    """The kernels of a unit that the same images hold."""

    holders: tuple[Image, ...]
    count: int = 0
    """0 for code whose kernels could not be counted."""
    examples: list[str] = []
    stubs: dict[Image, list[str]] = {}
    """By image, those that only exit or trap there, and have a body in another."""
    unregistered: list[str] = []
    doubtful: tuple[Image, ...] = ()
    """The holders for whose target the container has another image, which lacks them."""
    variants: tuple[Image, ...] = ()
    """In a pool, the other images that hold them under their own target's name, as `gemm_sm90`."""
    is_common: bool = False
    """In a pool, they cannot be taken for some GPUs' own."""


class Unit(Struct, gc=False):
    """It may stand for several units that have the same fate on every GPU."""

    images: tuple[Image, ...]
    count: int = 1
    is_pool: bool = False
    groups: list[KernelGroup] = []
    uncounted: int = 0
    """How many of the `count` may hold kernels that `groups` lacks."""
    link_inputs: LinkInputs = ()
    is_registered: bool = False

    def concerns(self, gpu: Gpu) -> bool:
        """Code that is all for another vendor counts neither for nor against a GPU."""
        return any(image.may_be_for(gpu.vendor) for image in self.images)

    @property
    def kernel_groups(self) -> list[KernelGroup]:
        return self.groups or [KernelGroup(self.images)]


def alternatives_in(code: Sorted) -> Iterator[tuple[list[Member], LinkInputs]]:
    """Those of each container. The result of a device link can also be linked again at load."""
    linked = linked_containers(code)
    inputs = link_inputs(code) if linked else ()
    again = [Member(image) for image in linked_at_load(inputs)]
    for position, members in enumerate(code.containers):
        yield (members + again, inputs) if position in linked else (members, ())


def container_units(code: Sorted) -> Iterator[Unit]:
    """One for each container, less those that are known to hold no kernels."""
    for members, inputs in alternatives_in(code):
        if unit := container_unit(members):
            unit.link_inputs, unit.is_registered = inputs, members[0].is_registered
            yield unit


def container_unit(members: Sequence[Member]) -> Unit | None:
    """An image whose kernels were not all read is taken to hold those of the others."""
    images = images_of(members)
    known = [each.kernels for each in members if each.kernels]
    fullest = max(known, key=attrgetter("count")) if known else None
    if fullest is None or not fullest.count:
        if fullest and not any(image.absence for image in images):
            return None
        return Unit(images, groups=[KernelGroup(images)], uncounted=1)
    read = [each for each in members if each.kernels and each.names is not None]
    if len(known) == len(read) and _are_alike(known):
        names = sorted(set(fullest.names))
        return Unit(images, groups=[KernelGroup(images, len(names), names[:EXAMPLES])])
    if groups := _grouped(read, images, {each.image for each in members if each.names is None}):
        return Unit(images, groups=groups)
    return Unit(images, groups=[KernelGroup(images, fullest.count, list(fullest.names[:EXAMPLES]))])


def _are_alike(images: Sequence[KernelNames]) -> bool:
    """Whether nothing tells the kernels apart, as in nearly every container."""
    if any(each.stubs or each.unregistered for each in images):
        return False
    first, *others = {id(each.names): each.names for each in images}.values()
    names = set(first)
    return all(each == first or set(each) == names for each in others)


def pools(members: Sequence[Member]) -> Iterator[Unit]:
    """One for each vendor's loose code. Objects without kernels are left out."""
    members = [each for each in members if each.names is None or each.names]
    vendors = {each.image.vendor for each in members}
    for vendor in sorted(vendors - {None}, key=str) or list(vendors):
        ours = [each for each in members if each.image.vendor in (vendor, None)]
        ours = [each for each in ours if not each.image.relocatable] or ours
        images = images_of(ours)
        groups = _grouped([each for each in ours if each.names], images, set(), is_pool=True)
        unread = images_of(each for each in ours if each.names is None)
        groups += [KernelGroup((image,)) for image in unread]
        yield Unit(images, 1, True, groups, uncounted=int(bool(unread)))


def images_of(members: Iterable[Member]) -> tuple[Image, ...]:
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
    doubts = {} if is_pool else _doubts(members, bits)

    def among(mask: int) -> tuple[Image, ...]:
        return tuple(image for image in images if bits[image] & mask)

    common = {
        n for m in members if m.is_common for n in m.names or () if not TARGET_IN_NAME.search(n)
    }
    groups: dict[tuple[int, int, int, bool], KernelGroup] = {}
    # Sections and symbols name the kernels in different orders, which an answer must not show.
    for name, mask in sorted(holders.items()):
        key = mask, variants.get(name, 0), doubts.get(name, 0), name in common
        if (group := groups.get(key)) is None:
            held = among(mask | key[2] | sum(bits[image] for image in presumed))
            group = groups[key] = KernelGroup(
                held, variants=among(key[1]), doubtful=among(key[2]), is_common=key[3]
            )
        group.count += 1
        if group.count <= EXAMPLES:
            group.examples.append(name)
        if name in unregistered:
            group.unregistered.append(name)
        if name in stubs and mask & examined & ~stubs[name]:
            for image in among(stubs[name]):
                group.stubs.setdefault(image, []).append(name)
    return list(groups.values())


def _doubts(members: Sequence[Member], bits: dict[Image, int]) -> dict[str, int]:
    """The kernels that only some of a fatbin's images for one target hold, with those images."""
    ties: dict[tuple[str, str | None, bool], list[Member]] = {}
    for member in (each for each in members if each.row and each.row.raw_flags):
        image = member.image
        ties.setdefault((image.kind, image.target, image.relocatable), []).append(member)
    doubts: dict[str, int] = {}
    for tied in (each for each in ties.values() if len(each) > 1):
        names = [set(member.names or ()) for member in tied]
        mask = sum({bits[member.image] for member in tied})
        for name in set.union(*names) - set.intersection(*names):
            doubts[name] = doubts.get(name, 0) | mask
    return doubts


def _variants(holders: dict[str, int]) -> dict[str, int]:
    stems = {name: TARGET_IN_NAME.sub("", name) for name in holders}
    by_stem: dict[str, int] = {}
    for name, mask in holders.items():
        by_stem[stems[name]] = by_stem.get(stems[name], 0) | mask
    return {name: by_stem[stems[name]] & ~mask for name, mask in holders.items()}


def merged(units: Iterable[Unit]) -> list[Unit]:
    """Alike units as one, so that the thousands of a large library are judged as a few."""
    alike: dict[object, Unit] = {}
    for unit in units:
        groups = [(group.holders, group.doubtful) for group in unit.groups]
        shape = unit.images, unit.link_inputs, unit.is_registered, *groups
        if (first := alike.setdefault(id(unit) if unit.is_pool else shape, unit)) is unit:
            continue
        first.count += unit.count
        first.uncounted += unit.uncounted
        for ours, theirs in zip(first.groups, unit.groups, strict=True):
            ours.count += theirs.count
            ours.unregistered += theirs.unregistered
            ours.examples += theirs.examples[: EXAMPLES - len(ours.examples)]
            for image, names in theirs.stubs.items():
                ours.stubs.setdefault(image, []).extend(names)
    return list(alike.values())
