"""Whether an image serves a GPU, and which image of a fatbin or bundle the GPU would load."""

from functools import lru_cache
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.drivers import minimum_driver
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Absence, Image
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import parse_target
from gpuobj.gpus.vendors import vendor_of
from gpuobj.gpus.vendors.nvidia import refuses_32_bit
from gpuobj.model.kinds import MACHINE_CODE_KINDS

_BEST_FIRST = ("native", "jit", "unknown", "no")
# Later sources of HIP treat compressed bundles like plain ones, but since when is not known.
_LAST_TO_GO_ON_IF_COMPRESSED = (6, 3)
_FITS_OF_NO_IMAGE: dict[Absence, Fit] = {
    "unlisted": Fit("unknown", "some code is unreadable or in another file", blocker="unread"),
    "emptied": Fit("unknown", "a fatbin or bundle was emptied, and may have held kernels"),
    "absent": Fit("no", "the kpack archives have no code for a translation unit"),
}


class Choice(NamedTuple):
    position: int | None
    """Of the image that serves or, for `unknown`, that might. None for `no`."""
    fit: Fit


@lru_cache(maxsize=16384)
def judge(gpu: Gpu, image: Image, software: Software = ANY_SOFTWARE) -> Fit:
    """Whether `image` serves `gpu`."""
    if image.kind == "host":
        return Fit("no", "not GPU code")
    if not image.may_be_for(gpu.vendor):
        return Fit("no", "code for another vendor")
    vendor = vendor_of(gpu)
    fit = _FITS_OF_NO_IMAGE[image.absence] if image.absence else vendor.fit(gpu, image)
    if fit.verdict == "no":
        return fit
    if refused := vendor.refusal(gpu, software):
        return refused
    if image.absence:
        return fit
    if image.damaged:
        reason = f"the {image.target or image.kind} code is damaged or in an unknown form"
        return Fit("unknown", reason, blocker="unread")
    if image.relocatable:
        return Fit("unknown", "relocatable code runs only after a device link")
    if no_proof := image.code_kind.no_proof:
        return Fit("unknown", no_proof, blocker="unread" if image.kind == "unknown" else None)
    if image.linked_at_load and fit.verdict == "jit":
        fit = fit._replace(reason=f"{fit.reason}, and linked again")
    fit = vendor.under(software, gpu, image, fit)
    if fit.serves and (fact := _deciding_unrecorded(gpu, image)):
        return Fit("unknown", f"the stored format lacks the {fact}", blocker="unread")
    return fit


def _deciding_unrecorded(gpu: Gpu, image: Image) -> str | None:
    """Versions are left to `minimum_rocm`."""
    decides = {
        "kernel names": True,
        "host's CPU": gpu.needs_arm_cpu,
        "address size": refuses_32_bit(gpu),
    }
    return next((fact for fact in image.unrecorded if decides.get(fact)), None)


@lru_cache(maxsize=16384)
def choose(gpu: Gpu, images: tuple[Image, ...], software: Software = ANY_SOFTWARE) -> Choice:
    """The image that `gpu` would load, out of the alternatives in one fatbin or bundle.

    A driver chooses by the headers, so it does not pass over an image that is damaged, or is not
    for the target that its header names. Equal images tie, and the first of them is named. For
    anything but a bundle that is registered with HIP, pass `software.without_device_order()`.
    """
    choice = _choose_alone(gpu, images, software)
    if choice.fit.serves and (doubt := _behind_unserved_device(gpu, images, software)):
        return Choice(None if doubt.verdict == "no" else choice.position, doubt)
    return choice


def _behind_unserved_device(gpu: Gpu, images: tuple[Image, ...], software: Software) -> Fit | None:
    """HIP unpacks a bundle for each device in turn, and gives up at the first that it lacks."""
    is_compressed = any(image.ccob_version for image in images)
    if is_compressed and software.rocm and software.rocm <= _LAST_TO_GO_ON_IF_COMPRESSED:
        return None
    unserved = None
    for device in software.hip_devices:
        if unserved and device.gpu == gpu:
            where = f"device {unserved.number} ({unserved.gpu.target}), which has no code here"
            if is_compressed:
                return Fit("unknown", f"HIP may stop at {where}, before device {device.number}")
            reason = f"HIP stops at {where}, before device {device.number}"
            return Fit("no", reason, blocker="runtime")
        is_skipped = vendor_of(device.gpu).refusal(device.gpu, software) is not None
        if not is_skipped and _choose_alone(device.gpu, images, software).fit.verdict == "no":
            unserved = unserved or device
    return None


def _choose_alone(gpu: Gpu, images: tuple[Image, ...], software: Software) -> Choice:
    fits = [
        judge(gpu, image._replace(damaged=False, own_target=None), software) for image in images
    ]
    usable = [at for at, fit in enumerate(fits) if fit.verdict != "no"]
    if not usable:
        return Choice(None, _why_none(gpu, images, software))
    best = min(usable, key=lambda at: _preference(gpu, images[at], fits[at]))
    fit = judge(gpu, images[best], software)
    if fit.verdict == "no":
        return Choice(None, fit)
    native = [each for each in images if judge(gpu, each).verdict == "native"]
    return Choice(best, vendor_of(gpu).refined(fit, gpu, images[best], native))


def _preference(gpu: Gpu, image: Image, fit: Fit) -> tuple[int, ...]:
    """A sort key: linked machine code first, then the most specific target."""
    rank = (
        _BEST_FIRST.index(fit.verdict),
        image.relocatable,
        image.kind not in MACHINE_CODE_KINDS,
        image.linked_at_load,
    )
    target = parse_target(image.target) if image.target else None
    is_ours = target is not None and target.maker == gpu.vendor
    return *rank, *(vendor_of(gpu).preference(target, fit) if target and is_ours else (2,))


def _why_none(gpu: Gpu, images: tuple[Image, ...], software: Software) -> Fit:
    """The nearest miss: an image that only the software keeps out, else one of the GPU's kind."""
    ours = [image for image in images if image.vendor and image.may_be_for(gpu.vendor)]
    if not ours:
        foreign = any(image.vendor for image in images)
        return Fit("no", "code for another vendor" if foreign else "no GPU code")
    held_back = [image for image in ours if judge(gpu, image).verdict != "no"]
    if held_back:
        easiest = min(held_back, key=lambda i: need.at_least if (need := minimum_driver(i)) else 0)
        return judge(gpu, easiest, software)
    fitting = [i for i in ours if not i.absence and vendor_of(gpu).fit(gpu, i).verdict != "no"]
    if fitting or len({judge(gpu, each).reason for each in ours}) == 1:
        return judge(gpu, (fitting or ours)[0], software)
    return Fit("no", f"no image runs on or compiles for {gpu.target}")
