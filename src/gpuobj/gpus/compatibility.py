"""Whether an image serves a GPU, and which image of a fatbin or bundle the GPU would load."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.drivers import minimum_driver
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Absence, Image
from gpuobj.gpus.software import ANY_SOFTWARE, Software, refusal, under
from gpuobj.gpus.targets import AmdTarget, CudaTarget, parse_target
from gpuobj.model.kinds import KINDS, MACHINE_CODE_KINDS

_BEST_FIRST = ("native", "jit", "unknown", "no")
# CUDA 13.0 renamed sm_101 to sm_110. Under neither name does it belong to the 10.x family.
_THOR_OLD, _THOR = 101, 110
# Not listed as Tegra, but nvlink 13.0 keeps it apart from the rest of 8.x as it does sm_87.
_SET_APART = CudaTarget(88)
_FIRST_64_BIT_ONLY = 90
_SPIRV = "amdgcnspirv"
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
    fit = _FITS_OF_NO_IMAGE[image.absence] if image.absence else _by_target(gpu.target, image)
    if fit.verdict == "no":
        return fit
    if refused := refusal(gpu, software):
        return refused
    if image.absence:
        return fit
    if image.damaged:
        reason = f"the {image.target or image.kind} code is damaged or in an unknown form"
        return Fit("unknown", reason, blocker="unread")
    if image.relocatable:
        return Fit("unknown", "relocatable code runs only after a device link")
    if no_proof := KINDS.get(image.kind, KINDS["unknown"]).no_proof:
        return Fit("unknown", no_proof, blocker="unread" if image.kind == "unknown" else None)
    if image.linked_at_load and fit.verdict == "jit":
        fit = fit._replace(reason=f"{fit.reason}, and linked again")
    fit = under(software, gpu, image, fit)
    if fit.serves and (fact := _deciding_unrecorded(gpu, image)):
        return Fit("unknown", f"the stored format lacks the {fact}", blocker="unread")
    return fit


def _deciding_unrecorded(gpu: Gpu, image: Image) -> str | None:
    """Versions are left to `minimum_rocm`."""
    decides = {
        "kernel names": True,
        "host's CPU": gpu.needs_arm_cpu,
        "address size": isinstance(gpu.target, CudaTarget) and gpu.target.sm >= _FIRST_64_BIT_ONLY,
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
        is_skipped = refusal(device.gpu, software) is not None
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
    best = min(usable, key=lambda at: _preference(images[at], fits[at]))
    fit = judge(gpu, images[best], software)
    if fit.verdict == "no":
        return Choice(None, fit)
    if fit.verdict == "native" and fit.condition:
        fit = fit._replace(condition=_condition(_indispensable_modes(gpu, images, images[best])))
    return Choice(best, fit)


def remedy(gpu: Gpu) -> str:
    """The nvcc or hipcc flag that adds machine code for `gpu`."""
    target = gpu.target
    if isinstance(target, CudaTarget):
        return f"-gencode arch=compute_{target.sm},code=sm_{target.sm}"
    return f"--offload-arch={target.processor}"


def _by_target(device: CudaTarget | AmdTarget, image: Image) -> Fit:
    target = parse_target(image.built_for) if image.built_for else None
    if isinstance(device, CudaTarget) and isinstance(target, CudaTarget):
        if image.kind == "tile-ir":
            return Fit("unknown", "no rule says where Tile IR runs")
        fit = _cuda(device, target, machine_code=image.kind in MACHINE_CODE_KINDS)
        if image.is_32_bit and device.sm >= _FIRST_64_BIT_ONLY and fit.verdict != "no":
            return Fit("no", f"32-bit code does not run from sm_{_FIRST_64_BIT_ONLY} on")
        return fit
    if isinstance(device, AmdTarget) and isinstance(target, AmdTarget):
        return _amd(device, target, image.generic_version)
    return Fit("unknown", "the target is not known", blocker="unread")


def _cuda(device: CudaTarget, target: CudaTarget, machine_code: bool) -> Fit:
    rule = _cubin if machine_code else _ptx
    fit = rule(device, target)
    renamed = CudaTarget(_THOR)
    if device.sm == _THOR_OLD and fit.verdict == "no" and rule(renamed, target).verdict != "no":
        return Fit("unknown", f"{target} serves only with a driver that calls this GPU sm_110")
    return fit


def _cubin(device: CudaTarget, target: CudaTarget) -> Fit:
    if target.sm == device.sm:
        return Fit("native", f"{target} is built for this GPU")
    if (target.sm, device.sm) == (_THOR_OLD, _THOR):
        return Fit("unknown", f"{target} cubins predate this GPU's renaming to sm_110")
    if target.suffix == "a":
        return Fit("no", f"{target} runs only on sm_{target.sm}")
    if not _same_family(device, target):
        return Fit("no", f"{target} cubins are for another architecture")
    if target.sm > device.sm:
        return Fit("no", f"{target} is newer than {device}")
    for side in (device, CudaTarget(target.sm)):
        if side == _SET_APART or str(side) in catalogue().tegra:
            return Fit("unknown", f"NVIDIA does not promise that {target} cubins run on {device}")
    return Fit("native", f"{target} runs on later GPUs of the same major version")


def _ptx(device: CudaTarget, target: CudaTarget) -> Fit:
    name = f"compute_{target.sm}{target.suffix}"
    if target.sm == device.sm or (target.sm, device.sm) == (_THOR_OLD, _THOR):
        return Fit("jit", f"{name} PTX is compiled at load")
    if target.suffix == "a":
        return Fit("no", f"{name} PTX compiles only for sm_{target.sm}")
    if target.suffix == "f" and not _same_family(device, target):
        return Fit("no", f"{name} PTX compiles only within its family")
    if target.sm > device.sm:
        return Fit("no", f"{name} PTX is newer than {device}")
    return Fit("jit", f"{name} PTX is compiled at load")


def _same_family(device: CudaTarget, target: CudaTarget) -> bool:
    return device.sm // 10 == target.sm // 10 and _THOR_OLD not in (device.sm, target.sm)


def _amd(device: AmdTarget, target: AmdTarget, generic_version: int | None) -> Fit:
    if target.processor == _SPIRV:
        return Fit("jit", "SPIR-V is compiled at load", "the HIP runtime supports SPIR-V")
    if target.processor == f"{device.processor}-strict":
        return Fit("unknown", f"it is not known on which {device.processor} parts {target} runs")
    if target.processor == device.processor:
        fit = Fit("native", f"{target} is built for this GPU")
    elif target.processor.endswith("-generic"):
        fit = _generic(device.processor, target.processor, generic_version)
    else:
        return Fit("no", f"{target} runs only on that processor")
    if fit.verdict == "no":
        return fit
    modes = dict(device.features)
    for feature, on in target.features:
        if modes.get(feature, on) != on:
            return Fit("no", f"{target} needs {feature} to be {'on' if on else 'off'}")
    assumed = {name: on for name, on in target.features if name not in modes}
    return fit._replace(condition=_condition(assumed))


def _condition(modes: dict[str, bool]) -> str | None:
    settings = [f"{name}{'+' if on else '-'}" for name, on in modes.items()]
    return f"the device runs with {' and '.join(settings)}" if settings else None


def _generic(processor: str, generic: str, version: int | None) -> Fit:
    generics = catalogue().generics
    if processor in generics.get(generic, ()):
        if version == 0:
            return Fit("no", f"{generic} code without a generic version does not load")
        return Fit("native", f"{generic} covers {processor}")
    # A processor that is newer than the lists may have joined a generic target of its generation.
    generation = generic.partition("-")[0]
    listed = any(processor in members for members in generics.values())
    if processor[:-2] == generation and generation != "gfx9" and not listed:
        return Fit("unknown", f"it is not known whether {generic} covers {processor}")
    return Fit("no", f"{generic} does not cover {processor}")


def _preference(image: Image, fit: Fit) -> tuple[int, ...]:
    """A sort key: linked machine code first, then the most specific target."""
    rank = (
        _BEST_FIRST.index(fit.verdict),
        image.relocatable,
        image.kind not in MACHINE_CODE_KINDS,
        image.linked_at_load,
    )
    target = parse_target(image.target) if image.target else None
    if isinstance(target, CudaTarget):
        return *rank, -target.sm, ("a", "f", "").index(target.suffix)
    if isinstance(target, AmdTarget):
        # With the modes unknown, the usual ones (xnack off, sramecc on) are the better guess.
        unusual = sum(on == (name == "xnack") for name, on in target.features)
        generic = target.processor.endswith("-generic")
        return *rank, fit.condition is not None, generic, unusual, -len(target.features)
    return *rank, 2


def _indispensable_modes(gpu: Gpu, images: tuple[Image, ...], chosen: Image) -> dict[str, bool]:
    """The modes that `chosen` assumes, less those whose opposite another variant covers."""
    device, target = gpu.target, parse_target(chosen.built_for or "")
    assert isinstance(device, AmdTarget)
    assert isinstance(target, AmdTarget)
    known = dict(device.features)
    assumed = {name: on for name, on in target.features if name not in known}

    def covered(modes: dict[str, bool]) -> bool:
        fixed = Gpu(gpu.name, device._replace(features=tuple(sorted((known | modes).items()))))
        fits = (judge(fixed, image) for image in images)
        return any(fit.verdict == "native" and not fit.condition for fit in fits)

    free: list[str] = []
    for name in assumed:
        trial = [*free, name]
        settings = product((False, True), repeat=len(trial))
        if all(covered(assumed | dict(zip(trial, each, strict=True))) for each in settings):
            free = trial
    return {name: on for name, on in assumed.items() if name not in free}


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
    fitting = [i for i in ours if not i.absence and _by_target(gpu.target, i).verdict != "no"]
    if fitting or len(set(ours)) == 1:
        return judge(gpu, (fitting or ours)[0], software)
    return Fit("no", f"no image runs on or compiles for {gpu.target}")
