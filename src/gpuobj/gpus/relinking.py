"""What NVIDIA's driver can link again at load, from the PTX of the objects of a device link."""

from collections.abc import Sequence

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import judge
from gpuobj.gpus.drivers import parse_version
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import CudaTarget, parse_cuda

LinkInputs = tuple[tuple[Image, ...], ...]
"""The PTX of each object of a device link."""


def linked_at_load(inputs: LinkInputs) -> list[Image]:
    """An image for each target at which every input has PTX."""
    images = []
    for text in dict.fromkeys(image.target or "" for each in inputs for image in each):
        target = parse_cuda(text)
        parts = [_wherever(target, each) for each in inputs] if target else [None]
        if found := [part for part in parts if part] if all(parts) else None:
            newest = max(found, key=lambda part: parse_version(part.ptx_version) or (0, 0))
            is_zstd = any(part.compression == "zstd" for part in found)
            image = Image(
                "ptx", text, newest.ptx_version, compression="zstd" if is_zstd else "none"
            )
            images.append(
                image._replace(damaged=any(p.damaged for p in found), linked_at_load=True)
            )
    return images


def _wherever(target: CudaTarget, images: Sequence[Image]) -> Image | None:
    """The one of these that compiles wherever PTX for `target` does."""
    gpu = Gpu(str(target), CudaTarget(target.sm))
    for image in images:
        own = parse_cuda(image.target or "")
        is_as_wide = own is not None and (own.suffix in ("", target.suffix) or target.suffix == "a")
        if is_as_wide and judge(gpu, Image("ptx", image.target)).serves:
            return image
    return None
