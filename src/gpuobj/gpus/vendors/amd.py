"""Where AMD's code runs, and which ROCm it takes."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

from gpuobj.gpus import rocm
from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import AmdTarget, Target, parse_target
from gpuobj.gpus.vendors.base import UNKNOWN_TARGET, Vendor

if TYPE_CHECKING:
    from gpuobj.gpus.devices import Devices

_SPIRV = "amdgcnspirv"
_OVERRIDABLE = ("gfx101", "gfx103", "gfx110")
_INTEGRATED = re.compile(r"gfx(?:90[29c]|103[356]|1103|115\d)")
_INTEGRATED_NAME = re.compile(r"Radeon(?:\(TM\))? \d{3}M\b")


class Amd(Vendor):
    maker, name, platform = "amd", "AMD", "ROCm"
    container_prefixes = ("hip", "kpack", "aks2")
    build_labels = ("rocm", "hip")
    libraries = re.compile(
        r"(?:lib)?(?:(?:hip|roc)(?:blas|fft|rand|solver|sparse|tensor|rtc)|amdhip64|amd_comgr"
        r"|hsa-runtime|miopen|rccl|roctracer|roctx|migraphx)"
    )
    driver_libraries = re.compile(r"libdrm_amdgpu\.so|amdhip64\.dll")
    packages = re.compile(r"rocm(?:-sdk|$)")
    runtime = re.compile(r"(?:lib)?amdhip64(?:-[\da-f]{8})?(?:\.so\.|_)(\d+)(?:\.(\d+))?")
    compilers = {"hiprtc": "hipRTC"}

    def fit(self, gpu: Gpu, image: Image) -> Fit:
        target = parse_target(image.built_for or "")
        if not isinstance(target, AmdTarget):
            return UNKNOWN_TARGET
        return _amd(_device(gpu), target, image.generic_version)

    def preference(self, target: Target, fit: Fit) -> tuple[int, ...]:
        assert isinstance(target, AmdTarget)
        # With the modes unknown, the usual ones (xnack off, sramecc on) are the better guess.
        unusual = sum(on == (name == "xnack") for name, on in target.features)
        generic = target.processor.endswith("-generic")
        return fit.condition is not None, generic, unusual, -len(target.features)

    def refined(self, fit: Fit, gpu: Gpu, chosen: Image, images: Sequence[Image]) -> Fit:
        """It keeps the modes that `chosen` assumes, less those whose opposite another covers."""
        target = parse_target(chosen.built_for or "")
        if fit.verdict != "native" or not fit.condition or not isinstance(target, AmdTarget):
            return fit
        device = _device(gpu)
        known = dict(device.features)
        assumed = {name: on for name, on in target.features if name not in known}

        def covered(modes: dict[str, bool]) -> bool:
            fixed = Gpu(gpu.name, device._replace(features=tuple(sorted((known | modes).items()))))
            fits = (self.fit(fixed, image) for image in images)
            return any(each.verdict == "native" and not each.condition for each in fits)

        free: list[str] = []
        for name in assumed:
            trial = [*free, name]
            settings = product((False, True), repeat=len(trial))
            if all(covered(assumed | dict(zip(trial, each, strict=True))) for each in settings):
                free = trial
        return fit._replace(condition=_condition({n: assumed[n] for n in assumed if n not in free}))

    def refusal(self, gpu: Gpu, software: Software) -> Fit | None:
        reason = software.rocm and _rocm_refusal(_device(gpu), software.rocm)
        return Fit("no", reason, blocker="runtime") if reason else None

    def under(self, software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
        return _under_rocm(software.rocm, image, _beside_system_rocm(software, gpu, image, fit))

    def named(self, software: Software) -> str | None:
        return f"ROCm {rocm.spelled(software.rocm)}" if software.rocm else None

    def given_release(self, software: Software) -> tuple[int, int] | None:
        return software.rocm

    def software_remedy(
        self, gpu: Gpu, software: Software, kept_out: Sequence[Image]
    ) -> str | None:
        device, given = _device(gpu), software.rocm
        if given is None or device.processor in rocm.NEVER_KNOWN:
            return None
        if (dropped := rocm.dropped_by(device)) and given >= dropped:
            return f"go back to a ROCm before {rocm.spelled(dropped)}"
        release = self.oldest_software(gpu, kept_out).rocm or (0, 0)
        is_usable = given < release and not (dropped and release >= dropped)
        return f"update ROCm to {rocm.spelled(release)} or later" if is_usable else None

    def oldest_software(self, gpu: Gpu, images: Collection[Image]) -> Software:
        needs = (need.release for need in map(rocm.minimum_rocm, images) if need)
        releases = filter(None, (rocm.first_release(_device(gpu)), *needs))
        return Software(rocm=max(releases, default=None))

    def build_flag(self, gpu: Gpu) -> str:
        return f"--offload-arch={gpu.target.architecture}"

    def workaround(self, gpu: Gpu, architectures: Collection[str]) -> str | None:
        """Within an RDNA generation, ROCm can be told to take one processor for another."""
        own = gpu.target.architecture
        siblings = (each for each in architectures if each[:-1] == own[:-1] and each != own)
        if own[:-1] not in _OVERRIDABLE or (other := min(siblings, default=None)) is None:
            return None
        version = f"{other[3:5]}.{other[5]}.{other[6]}"
        return f"unofficially, HSA_OVERRIDE_GFX_VERSION={version} makes ROCm load the {other} code"

    def detect(self) -> "Devices":
        from gpuobj.gpus.vendors.amd_devices import ask_rocm_tools

        return ask_rocm_tools()

    def detect_as_companions(self) -> tuple[Gpu, ...]:
        """HIP stops at the first visible device without code."""
        from gpuobj.gpus.devices import NoAnswerError

        with suppress(NoAnswerError):
            return self.detect().gpus
        return ()

    def is_integrated(self, gpu: Gpu) -> bool:
        """Under an override, only its name may tell."""
        own = parse_target(gpu.name) or gpu.target
        return bool(_INTEGRATED.fullmatch(own.architecture) or _INTEGRATED_NAME.search(gpu.name))

    def under_variables(self, gpu: Gpu) -> Gpu:
        """An override for another generation is meant for another GPU."""
        from gpuobj.gpus.vendors.amd_devices import with_override

        taken = with_override(gpu)
        return taken if taken.target.architecture[:-2] == gpu.target.architecture[:-2] else gpu

    def as_taken(self, gpu: Gpu, devices: Collection[Gpu]) -> list[Gpu]:
        """Its own target stays as well, since the code may run where no override is set."""
        from gpuobj.gpus.vendors.amd_devices import is_device, with_override

        return [gpu, with_override(gpu), *(each for each in devices if is_device(gpu, each))]


def _device(gpu: Gpu) -> AmdTarget:
    assert isinstance(gpu.target, AmdTarget)
    return gpu.target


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


def _rocm_refusal(device: AmdTarget, release: rocm.Release) -> str | None:
    first, dropped, given = (
        rocm.first_release(device),
        rocm.dropped_by(device),
        rocm.spelled(release),
    )
    if device.processor in rocm.NEVER_KNOWN:
        return f"ROCm {given} does not know this GPU"
    if first and release < first:
        return f"this GPU needs ROCm {rocm.spelled(first)} or later, not {given}"
    return f"ROCm {given} has dropped this GPU" if dropped and release >= dropped else None


def _beside_system_rocm(software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
    release = software.system_rocm
    if software.rocm or release is None:
        return fit
    if not _rocm_refusal(_device(gpu), release) and _under_rocm(release, image, fit).serves:
        return fit
    return fit.provided(f"it has a HIP runtime other than the system's {rocm.spelled(release)}")


def _under_rocm(release: rocm.Release | None, image: Image, fit: Fit) -> Fit:
    if image.lacks_string_table:
        fit = fit.provided("the runtime takes a code object without .strtab, which some refuse")
    need = rocm.minimum_rocm(image)
    if release is None or need is None or release >= need.release:
        return fit
    given = rocm.spelled(release)
    if release >= need.at_least:
        return Fit("unknown", f"it is not known whether ROCm {given} loads {need.cause}")
    reason = f"needs ROCm {rocm.spelled(need.at_least)} or later for {need.cause}, not {given}"
    return Fit("no", reason, blocker="runtime", lacks_subject=True)
