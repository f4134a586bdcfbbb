"""The cut of one file: which objects go, what that costs which GPUs, and what has to stay."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from gpuobj.analysis.prune.answer import Remainder
from gpuobj.analysis.prune.inspection import InspectedFile
from gpuobj.analysis.prune.request import PruneRequest, is_understood
from gpuobj.analysis.prune.uses import container_uses
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.inventory.alternatives import Member, Sorted, sort_code
from gpuobj.inventory.code_files import HOST_FORMATS, units_of
from gpuobj.inventory.device_link import as_linked, awaits_link
from gpuobj.inventory.records import FileRecord, stored_bytes
from gpuobj.inventory.removal import changes_in, losses
from gpuobj.inventory.serving import portions, verdict_of
from gpuobj.inventory.units import container_unit
from gpuobj.rewrite.containers import WRITERS

_BEST_FIRST = ("native", "jit", "partial", "unknown", "no")
_HIP_BEFORE_6 = re.compile(r"libamdhip64(?:[-.][0-9a-f]+)?\.so\.[1-5](?:\..*)?|amdhip64\.dll")


class Cut(Struct):
    removed: list[str] = []
    compressed: dict[str, list[Image]] = {}
    """By a container's id, the images that stay in it."""
    left: Remainder = field(default_factory=Remainder)
    served: set[Gpu] = set()
    """The kept GPUs for which the file has any code."""
    harmed: list[tuple[Gpu, str]] = []
    """The kept GPUs that need something which `drop` names, and what would happen to them."""
    worsened: Gpu | None = None
    """A kept GPU whose verdict would fall all the same."""
    notes: list[str] = []
    has_containers: bool = False
    has_kernels: bool = False
    """Some fatbin or bundle that can be cut holds kernels, or may."""
    movable: set[str] = set()
    """The ids of the containers that only their registration reaches."""


def plan_cut(record: FileRecord, seen: InspectedFile, asked: PruneRequest) -> Cut:
    found, cut = sort_code(record), Cut()
    code, containers = as_linked(found), _unaddressed(cut, record, seen)
    to_link, dropped = awaits_link(found), set[str]()
    sizes = stored_bytes(record.objects)
    for members in code.containers:
        images = tuple(dict.fromkeys(each.image for each in members))
        if (container := containers.get(_id(members[0]))) is None:
            continue
        cut.has_containers = True
        cut.has_kernels = cut.has_kernels or container_unit(members) is not None
        dropped.update(_id(each) for each in members if asked.drops(each.image))
        unwanted = asked.unwanted(images, to_link=to_link)
        if unwanted and all(each in unwanted for each in images if is_understood(each)):
            last = _last_image([each for each in members if each.image in unwanted], asked, sizes)
            unwanted.remove(last)
            cut.left.last_images += _bytes((e for e in members if e.image == last), sizes)
        cut.removed += (_id(each) for each in members if each.image in unwanted)
        cut.compressed[container] = [image for image in images if image not in unwanted]
    for each in code.loose:
        if seen.info.named and (container := containers.get(_id(each))):
            cut.has_containers = True
            cut.compressed.setdefault(container, []).append(each.image)
    _limit_compression(cut, seen, asked)
    _weigh_the_rest(cut, record, code, containers, asked)
    if asked.gpus:
        _judge(cut, record, found, dropped, asked)
    return cut


def _id(member: Member) -> str:
    return member.row.id if member.row else ""


def _bytes(members: Iterable[Member], sizes: dict[str, float]) -> int:
    return round(sum(sizes.get(_id(each), 0) for each in members))


def _rewritable_containers(record: FileRecord) -> dict[str | None, str]:
    """The id of its fatbin or bundle, for each object in a named section or a bare file."""
    containers: dict[str | None, str] = {}
    for row in record.objects:
        if row.kind in WRITERS and row.found_by == "declaration":
            containers[row.id] = row.id
        elif row.parent_id in containers:
            containers[row.id] = containers[row.parent_id]
    return containers


