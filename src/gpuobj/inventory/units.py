"""Which GPUs a file's code serves. Pure functions over the object rows of one file.

A *unit* is a set of alternatives, of which a GPU needs one: a fatbin with its concatenated groups,
a bundle, an offload binary, or the *pool* of the file's other code objects.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from gpuobj.gpus.catalogue import Gpu, Vendor, catalogue
from gpuobj.gpus.compatibility import choose, judge
from gpuobj.gpus.drivers import DriverNeed, minimum_driver
from gpuobj.gpus.image import SYCL, UNLISTED, Image
from gpuobj.gpus.targets import parse_target
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import PROBLEMS
from gpuobj.model.report import GpuObject, Producer

Verdict = Literal["native", "jit", "partial", "no", "unknown"]
SERVING: tuple[Verdict, ...] = ("native", "jit")

_UNIT_KINDS = frozenset({"cuda-fatbin", "hip-bundle", "offload-binary"})
LINKED_KINDS = frozenset({*KERNEL_KINDS, "spirv"})
_NO_PRODUCER = Producer()


class Unit(Struct, frozen=True, array_like=True, gc=False):
    """All that decides where some units run. Small enough to store, as equal ones are merged."""

    images: tuple[Image, ...]
    count: int = 1


class Alternatives(NamedTuple):
    """One unit, with the objects that it consists of."""

    id: str | None
    """The container's; None for the pool."""
    objects: list[GpuObject]
    images: tuple[Image, ...]
    """One for each object, then one more if the container may hold code that is not listed."""

    def is_empty(self, kernel_counts: Mapping[str, int]) -> bool:
        """Whether it is known to hold no kernels. Only in a pool does no object speak for all."""
        if len(self.images) > len(self.objects):
            return False
        counts = [kernel_counts.get(row.id) for row in self.objects]
        return not any(counts) and (None not in counts if self.id is None else 0 in counts)


def image_of(row: GpuObject, toolkit: str | None = None, *, damaged: bool = False) -> Image:
    """`toolkit` stands in for that of a cubin which was not decoded."""
    producer = row.producer or _NO_PRODUCER
    is_sycl = row.target is None and (row.bundle_id or "").startswith(SYCL)
    unreadable = "unsupported" in (row.compression, row.inspection) and row.kind in KERNEL_KINDS
    return Image(
        row.kind,
        SYCL if is_sycl else row.target,
        producer.ptx_isa,
        (producer.toolkit or toolkit) if row.kind == "cubin" else None,
        row.compression,
        row.relocatable,
        producer.generic_version,
        damaged
        or unreadable
        or row.inspection == "malformed"
        or row.target_consistency == "conflict",
    )


def alternatives_in(objects: Iterable[GpuObject]) -> list[Alternatives]:
    """The units among one file's rows, containers included, with parents before children.

    Relocatable code is left out where the file holds linked code of the same vendor. A cubin whose
    toolkit is not known takes the newest in its unit, or else in the file.
    """
    groups, broken = _grouped(objects)
    code = [row for rows in groups.values() for row in rows]
    linked = {(row.kind, row.target) for row in code if not row.relocatable}
    vendors = {Image(*each).vendor for each in linked if each[0] in LINKED_KINDS}
    toolkit = _newest_toolkit(code)
    found = []
    for unit_id, rows in groups.items():
        kept = [row for row in rows if not (row.relocatable and _is_copy(row, vendors))]
        fault = broken.get(unit_id)
        damaged = fault is not None and fault.inspection == "malformed"
        nearest = _newest_toolkit(kept) or toolkit
        images = [image_of(row, nearest, damaged=damaged) for row in kept]
        if fault and not (fault.relocatable and vendors):
            images.append(Image(UNLISTED[_vendor_of_container(fault)], None))
        if images:
            found.append(Alternatives(unit_id, kept, tuple(images)))
    return found


def _grouped(
    objects: Iterable[GpuObject],
) -> tuple[dict[str | None, list[GpuObject]], dict[str | None, GpuObject]]:
    """The code objects by unit, and for each unit the container that could not be read whole."""
    groups: dict[str | None, list[GpuObject]] = {}
    broken: dict[str | None, GpuObject] = {}
    owners: dict[str | None, str | None] = {}
    offloaded = []
    for row in objects:
        owner = row.id if row.kind in _UNIT_KINDS else owners.get(row.parent_id)
        if row.kind in CODE_KINDS:
            groups.setdefault(owner, []).append(row)
        elif row.kind not in FILE_KINDS:
            owners[row.id] = owner
            if row.kind == "offload-binary":
                offloaded.append(row.id)
            if row.inspection in PROBLEMS:
                groups.setdefault(owner or row.id, [])
                broken.setdefault(owner or row.id, row)
    # Clang writes one offload binary for each target, so these are alternatives to each other.
    for unit_id in offloaded:
        if unit_id not in broken and len({row.target for row in groups.get(unit_id, ())}) == 1:
            groups.setdefault(None, []).extend(groups.pop(unit_id))
    return groups, broken


def _is_copy(row: GpuObject, linked_vendors: Collection[Vendor | None]) -> bool:
    if not linked_vendors:
        return False
    vendor = Image(row.kind, row.target).vendor
    return vendor is None or vendor in linked_vendors


def _newest_toolkit(rows: Iterable[GpuObject]) -> str | None:
    toolkits = {row.producer.toolkit for row in rows if row.producer and row.producer.toolkit}
    return max(toolkits, key=lambda text: (len(text), text), default=None)


def _vendor_of_container(row: GpuObject) -> Vendor | None:
    name = row.kind
    if name in ("native-section", "external"):
        name = (row.location.section_name or "").lstrip("._")
    if name.startswith(("cuda", "nv_")):
        return "nvidia"
    return "amd" if name.startswith(("hip", "kpack")) else None


def units_of(
    objects: Iterable[GpuObject], kernel_counts: Mapping[str, int] | None = None
) -> list[Unit]:
    """One file's units, less those known to hold no kernels.

    `kernel_counts` has the ids of the objects whose kernels were all read, those with none too.
    """
    shapes = Counter(
        tuple(dict.fromkeys(each.images))
        for each in alternatives_in(objects)
        if not each.is_empty(kernel_counts or {})
    )
    return [Unit(images, count) for images, count in shapes.items()]


def concerns(images: Iterable[Image], gpu: Gpu) -> bool:
    """Code that is all for another vendor counts neither for nor against a GPU."""
    return any(image.may_be_for(gpu.vendor) for image in images)


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of units for their file, or of files overall. Of nothing, it is `no`."""
    found = set(verdicts)
    if found <= {"no"}:
        return "no"
    if found <= {"native", "jit"}:
        return "jit" if "jit" in found else "native"
    return "partial" if found & {"no", "partial"} else "unknown"


def verdict_for(units: Iterable[Unit], gpu: Gpu, driver: int | None = None) -> Verdict:
    """The units may come from any number of files."""
    ours = (unit.images for unit in units if concerns(unit.images, gpu))
    return combine(choose(gpu, images, driver).fit.verdict for images in ours)


def driver_for(units: Iterable[Unit], gpu: Gpu, driver: int | None = None) -> DriverNeed | None:
    """What the images that serve `gpu` need; None if none serves, or the GPU is not NVIDIA's.

    A unit that `driver` keeps from serving counts with the image that a newer one would load.
    """
    needs = []
    for unit in units:
        position, fit = choose(gpu, unit.images, driver)
        if fit.verdict not in SERVING:
            position, fit = choose(gpu, unit.images)
        if position is not None and fit.verdict in SERVING:
            needs.append(minimum_driver(unit.images[position]))
    return _greatest_need(needs)


def _greatest_need(needs: Iterable[DriverNeed | None]) -> DriverNeed | None:
    """One unknown branch leaves the whole unknown, though the lower bounds still hold."""
    present = [need for need in needs if need]
    if not present:
        return None
    highest = max(present, key=lambda need: need.at_least)
    unknown = next((need for need in present if need.branch is None), None)
    return highest if unknown is None else unknown._replace(at_least=highest.at_least)


def loaded_objects(
    objects: Iterable[GpuObject], gpu: Gpu, driver: int | None = None
) -> list[GpuObject]:
    """The objects that `gpu` would load or, where that is open, might: the best of each unit.

    A pool's objects hold different kernels, so it gives all that fit for the best architecture.
    """
    loaded = []
    for unit in alternatives_in(objects):
        position = choose(gpu, unit.images, driver).position
        if position is None:
            continue
        best = unit.images[position]
        for row, image in zip(unit.objects, unit.images, strict=False):
            alike = image.target == best.target or (
                unit.id is None and _architecture(image) == _architecture(best)
            )
            if alike and image.kind == best.kind and judge(gpu, image, driver).verdict != "no":
                loaded.append(row)
    return loaded


def _architecture(image: Image) -> int | str | None:
    """The SM number or the processor, without suffix or features."""
    target = parse_target(image.target) if image.target else None
    return target[0] if target else None


def product_verdicts(units: Sequence[Unit]) -> dict[str, Verdict]:
    """The verdict for every product of the catalogue, by name and in its order."""
    verdicts: dict[str, Verdict] = {}
    for text, names in catalogue().products.items():
        if target := parse_target(text):
            verdicts |= dict.fromkeys(names, verdict_for(units, Gpu(text, target)))
    return verdicts


def is_loss(was: Verdict, now: Verdict) -> bool:
    return (was in SERVING and now not in SERVING) or (was, now) == ("partial", "no")


def lost_products(before: Sequence[Unit], after: Sequence[Unit]) -> list[str]:
    now = product_verdicts(after)
    return [name for name, was in product_verdicts(before).items() if is_loss(was, now[name])]
