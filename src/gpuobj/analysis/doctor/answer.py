"""The answer of `doctor`."""

from typing import Literal

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing

Status = Literal["ok", "warn", "fail"]
Code = Literal[
    "native",
    "jit",
    "specialised",
    "runtime-compiled",
    "gap",
    "missing-library",
    "unreadable",
    "uncertain",
    "no-code",
    "other-vendor",
    "driver",
    "runtime",
    "wrong-cpu",
]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "ok")
_OK = ("native", "jit", "specialised", "runtime-compiled")
_WARNINGS = ("gap", "missing-library", "unreadable", "uncertain")


def status_of(code: Code) -> Status:
    return "ok" if code in _OK else "warn" if code in _WARNINGS else "fail"


class PackageDiagnosis(Struct, kw_only=True):
    """One package on one GPU."""

    name: str
    """The normalised name of a distribution, or a folder's path for files of no package."""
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
    """The package that links this one and fails for the same cause, which is the one to replace."""


class GpuDiagnosis(Struct, kw_only=True):
    """All the packages on one GPU."""

    gpu: str
    target: str
    status: Status
    """The worst of its packages'."""
    packages: list[PackageDiagnosis]
    """Failures first."""


class DoctorAnswer(Passing, kw_only=True):
    """The diagnosis for each GPU. It is true if it has `passed`."""

    passed: bool
    """Whether no package fails on any of the GPUs."""
    gpus: list[GpuDiagnosis]
    """One diagnosis for each."""
    environment: str | None
    """The active environment, where that was examined for want of an input."""
    driver: int | None
    """The NVIDIA branch that entered the verdicts."""
    rocm: str | None
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations
