"""SPIR-V, which Vulkan, OpenCL, SYCL and HIP compile at load."""

from gpuobj.model.kinds import KINDS, is_foreign
from gpuobj.model.limitations import limitation

OTHER_VENDOR = limitation(
    "other-vendor", "SPIR-V for Vulkan or OpenCL names no GPU, so it gets no verdict"
)


def is_for_other_vendor(kind: str, target: str | None) -> bool:
    """Only a container's target can make SPIR-V one vendor's."""
    return target is None and is_foreign(KINDS[kind].vendor)
