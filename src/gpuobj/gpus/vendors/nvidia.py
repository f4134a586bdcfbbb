"""Where NVIDIA's code runs, and which driver it takes."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from gpuobj.gpus import drivers
from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.software import NO_JIT, Software
from gpuobj.gpus.targets import CudaTarget, Target, parse_target, selector_for
from gpuobj.gpus.vendors.base import UNKNOWN_TARGET, Vendor
from gpuobj.model.kinds import MACHINE_CODE_KINDS

if TYPE_CHECKING:
    from gpuobj.gpus.devices import Devices

# CUDA 13.0 renamed sm_101 to sm_110. Under neither name does it belong to the 10.x family.
_THOR_OLD, _THOR = 101, 110
# Not listed as Tegra, but nvlink 13.0 keeps it apart from the rest of 8.x as it does sm_87.
_SET_APART = CudaTarget(88)
_FIRST_64_BIT_ONLY = 90
# Jetson's drivers have numbers of their own. For each, the desktop branch of the newest CUDA that
# it comes with, and what that takes.
_JETSON_BRANCHES = {540: (560, "the Jetson has CUDA 12.6, as with driver 540.4")}


class Nvidia(Vendor):
    maker, name, platform = "nvidia", "NVIDIA", "CUDA"
    container_prefixes = ("cuda", "nv_")
    build_labels = ("cuda", "cu")
    libraries = re.compile(
        r"(?:lib)?(?:cu(?:dart|blas|fft|rand|solver|sparse|dnn|tensor|pti|file|dss)|nccl|npp[cis]"
        r"|nv(?:rtc|vm|jitlink|fatbin|jpeg|shmem|infer|onnxparser|comp\b|toolsext))"
    )
    driver_libraries = re.compile(
        r"lib(?:cuda|nvcuvid|nvoptix|nvidia-[\w-]+|nvcudla|nvrm\w+|nvdla\w+)\.so"
        r"|(?:nvcuda|nvml|nvcuvid|nvapi64|nvencodeapi64|nvoptix)\.dll"
    )
    packages = re.compile(r"nvidia-(?:cu|nccl|nvjit|nvjpeg|nvshmem|nvvm|npp)|cuda-toolkit")
    runtime = re.compile(r"(?:lib)?cudart(?:[-.][\da-f]{8})?(?:\.so\.|64_)(\d\d)(?:\.(\d+))?")
    compilers = {"nvrtc": "NVRTC", "nvvm": "libnvvm"}
    has_versioned_compilers = links_at_load = True

    def fit(self, gpu: Gpu, image: Image) -> Fit:
        device, target = gpu.target, parse_target(image.built_for or "")
        if not (isinstance(device, CudaTarget) and isinstance(target, CudaTarget)):
            return UNKNOWN_TARGET
        if image.kind == "tile-ir":
            return Fit("unknown", "no rule says where Tile IR runs")
        fit = _cuda(device, target, machine_code=image.kind in MACHINE_CODE_KINDS)
        if image.is_32_bit and refuses_32_bit(gpu) and fit.verdict != "no":
            return Fit("no", f"32-bit code does not run from sm_{_FIRST_64_BIT_ONLY} on")
        return fit

    def preference(self, target: Target, fit: Fit) -> tuple[int, ...]:
        assert isinstance(target, CudaTarget)
        return -target.sm, ("a", "f", "").index(target.suffix)

    def refusal(self, gpu: Gpu, software: Software) -> Fit | None:
        driver, first = software.driver, drivers.first_branch(gpu.target)
        if driver and first and driver < first:
            return Fit(
                "no", f"this GPU needs driver {first} or later, not {driver}", blocker="driver"
            )
        if driver and drivers.has_dropped(driver, gpu):
            last = drivers.last_branch(gpu)
            reason = f"driver {driver} has dropped this GPU; {last} is the last for it"
            return Fit("no", reason, blocker="driver")
        return None

    def under(self, software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
        if (variable := software.jit_variable) and (image.kind == "ptx") == (variable == NO_JIT):
            left_out = "PTX" if variable == NO_JIT else "machine code"
            reason = (
                f"has {left_out} for this GPU, which {variable}=1 keeps the driver from loading"
            )
            return Fit("no", reason, blocker="driver", lacks_subject=True)
        need, driver = drivers.minimum_driver(image), software.driver
        if need is None:
            return fit
        if drivers.has_dropped(need.at_least, gpu):
            return Fit(
                "no", f"{need.cause} needs driver {need.at_least}, which has dropped this GPU"
            )
        if driver is None:
            return fit
        if driver >= need.at_least:
            is_open = need.branch is None and fit.serves
            return (
                Fit("unknown", f"the driver needed for {need.cause} is not known")
                if is_open
                else fit
            )
        if software.forward_compat and gpu.may_be_in_data_centre:
            return fit.provided(f"cuda-compat covers {need.cause} on driver {driver} and this GPU")
        if gpu.tegra and (jetson := _on_jetson(driver, need, fit)):
            return jetson
        reason = f"needs driver {need.at_least} or later for {need.cause}, not {driver}"
        return Fit("no", reason, blocker="driver", lacks_subject=True)

    def named(self, software: Software) -> str | None:
        return f"driver {software.driver}" if software.driver else None

    def software_remedy(
        self, gpu: Gpu, software: Software, kept_out: Sequence[Image]
    ) -> str | None:
        update = self._driver_remedy(gpu, software, kept_out)
        unset = f"unset {software.jit_variable}" if software.jit_variable and kept_out else None
        return ", and ".join(filter(None, (unset, update))) or None

    def _driver_remedy(self, gpu: Gpu, software: Software, kept_out: Sequence[Image]) -> str | None:
        if software.driver is None:
            return None
        last = drivers.last_branch(gpu)
        if drivers.has_dropped(software.driver, gpu):
            return f"go back to driver {last}, the last for this GPU"
        need = drivers.greatest_need(map(drivers.minimum_driver, kept_out))
        branch = self.oldest_software(gpu, kept_out).driver or 0
        if software.driver >= branch:
            return None
        if gpu.tegra:
            return f"install a JetPack release that loads {need.cause}" if need else None
        if last is None:
            return f"update the driver to {branch} or later"
        span = f"{last}" if branch >= last else f"{branch} or later, up to {last}"
        return f"update the driver to {span}, the last for this GPU"

    def oldest_software(self, gpu: Gpu, images: Collection[Image]) -> Software:
        need = drivers.greatest_need(map(drivers.minimum_driver, images))
        branch = max(need.at_least if need else 0, drivers.first_branch(gpu.target) or 0)
        return Software(driver=branch or None)

    def build_flag(self, gpu: Gpu) -> str:
        flag = f"-gencode arch={selector_for('ptx', str(gpu.target))},code={gpu.target}"
        # A current nvcc refuses the flag for an old GPU.
        last = drivers.last_toolkit(gpu.target)
        return f"{flag} (CUDA {last} at the latest)" if last else flag

    def detect(self) -> "Devices":
        from gpuobj.gpus.vendors.nvidia_devices import ask_nvidia_smi

        return ask_nvidia_smi()


def refuses_32_bit(gpu: Gpu) -> bool:
    return isinstance(gpu.target, CudaTarget) and gpu.target.sm >= _FIRST_64_BIT_ONLY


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


def _on_jetson(driver: int, need: drivers.DriverNeed, fit: Fit) -> Fit | None:
    if driver not in _JETSON_BRANCHES:
        reason = (
            f"Jetson drivers have their own numbers, so {driver} may or may not load {need.cause}"
        )
        return Fit("unknown", reason)
    branch, proviso = _JETSON_BRANCHES[driver]
    return fit.provided(proviso) if need.at_least <= branch else None
