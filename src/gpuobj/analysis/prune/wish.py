"""What the caller wants to keep, and which images of one fatbin or bundle that takes."""

from collections.abc import Sequence

from msgspec import Struct

from gpuobj.gpus.build_lists import selectors_of
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.detect import Devices, select_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import ALL_PTX, parse_target, selects
from gpuobj.inventory.answers import Words
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import LOADABLE_KINDS, MACHINE_CODE_KINDS


class Wish(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    drop: tuple[str, ...] = ()
    keep_ptx: bool = False
    compress: bool = False
    software: Software = ANY_SOFTWARE
    """This computer's, where its GPUs were detected."""

    @classmethod
    def of(cls, gpus: Words, drop: Words, *, keep_ptx: bool, compress: bool) -> "Wish":
        names = list(gpus) if not isinstance(gpus, str) else [gpus]
        selectors = tuple(selectors_of(drop, to_drop=True))
        if not (names or selectors or compress):
            raise RequestError("say what to do: give --gpu, --drop or --compress")
        if keep_ptx and ALL_PTX in map(str.lower, selectors):
            raise RequestError("--keep-ptx and --drop ptx contradict each other")
        devices = select_gpus(names) if names else Devices(())
        return cls(devices.gpus, selectors, keep_ptx, compress, devices.software())

    def drops(self, image: Image) -> bool:
        """With `keep_ptx`, `sm_80` means only the machine code."""
        selectors = [each for each in self.drop if selects(each, image.target, image.kind)]
        if self.keep_ptx and image.kind == "ptx":
            selectors = [each for each in selectors if not selects(each, image.target, "cubin")]
        return bool(selectors) and is_understood(image)

    def _spares(self, image: Image) -> bool:
        return self.keep_ptx and image.kind not in MACHINE_CODE_KINDS

    def needed_by(self, gpu: Gpu, images: tuple[Image, ...]) -> set[Image]:
        """All that the GPU may load, now or once its driver is updated."""
        found = (loading(gpu, images, software) for software in {self.software, ANY_SOFTWARE})
        return {image for each in found for image in (*each.images, *each.rivals)}

    def unwanted(self, images: Sequence[Image]) -> set[Image]:
        """What `drop` names and, of the rest, what no kept GPU would load."""
        rest = tuple(dict.fromkeys(image for image in images if not self.drops(image)))
        needed = {image for gpu in self.gpus for image in self.needed_by(gpu, rest)}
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