def _unaddressed(cut: Cut, record: FileRecord, seen: InspectedFile) -> dict[str | None, str]:
    """The rewritable containers, less those that the program may read by their address."""
    containers, uses = _rewritable_containers(record), container_uses(record, seen.origin)
    cut.movable = {at for at, use in uses.items() if use == "registered"}
    addressed = {at for at in containers.values() if uses.get(at) == "addressed"}
    if addressed:
        cut.has_containers = True
        cut.notes.append(
            f"the program may know the address of {len(addressed):,} of its containers,"
            " so those are unchanged"
        )
    return {at: container for at, container in containers.items() if container not in addressed}


def _last_image(members: list[Member], asked: PruneRequest, sizes: dict[str, float]) -> Image:
    """An empty container would hide from `check` whether a GPU misses any kernels in it."""

    def cost(member: Member) -> tuple[bool, int, float]:
        kernels = member.kernels.count if member.kernels else -1
        return asked.drops(member.image), -kernels, sizes.get(_id(member), 0)

    return min(members, key=cost).image


def _limit_compression(cut: Cut, seen: InspectedFile, asked: PruneRequest) -> None:
    needed = seen.origin.linkage.needed if seen.origin.linkage else ()
    if not asked.compress:
        cut.compressed = {}
    elif runtime := next(filter(_HIP_BEFORE_6.fullmatch, needed), None):
        cut.notes.append(f"not compressed, since {runtime} reads no compressed bundles")
        cut.compressed = {}
    generic = [
        container
        for container, images in cut.compressed.items()
        if any(image.is_generic and not image.ccob_version for image in images)
    ]
    for container in generic:
        del cut.compressed[container]
    if generic:
        cut.notes.append("bundles with generic targets stay plain, or ROCm might not read them")


def _weigh_the_rest(
    cut: Cut,
    record: FileRecord,
    code: Sorted,
    containers: dict[str | None, str],
    asked: PruneRequest,
) -> None:
    """Counts what the same request would have taken from the code that is not rewritten."""
    sizes = stored_bytes(record.objects)
    fixed = [each for each in code.containers if _id(each[0]) not in containers]
    unwanted = sum(_bytes(_unwanted(each, asked), sizes) for each in fixed)
    unwanted += sum(_bytes(_unwanted(each, asked), sizes) for each in code.linker_input)
    unwanted += _bytes(_unwanted(code.loose, asked), sizes)
    if record.format in HOST_FORMATS:
        cut.left.outside_sections = unwanted
    else:
        cut.left.loose_files = unwanted


def _unwanted(members: list[Member], asked: PruneRequest) -> Iterator[Member]:
    images = [each.image._replace(relocatable=False) for each in members]
    unwanted = asked.unwanted(images)
    return (each for each, image in zip(members, images, strict=True) if image in unwanted)


def _judge(
    cut: Cut, record: FileRecord, code: Sorted, dropped: set[str], asked: PruneRequest
) -> None:
    before = units_of(as_linked(code))
    cut.served = {gpu for gpu in asked.gpus for unit in before if asked.needed_by(gpu, unit.images)}
    changes = changes_in(code, lambda each: _id(each) in dropped) if dropped else []
    harm = losses(changes, asked.gpus)
    cut.harmed += ((gpu, "lose kernels") for gpu in harm.lost)
    cut.harmed += ((gpu, "start to compile kernels at load") for gpu in harm.jit)
    removed = set(cut.removed)
    rest = replace(record, objects=[row for row in record.objects if row.id not in removed])
    after = units_of(as_linked(sort_code(rest))) if removed else before
    for gpu in asked.gpus:
        was, now = (verdict_of(portions(units, gpu)) for units in (before, after))
        is_compiled_by_linker = now == "jit" and awaits_link(code)
        is_worse = _BEST_FIRST.index(now) > _BEST_FIRST.index(was) and not is_compiled_by_linker
        if is_worse and portions(after, gpu):
            cut.worsened = gpu
