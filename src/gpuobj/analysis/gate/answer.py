"""The answer of `gate`."""

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing


class GateViolation(Struct):
    """One breach of the policy."""

    gate: str
    """The name by which an exception accepts it."""
    kernel: str | None
    """Its demangled name, or else its raw one. Null for what concerns no single kernel."""
    path: str | None
    """The file that holds the code."""
    targets: list[str]
    """The targets or GPUs on which it occurs."""
    message: str
    """What is wrong."""
    name: str | None = None
    """The kernel's raw name."""
    line: str | None = None
    """Where the kernel starts, as `file:line`, if its code has line information."""
    reason: str | None = None
    """Why the policy accepts it."""


class GateAnswer(Passing, kw_only=True):
    """How a build fares under its project's policy. It is true if it has `passed`."""

    passed: bool
    """Whether nothing is violated."""
    violations: list[GateViolation]
    """Those that no exception accepts."""
    accepted: list[GateViolation]
    """Those that one does."""
    unneeded: list[str]
    """The exceptions that accept nothing any more."""
    checked: list[str]
    """The parts of the policy that were applied."""
    config: str
    """The file that holds the policy."""
    saved_baseline: str | None
    """The baseline that was written."""
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations
