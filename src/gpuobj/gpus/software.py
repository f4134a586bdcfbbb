"""What the installed driver or ROCm does to code that fits a GPU."""

from typing import NamedTuple

from gpuobj.gpus import drivers, rocm
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.rocm import Release
from gpuobj.gpus.targets import AmdTarget

# Jetson's drivers have numbers of their own. For each, the desktop branch of the newest CUDA that
# it comes with, and what that takes.
_JETSON_BRANCHES = {540: (560, "the Jetson has CUDA 12.6, as with driver 540.4")}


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

    def without_device_order(self) -> "Software":
        """For code that a program loads for one device, instead of registering it for all."""
        return self._replace(hip_devices=())


ANY_SOFTWARE = Software()


def refusal(gpu: Gpu, software: Software) -> Fit | None:
    """Why this software runs nothing at all on the GPU."""
    if isinstance(gpu.target, AmdTarget):
        reason = software.rocm and _rocm_refusal(gpu.target, software.rocm)
        return Fit("no", reason, blocker="runtime") if reason else None
    driver, first = software.driver, drivers.first_branch(gpu.target)
    if driver and first and driver < first:
        return Fit("no", f"this GPU needs driver {first} or later, not {driver}", blocker="driver")
    if driver and drivers.has_dropped(driver, gpu):
        reason = (
            f"driver {driver} has dropped this GPU; {drivers.last_branch(gpu)} is the last for it"
        )
        return Fit("no", reason, blocker="driver")
    return None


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


def under(software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
    """`fit` is what the targets alone give, and is not `no`."""
    if gpu.vendor == "amd":
        fit = _beside_system_rocm(software, gpu, image, fit)
        return _under_rocm(software.rocm, image, fit)
    need, driver = drivers.minimum_driver(image), software.driver
    if need is None:
        return fit
    if drivers.has_dropped(need.at_least, gpu):
        return Fit("no", f"{need.cause} needs driver {need.at_least}, which has dropped this GPU")
    if driver is None:
        return fit
    if driver >= need.at_least:
        is_open = need.branch is None and fit.serves
        return (
            Fit("unknown", f"the driver needed for {need.cause} is not known") if is_open else fit
        )
    if software.forward_compat and gpu.may_be_in_data_centre:
        return fit.provided(f"cuda-compat covers {need.cause} on driver {driver} and this GPU")
    if gpu.tegra and (jetson := _on_jetson(driver, need, fit)):
        return jetson
    reason = f"needs driver {need.at_least} or later for {need.cause}, not {driver}"
    return Fit("no", reason, blocker="driver", lacks_subject=True)


def _on_jetson(driver: int, need: drivers.DriverNeed, fit: Fit) -> Fit | None:
    if driver not in _JETSON_BRANCHES:
        reason = (
            f"Jetson drivers have their own numbers, so {driver} may or may not load {need.cause}"
        )
        return Fit("unknown", reason)
    branch, proviso = _JETSON_BRANCHES[driver]
    return fit.provided(proviso) if need.at_least <= branch else None


def _beside_system_rocm(software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
    release = software.system_rocm
    if software.rocm or release is None:
        return fit
    if (refusal(gpu, Software(rocm=release)) or _under_rocm(release, image, fit)).serves:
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
