"""Where Intel's code runs, by the sources of its driver and of the SYCL runtime."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.intel_targets import IntelTarget, parse_intel
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import Target
from gpuobj.gpus.vendors.base import UNKNOWN_TARGET, Vendor
from gpuobj.model.kinds import MACHINE_CODE_KINDS

if TYPE_CHECKING:
    from gpuobj.gpus.devices import Devices

_ALSO_SERVES = {
    "acm-g10": ("acm-g11", "acm-g12"),
    "mtl-u": ("mtl-h",),
    "bmg-g21": ("bmg-g31", "lnl-m"),
    "ptl-h": ("ptl-u", "wcl", "nvl-s", "nvl-u"),
}
_DISCRETE = ("dg1", "acm", "pvc", "bmg", "cri")


class Intel(Vendor):
    maker, name, platform = "intel", "Intel", "SYCL"
    container_prefixes = ("ocloc", "CLANG_OFFLOAD_BUNDLE__sycl-spir", "OFFLOAD_DEVICE_CODE")
    build_labels = ("xpu",)
    libraries = re.compile(r"(?:lib)?(?:sycl[-.\d]|mkl_sycl)")
    driver_libraries = re.compile(r"(?:lib)?ze_(?:loader|intel_gpu)")
    packages = re.compile(r"intel-sycl-rt|onemkl-sycl")
    runtime = re.compile(r"(?:lib)?sycl(?:\.so\.)?(\d+)(?:\.(\d+))?")
    compilers = {}
    portable_kinds = ("spirv",)
    is_pruned = False
    comes_with_cpus = has_unique_kernels = True

    def fit(self, gpu: Gpu, image: Image) -> Fit:
        device, target = _device(gpu), parse_intel(image.built_for or "")
        if image.needs_fp64 and not device.has_fp64:
            return Fit("no", "the kernels need fp64, which this GPU lacks", blocker="feature")
        if image.sub_group_size not in (None, *_sub_group_sizes(device)):
            return Fit(
                "no", f"this GPU has no sub-groups of {image.sub_group_size}", blocker="feature"
            )
        if target is None:
            return UNKNOWN_TARGET
        if target == device:
            return Fit("native", f"{target} is built for this GPU")
        if str(device) in _ALSO_SERVES.get(str(target), ()) and not image.is_picked_by_version:
            return Fit("native", f"{target} code also runs on {device}")
        if image.has_spirv or image.kind not in MACHINE_CODE_KINDS:
            return Fit("jit", "SPIR-V is compiled at load")
        return Fit("no", f"{target} code does not run on {device}")

    def preference(self, target: Target, fit: Fit) -> tuple[int, ...]:
        """The GPU's own target before a compatible one."""
        return (str(target) in _ALSO_SERVES,)

    def refusal(self, gpu: Gpu, software: Software) -> Fit | None:
        return None

    def under(self, software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
        return fit

    def software_remedy(
        self, gpu: Gpu, software: Software, kept_out: Sequence[Image]
    ) -> str | None:
        return None

    def build_flag(self, gpu: Gpu) -> str:
        return f"-fsycl-targets=intel_gpu_{str(gpu.target).replace('-', '_')}"

    def detect(self) -> "Devices":
        from gpuobj.gpus.vendors.intel_devices import ask_intel_tools

        return ask_intel_tools()

    def is_integrated(self, gpu: Gpu) -> bool:
        return not str(gpu.target).startswith(_DISCRETE)


def _device(gpu: Gpu) -> IntelTarget:
    assert isinstance(gpu.target, IntelTarget)
    return gpu.target


def _sub_group_sizes(device: IntelTarget) -> tuple[int, ...]:
    is_narrow = device.version[:1] == (12,) and not str(device).startswith("pvc")
    return (8, 16, 32) if is_narrow else (16, 32)
