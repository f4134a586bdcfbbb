"""What a GPU loads out of some alternatives. Every command that speaks of GPUs asks here."""

from functools import lru_cache
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import choose, judge
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.modes import modes_of
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import architecture_of, parse_cuda


class Loading(NamedTuple):
    fit: Fit
    images: tuple[Image, ...] = ()
    """What the GPU loads or, for `unknown`, might: the best, then the best in each other mode, and
    those for the same target as one of these. Empty for `no`."""
    rivals: tuple[Image, ...] = ()
    """What it might load in their place, for all that is known of the driver's preferences."""

    @property
    def best(self) -> Image | None:
        return self.images[0] if self.images else None


@lru_cache(maxsize=16384)
def loading(gpu: Gpu, images: tuple[Image, ...], software: Software = ANY_SOFTWARE) -> Loading:
    devices = (gpu, *modes_of(gpu, (image.target for image in images)))
    choices = [(device, choose(device, images, software)) for device in devices]
    chosen = [
        (device, images[choice.position], choice.fit)
        for device, choice in choices
        if choice.position is not None
    ]
    loaded = dict.fromkeys(best for _, best, _ in chosen)
    rivals: dict[Image, None] = {}
    for device, best, fit in chosen:
        for image in images:
            verdict = judge(device, image, software).verdict
            if verdict == "no":
                continue
            if (image.kind, image.target) == (best.kind, best.target):
                loaded[image] = None
            elif _are_alike(image, best) or (verdict == "unknown" and fit.verdict != "native"):
                rivals[image] = None
    fit = choices[0][1].fit
    taken = () if fit.verdict == "no" else tuple(loaded)
    return Loading(fit, taken, tuple(image for image in loaded | rivals if image not in taken))


@lru_cache(maxsize=1024)
def linking(gpu: Gpu, images: tuple[Image, ...]) -> frozenset[Image]:
    """What nvlink may take for the GPU out of an object's images, which are given as if linked.

    It takes the newest architecture that fits, and only within that prefers a cubin to PTX. Unless
    it links for a target such as sm_90a, it passes over the code for that.
    """
    targets = {image: found for image in images if (found := parse_cuda(image.target or ""))}
    taken: set[Image] = set()
    for offered in (list(targets), [image for image in targets if targets[image].suffix != "a"]):
        for sm in sorted({targets[image].sm for image in offered}, reverse=True):
            found_here = loading(gpu, tuple(image for image in offered if targets[image].sm == sm))
            taken.update(found_here.images, found_here.rivals)
            if found_here.fit.serves:
                break
    return frozenset(taken)


def _are_alike(first: Image, second: Image) -> bool:
    """Such as sm_90 and sm_90a."""
    same_architecture = architecture_of(first.target) == architecture_of(second.target)
    return first.kind == second.kind and same_architecture
