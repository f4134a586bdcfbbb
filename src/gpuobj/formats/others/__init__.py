"""Code for Intel's GPUs and for Vulkan or OpenCL, which is listed and not decoded."""

from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import limitation

OTHER_VENDOR = limitation(
    "other-vendor", "code for Intel GPUs, Vulkan or OpenCL is listed, and its kernels are not read"
)
SYCL = "sycl"
"""The target of a SYCL image that gpuobj does not open."""


def is_for_other_vendor(kind: str, target: str | None) -> bool:
    """Only a container's target can make SPIR-V AMD's."""
    return target is None and KINDS[kind].vendor == "other"
