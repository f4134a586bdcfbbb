"""What the caller wants to keep, and which images of one fatbin or bundle that takes."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.gpus.build_lists import selectors_of
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.detect import AUTO, select_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import linking, loading
from gpuobj.gpus.naming import resolve_each
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import ALL_PTX, parse_target, selects, split_list
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.gpus.vendors.base import Vendor
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import LOADABLE_KINDS, MACHINE_CODE_KINDS
from gpuobj.model.options import Words, option


class PruneRequest(Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    """All that are kept: those asked for, also as an override makes them, and their neighbours."""
    drop: tuple[str, ...] = ()
    keep_ptx: bool = False
    compress: bool = False
    software: Software = ANY_SOFTWARE
    """This computer's, where its GPUs were detected."""
    by_name: tuple[tuple[Gpu, ...], ...] = ()
    """The GPUs that each name stands for. At least one of them must have code."""

    @classmethod
    def of(cls, gpus: Words, drop: Words, *, keep_ptx: bool, compress: bool) -> "PruneRequest":
        names = list(gpus) if not isinstance(gpus, str) else [gpus]
        selectors = tuple(selectors_of(drop, to_drop=True))
        if not (names or selectors or compress):
            raise RequestError(
                f"say what to do: give {option('gpus')}, {option('drop')} or {option('compress')}"
            )
        if keep_ptx and ALL_PTX in map(str.lower, selectors):
            raise RequestError(
                f"{option('keep_ptx')} and {option('drop', 'ptx')} contradict each other"
            )
        for target in filter(None, map(parse_target, selectors)):
            _require_prunable(VENDORS[target.maker])
        asked = cls(drop=selectors, keep_ptx=keep_ptx, compress=compress)
        return asked._for_gpus(names) if names else asked

    def _for_gpus(self, names: list[str]) -> "PruneRequest":
        selected, words = select_gpus(names), split_list(names)
        named = resolve_each(word for word in words if word.lower() != AUTO)
        vendors = dict.fromkeys(map(vendor_of, selected.gpus))
        if not any(each.is_pruned for each in vendors):
            _require_prunable(next(iter(vendors)))
        devices = selected.detected or [g for v in vendors for g in v.detect_as_companions()]
        asked = [_as_taken(gpus, devices) for gpus in named]
        if selected.detected:
            asked.append(selected.detected)
        kept = [gpu for gpus in asked for gpu in gpus]
        # HIP stops at the first visible device without code, so each needs the others' code too.
        if not set(kept).isdisjoint(devices):
            kept += devices
        gpus = tuple(dict.fromkeys(kept))
        return replace(self, gpus=gpus, software=selected.software(), by_name=tuple(asked))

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

    def unwanted(self, images: Sequence[Image], *, to_link: bool = False) -> set[Image]:
        """What `drop` names and, of the rest, what no kept GPU or its device link would take."""
        rest = tuple(dict.fromkeys(image for image in images if not self.drops(image)))
        needed = {image for gpu in self.gpus for image in self.needed_by(gpu, rest)}
        if to_link:
            needed.update(image for gpu in self.gpus for image in linking(gpu, rest))
        kept = (
            image
            for image in rest
            if not self.gpus or image in needed or self._spares(image) or not is_understood(image)
        )
        return set(images).difference(kept)


def _require_prunable(vendor: Vendor) -> None:
    if not vendor.is_pruned:
        raise RequestError(f"prune does not cut {vendor.name}'s code; build it for fewer targets")


def _as_taken(named: Sequence[Gpu], devices: Sequence[Gpu]) -> tuple[Gpu, ...]:
    taken = (each for gpu in named for each in vendor_of(gpu).as_taken(gpu, devices))
    return tuple(dict.fromkeys((*named, *taken)))


def is_understood(image: Image) -> bool:
    """Whether it is known on which GPUs the image runs."""
    target = parse_target(image.target or "")
    is_pruned = target is not None and VENDORS[target.maker].is_pruned
    return image.kind in LOADABLE_KINDS and is_pruned and not image.damaged
