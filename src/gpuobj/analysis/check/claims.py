"""Which kernels lack a target that a build claims."""

from collections.abc import Iterable, Iterator

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.targets import architecture_of, is_for_ptx, parse_target
from gpuobj.inventory.code_files import targets_of
from gpuobj.inventory.serving import portions
from gpuobj.inventory.units import KernelGroup, Unit


def lacking(units: Iterable[Unit], claim: str) -> Iterator[KernelGroup]:
    """`claim` is a selector, such as `sm_90` or `compute_90`."""
    target = parse_target(claim)
    assert target is not None
    gpu = Gpu(claim, target.device)
    for unit in units:
        if not any(image.vendor == gpu.vendor and not image.absence for image in unit.images):
            continue
        is_specialised = all(image.is_specialised for image in unit.images)
        if is_specialised and claim not in targets_of(unit.images):
            continue
        # Of a pool, a GPU is owed only the kernels that are not other GPUs' own.
        for portion in portions([unit], gpu):
            if not _meet(portion.group.holders, claim, gpu):
                yield portion.group


def _meet(images: tuple[Image, ...], claim: str, gpu: Gpu) -> bool:
    """Other variants will do, such as sm_90 for sm_90a, but only plain PTX is for later GPUs."""
    if claim in targets_of(images):
        return True
    is_ptx = is_for_ptx(claim)
    variants = tuple(
        Image(image.kind, image.built_for)
        for image in images
        if architecture_of(image.target) == gpu.target.architecture
        and is_ptx == (image.kind == "ptx")
        and not (is_ptx and image.is_specialised)
    )
    fit = loading(gpu, variants).fit
    return fit.serves and not fit.condition


def in_words(groups: list[KernelGroup], claim: str) -> str:
    count = sum(group.count for group in groups)
    if not count:
        return f"some code lacks {claim}"
    return f"{count:,} {'kernel lacks' if count == 1 else 'kernels lack'} {claim}"
