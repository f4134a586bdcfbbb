"""The answer of `doctor`."""

from typing import Literal, get_args

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing

Status = Literal["ok", "warn", "fail"]
_Fine = Literal["native", "jit", "specialised", "runtime-compiled", "no-kernels"]
_Doubt = Literal["gap", "unreadable", "uncertain", "version", "clash", "not-judged"]
_OfCode = Literal["no-code", "other-vendor", "driver", "runtime", "wrong-cpu", "compiler"]
_OfFiles = Literal["missing-library", "missing-symbol", "overwritten", "damaged", "cpu-build"]
Code = Literal[_Fine, _Doubt, _OfCode, _OfFiles]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "ok")


def status_of(code: Code) -> Status:
    return "ok" if code in get_args(_Fine) else "warn" if code in get_args(_Doubt) else "fail"


class _Rated(Struct, kw_only=True):
    def __bool__(self) -> bool:
        return bool(self.status != "fail")  # type: ignore[attr-defined]


class PackageFinding(_Rated, kw_only=True):
    """One thing that was found about a package. It is true unless it is a failure."""

    status: Status
    """`ok`, `warn` or `fail`."""
    code: Code
    """The cause, as one word for programs."""
    reason: str
    """The cause, as a sentence."""
    remedy: str | None
    """What would mend it."""
    command: str | None
    """One line to type, where the evidence settles that."""
    files: list[str]
    """Those that it is about."""


class PackageDiagnosis(_Rated, kw_only=True):
    """One package on one GPU, with its worst finding. It is true unless it fails."""

    name: str
    """As its installer takes it, or a folder's path for files of no package."""
    version: str | None
    """None for a folder."""
    status: Status
    """`ok`, `warn` or `fail`."""
    code: Code
    """The cause, as one word for programs."""
    reason: str
    """The cause, as a sentence."""
    remedy: str | None
    """What would mend it."""
    files: list[str]
    """Those that were judged, led by any that the reason is about."""
    pulled_in_by: str | None = None
    """The package that brought this one and fails for the same cause: the one to replace."""
    command: str | None = None
    """One line to type, where the evidence settles that."""
    caused_by: str | None = None
    """The package whose fault keeps this one from loading."""
    findings: list[PackageFinding] = []
    """All of them, the worst first."""


class GpuDiagnosis(_Rated, kw_only=True):
    """All the packages on one GPU. It is true unless it fails."""

    gpu: str
    target: str
    status: Status
    """The worst of its packages', or `fail` where none can use the GPU."""
    packages: list[PackageDiagnosis]
    """Failures first."""
    reason: str | None = None
    """Why it fails, if that is because nothing can use the GPU."""
    min_driver: int | None = None
    """The oldest NVIDIA branch that ordinary use needs; None where no driver would help."""
    min_rocm: str | None = None
    """The same for ROCm."""


class DoctorAnswer(Passing, kw_only=True):
    """The diagnosis for each GPU. It is true if it has `passed`."""

    passed: bool
    """Whether none of the GPUs fails."""
    gpus: list[GpuDiagnosis]
    """One diagnosis for each."""
    environment: str | None
    """The Python environment that was chosen, where no input was named."""
    driver: int | None
    """The NVIDIA branch that entered the verdicts."""
    rocm: str | None
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations
    examined: list[str] = []
    """The inputs, and the other folders from which their Pythons import."""
    supports: list[GpuDiagnosis] = []
    """With `package`, how that fares on each well-known GPU, whatever the driver."""
    downloaded_bytes: int | None = None
    """The size of the wheels that had to be downloaded; None if nothing was to be installed."""
