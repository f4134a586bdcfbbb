"""What the caller wants to keep, and which images of one fatbin or bundle that takes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from msgspec import Struct

from gpuobj.gpus.build_lists import selectors_of
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import choose, judge
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import ALL_PTX, AmdTarget, parse_target, selects
from gpuobj.inventory.alternatives import architecture_of
from gpuobj.inventory.answers import Words
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import LOADABLE_KINDS, MACHINE_CODE_KINDS

_AMD_MODES = ("sramecc", "xnack")


class Wish(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    drop: tuple[str, ...] = ()
    keep_ptx: bool = False
    compress: bool = False

    @classmethod
    def of(cls, gpus: Words, drop: Words, *, keep_ptx: bool, compress: bool) -> "Wish":
        names = list(gpus) if not isinstance(gpus, str) else [gpus]
        selectors = tuple(selectors_of(drop, to_drop=True))
        if not (names or selectors or compress):
            raise RequestError("say what to do: give --gpu, --drop or --compress")
        if keep_ptx and ALL_PTX in map(str.lower, selectors):
            raise RequestError("--keep-ptx and --drop ptx contradict each other")
        return cls(select_gpus(names).gpus if names else (), selectors, keep_ptx, compress)

    def drops(self, image: Image) -> bool:
        """With `keep_ptx`, `sm_80` means only the machine code."""
        selectors = [each for each in self.drop if selects(each, image.target, image.kind)]
        if self.keep_ptx and image.kind == "ptx":
            selectors = [each for each in selectors if not selects(each, image.target, "cubin")]
        return bool(selectors) and is_understood(image)

    def _spares(self, image: Image) -> bool:
        return self.keep_ptx and image.kind not in MACHINE_CODE_KINDS

    def unwanted(self, images: Sequence[Image]) -> set[Image]:
        """What `drop` names and, of the rest, what no kept GPU would load."""
        rest = tuple(dict.fromkeys(image for image in images if not self.drops(image)))
        needed = {image for gpu in self.gpus for image in loaded_by(gpu, rest)}
        kept = (
            image
            for image in rest
            if not self.gpus or image in needed or self._spares(image) or not is_understood(image)
        )
        return set(images).difference(kept)


def is_understood(image: Image) -> bool:
    """Whether it is known on which GPUs the image runs."""
    has_target = image.target is not None and parse_target(image.target) is not None
    return image.kind in LOADABLE_KINDS and has_target and not image.damaged


@lru_cache(maxsize=4096)
def loaded_by(gpu: Gpu, images: tuple[Image, ...]) -> frozenset[Image]:
    """The image that the GPU would load, those that tie with it, and any that it might prefer."""
    loaded = set()
    for device in _in_each_mode(gpu):
        position, fit = choose(device, images)
        if position is None:
            continue
        best = images[position]
        for image in images:
            verdict = judge(device, image).verdict
            ties = _architecture(image) == _architecture(best) and verdict != "no"
            if ties or (verdict == "unknown" and fit.verdict != "native"):
                loaded.add(image)
    return frozenset(loaded)


def _architecture(image: Image) -> tuple[str, int | str | None]:
    return image.kind, architecture_of(image.target)


def _in_each_mode(gpu: Gpu) -> Iterator[Gpu]:
    """An AMD GPU's name does not say how the machine is set up."""
    target = gpu.target
    if not isinstance(target, AmdTarget):
        yield gpu
        return
    for settings in product((False, True), repeat=len(_AMD_MODES)):
        modes = dict(zip(_AMD_MODES, settings, strict=True)) | dict(target.features)
        yield Gpu(gpu.name, target._replace(features=tuple(sorted(modes.items()))))
