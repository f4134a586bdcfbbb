"""Device-linked code on a GPU that no linked cubin fits.

The driver then compiles the PTX of every object that went into the link, and links again.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from gpuobj.gpus.relinking import LinkInputs
from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.alternatives import Member, Sorted
from gpuobj.model.kinds import LOADABLE_KINDS


def linked_containers(code: Sorted) -> set[int]:
    """The positions of the fatbins that a device link wrote.

    They have no PTX, and of those that have none, they share the most kernels with an input.
    Where no kernels were read, a lone fatbin without PTX is taken for it.
    """
    owners: dict[str, list[int]] = {}
    unread = set()
    for position, members in enumerate(code.containers if code.linker_input else ()):
        if all(each.image.kind == "cubin" for each in members):
            if not any(each.kernels for each in members):
                unread.add(position)
            for name in _names(members):
                owners.setdefault(name, []).append(position)
    found: set[int] = set()
    for members in code.linker_input:
        votes = Counter(position for name in _names(members) for position in owners.get(name, ()))
        found.update(position for position, _ in votes.most_common(1))
    return found or (unread if len(unread) == 1 else set())


def left_out_of_link(code: Sorted) -> list[list[Member]]:
    """The inputs that a host which lacks a device link seems to lack it for."""
    linked = {name for members in code.containers for name in _names(members)}
    apart = [members for members in code.linker_input if linked.isdisjoint(_names(members))]
    return apart or code.linker_input


def with_their_link(objects: Sequence[Sorted]) -> Sorted | None:
    """The objects of a static library as one, if it holds the result of their device link."""
    whole = Sorted([], [m for code in objects for m in code.loose], [])
    for code in objects:
        whole.linker_input.extend(code.linker_input)
        for members in code.containers:
            is_input = all(each.image.relocatable for each in members)
            (whole.linker_input if is_input else whole.containers).append(members)
    return whole if linked_containers(whole) else None


def _names(members: Iterable[Member]) -> dict[str, None]:
    return {name: None for each in members if each.kernels for name in each.kernels.names}


def awaits_link(code: Sorted) -> bool:
    """Whether all the code is relocatable, as in an object that is built for a device link."""
    images = [each.image for each in code.members if each.image.kind in LOADABLE_KINDS]
    return bool(images) and all(image.relocatable for image in images)


def as_linked(code: Sorted) -> Sorted:
    """The containers of such an object serve the GPUs for which a linker finds an image in them."""
    if not awaits_link(code):
        return code

    def linked(member: Member) -> Member:
        if member.image.kind not in LOADABLE_KINDS:
            return member
        return replace(member, image=member.image._replace(relocatable=False))

    return code._replace(containers=[list(map(linked, each)) for each in code.containers])


def link_inputs(code: Sorted, without: Callable[[Member], bool] = lambda _: False) -> LinkInputs:
    makers = [vendor.maker for vendor in VENDORS.values() if vendor.links_at_load]
    inputs = (each for each in code.linker_input if any(m.image.vendor in makers for m in each))
    ptx = (
        tuple(m.image for m in members if m.image.kind == "ptx" and not without(m))
        for members in inputs
    )
    return tuple(dict.fromkeys(ptx))
