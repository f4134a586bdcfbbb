"""The driver and the runtime that a verdict is for."""

import os
from typing import NamedTuple

from gpuobj.gpus import drivers, rocm
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.rocm import Release

NO_JIT, ONLY_JIT = "CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT"


class HipDevice(NamedTuple):
    number: int
    """As HIP_VISIBLE_DEVICES counts."""
    gpu: Gpu


class Software(NamedTuple):
    """Only what is given enters a verdict."""

    driver: int | None = None
    """An NVIDIA branch."""
    rocm: Release | None = None
    forward_compat: bool = False
    """NVIDIA's `cuda-compat` package is installed."""
    system_rocm: Release | None = None
    """The one that was detected. Code may bring another, so alone it only adds a condition."""
    hip_devices: tuple[HipDevice, ...] = ()
    """The AMD devices that were detected and are visible, in HIP's order."""
    jit_variable: str | None = None
    """The one that is set of the two which make CUDA load no PTX, or only PTX."""

    @classmethod
    def of(
        cls, driver: int | str | None, release: str | float | None, *, forward_compat: bool = False
    ) -> "Software":
        """From versions as people type them."""
        return cls(
            None if driver is None else drivers.parse_driver(str(driver)),
            None if release is None else rocm.parse_rocm(str(release)),
            forward_compat,
        )

    def under_variables(self) -> "Software":
        found = (name for name in (NO_JIT, ONLY_JIT) if os.environ.get(name, "").strip() == "1")
        return self._replace(jit_variable=next(found, None))

    def without_device_order(self) -> "Software":
        """For code that a program loads for one device, instead of registering it for all."""
        return self._replace(hip_devices=())


ANY_SOFTWARE = Software()
