"""One thing that is found about a package, and the computer that it is found for."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuobj.analysis.doctor.answer import WORST_FIRST, Code, Status, status_of
from gpuobj.analysis.doctor.package import Package
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.software import Software
from gpuobj.model.paths import NestedPath


class System(NamedTuple):
    gpu: Gpu
    software: Software
    cpu: str | None = None
    """This computer's, where the GPU was detected."""


class Finding(NamedTuple):
    code: Code
    reason: str
    remedy: str | None = None
    paths: Sequence[NestedPath] = ()
    """The files that it is about, if it is not about all."""
    command: str | None = None
    only_warns: bool = False
    """Ordinary use can do without what it is about."""
    cause: Package | None = None
    """Another package, whose fault it is."""
    wants_other_build: bool = False
    """The remedy is another release or build of the package."""

    @property
    def status(self) -> Status:
        return "warn" if self.only_warns else status_of(self.code)

    @property
    def rank(self) -> int:
        return WORST_FIRST.index(self.status)

    def as_optional(self) -> "Finding":
        remedy = self.remedy and f"if you use that part, {self.remedy}"
        return self._replace(only_warns=True, remedy=remedy)
