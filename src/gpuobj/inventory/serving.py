"""Which of a unit's kernels a GPU gets."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu, architecture_gpus
from gpuobj.gpus.drivers import DriverNeed, greatest_need, minimum_driver
from gpuobj.gpus.fit import Fit, Verdict, combine
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.rocm import RocmNeed, minimum_rocm
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import selector_for
from gpuobj.inventory.units import KernelGroup, Unit


class Portion(NamedTuple):
    """Some kernels that a GPU needs, and how it fares with them."""

    unit: Unit
    group: KernelGroup
    fit: Fit
    image: Image | None
    """The one that serves, or might."""


def portions(units: Iterable[Unit], gpu: Gpu, software: Software = ANY_SOFTWARE) -> list[Portion]:
    return [
        portion_of(unit, group, gpu, software)
        for unit in units
        if unit.concerns(gpu)
        for group in (_needed_from_pool(unit, gpu) if unit.is_pool else unit.kernel_groups)
    ]


def portion_of(
    unit: Unit, group: KernelGroup, gpu: Gpu, software: Software = ANY_SOFTWARE
) -> Portion:
    """A driver loads one image of a container, whatever it lacks. A pool offers each kernel."""
    if software.hip_devices and not unit.is_registered:
        software = software.without_device_order()
    found = loading(gpu, group.holders if unit.is_pool else unit.images, software)
    image, fit = found.best, found.fit
    if image is None or not fit.serves:
        return Portion(unit, group, fit, image)
    label = selector_for(image.kind, image.target)
    if image not in group.holders:
        fit, image = Fit("no", f"the {label} code lacks kernels of other targets"), None
    elif image in group.doubtful:
        fit = Fit("unknown", f"a fatbin has several {label} images, whose kernels differ")
    elif any(each not in group.holders for each in found.images):
        # The code for another mode lacks them, which makes the mode a condition.
        fit = loading(gpu, group.holders, software).fit
    return Portion(unit, group, fit, image)


def _needed_from_pool(pool: Unit, gpu: Gpu) -> list[KernelGroup]:
    """What the GPU gets, and what it lacks beside a GPU that gets all of that and more.

    Kernels beyond those are taken to be other GPUs' own, as Tensile's are, unless they are common.
    """
    groups = pool.kernel_groups
    named = [group for group in groups if group.count]
    unnamed = [(group, loading(gpu, group.holders).fit) for group in groups if not group.count]
    holders = tuple(group.holders for group in named)
    own = _served(gpu, holders)
    unread = [group for group, fit in unnamed if fit.serves or fit.cause == "unread"]
    if not own and not unread:
        fits = (loading(gpu, each).fit for each in holders)
        own = frozenset(at for at, fit in enumerate(fits) if fit.verdict != "no")
        unread = [group for group, fit in unnamed if fit.verdict != "no"]
    # Code whose kernels are not known may hold whatever seems to be missing.
    rivals = () if unread else architecture_gpus(gpu.vendor)
    replaced = _served(gpu, tuple(group.variants for group in named)) - own
    fuller = (
        theirs
        for rival in rivals
        if rival.target.architecture != gpu.target.architecture
        and (theirs := _served(rival, holders) - replaced) > own
    )
    needed = max(fuller, key=lambda each: sum(named[at].count for at in each), default=own)
    return (
        [g for at, g in enumerate(named) if at in needed or g.is_common] + unread
        if needed or unread
        else groups
    )


@lru_cache(maxsize=8192)
def _served(gpu: Gpu, holders: tuple[tuple[Image, ...], ...]) -> frozenset[int]:
    return frozenset(at for at, images in enumerate(holders) if loading(gpu, images).fit.serves)


def verdict_of(found: Iterable[Portion]) -> Verdict:
    return combine(portion.fit.verdict for portion in found)


def needed_images(found: Iterable[Portion], gpu: Gpu) -> Iterator[Image]:
    """Those that serve, and those that would with a newer driver or ROCm."""
    for portion in found:
        if not portion.fit.serves:
            portion = portion_of(portion.unit, portion.group, gpu)
        if portion.image and portion.fit.serves:
            yield portion.image


def driver_for(found: Iterable[Portion], gpu: Gpu) -> DriverNeed | None:
    """None if nothing serves, or the GPU is not NVIDIA's."""
    return greatest_need(map(minimum_driver, needed_images(found, gpu)))


def rocm_for(found: Iterable[Portion], gpu: Gpu) -> RocmNeed | None:
    return max(filter(None, map(minimum_rocm, needed_images(found, gpu))), default=None)
