"""Collects what one reader yields, behind the walk's only error boundary."""

import os
from collections.abc import Iterable
from types import TracebackType

from msgspec import Struct

from gpuobj.formats.base import Child, Identity, Observation, PtxText, SectionCount
from gpuobj.model.errors import CONTENT_ERRORS, GpuobjError, ShortageError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitations, failure, limitation

DEBUG_VARIABLE = "GPUOBJ_DEBUG"
"""When set, a bug in gpuobj raises, instead of costing one object."""


class ReaderOutput(Struct):
    """As a context manager, it turns a failure into a limitation and keeps what came before."""

    limitations: Limitations = []
    children: list[Child] = []
    kernels: list[Kernel] = []
    identity: Identity | None = None
    text: str | None = None
    sections: SectionCount = SectionCount(0, 0)

    def collect(self, findings: Iterable[Observation]) -> None:
        for finding in findings:
            if isinstance(finding, Kernel):
                self.kernels.append(finding)
            elif isinstance(finding, Child):
                self.children.append(finding)
            elif isinstance(finding, Identity):
                self.identity = finding
            elif isinstance(finding, PtxText):
                self.text = finding.text
            elif isinstance(finding, SectionCount):
                self.sections = finding
            else:
                self.limitations.append(finding)

    def fail(self, error: GpuobjError) -> None:
        self.limitations.append(failure(error))

    def __enter__(self) -> "ReaderOutput":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if error is None:
            return False
        if isinstance(error, CONTENT_ERRORS):
            self.fail(error)
        elif isinstance(error, MemoryError):
            self.fail(ShortageError("there is not enough memory to read it"))
        elif _is_bug(error) and not os.environ.get(DEBUG_VARIABLE):
            message = f"gpuobj failed on this ({error!r:.200}); please report it"
            self.limitations.append(limitation("internal-error", message))
        else:
            return False
        return True


def _is_bug(error: BaseException | None) -> bool:
    return isinstance(error, Exception) and not isinstance(error, GpuobjError)
