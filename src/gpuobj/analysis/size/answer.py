"""What `size` returns."""

from typing import Literal

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing

Dimension = Literal[
    "package",
    "file",
    "section",
    "target",
    "kind",
    "category",
    "family",
    "kernel",
    "symbol",
    "line",
    "function",
]
Measure = Literal["stored", "packed"]


class SizeRow(Struct, gc=False):
    """The bytes that have one value in each dimension."""

    key: list[str | None]
    """One value per dimension. A name in square brackets is a leftover; null is unknown."""
    stored_bytes: int
    """The size in the binary."""
    decoded_bytes: int | None
    packed_bytes: int
    """The cost in a deflated wheel. Always an estimate."""
    stored_is_estimate: bool
    """Whether `stored_bytes` includes a share of a compressed image."""
    instances: int | None = None
    """How many different kernels the row covers, when grouping by family or kernel."""
    demangled_name: str | None = None
    """Of the first that the rows are grouped by: the kernel, the symbol or the function."""
    folded_rows: int = 0
    """How many rows beyond the limit this one stands for."""


class Drop(Struct):
    """What removing the code for some targets would save, and cost."""

    targets: list[str]
    stored_bytes: int
    decoded_bytes: int | None
    packed_bytes: int
    stored_is_estimate: bool
    gpus_lost: list[str]
    """The catalogue's products that would lose support."""
    gpus_jit: list[str]
    """Those that have compiled code now, and would compile some at load instead."""
    unjudged_objects: int
    """Not in the two lists: IR, and relocatable code that is loose or beside linked code."""
    prune_commands: list[str] = []
    """For each input that `prune` takes and that holds such code, the command that cuts it out."""


class SizeBudget(Passing):
    """The inputs' size on disk, against a limit."""

    limit_bytes: int
    """The budget."""
    used_bytes: int
    """All inputs together. An archive counts with its own size, not its members'."""
    passed: bool | None
    """Null if the rest is within the limit, but some file's size is not known."""


class Duplicate(Struct, gc=False):
    """A kernel or data that is held several times for one target. The sizes are those wasted."""

    path: str | None
    """The file with the largest copy."""
    target: str | None
    """Also null for a kernel that several libraries export, but hold for different targets."""
    kind: str
    name: str
    demangled_name: str | None
    copies: int
    wasted_copies: int
    stored_bytes: int
    decoded_bytes: int | None
    packed_bytes: int
    stored_is_estimate: bool
    what: Literal["kernel", "data"] = "kernel"
    paths: list[str | None] = []
    """The files that hold it. If there are several, each counts as one copy."""
    exported_by: list[str | None] = []
    """Where several files hold it, those that export its name to the dynamic linker."""


class SizeAnswer(Passing, kw_only=True):
    """Where the bytes go. The rows' `stored_bytes` add up to `file_bytes`."""

    by: list[Dimension]
    """What the rows are grouped by."""
    file_bytes: int
    """The size of the inputs, with an archive's members in its place."""
    decoded_bytes: int | None
    packed_bytes: int
    rows: list[SizeRow]
    """The largest first, by `ordered_by`."""
    drop: Drop | None
    """What removing the targets in `drop` would save and cost."""
    duplicates: list[Duplicate] | None
    """The most wasteful first; null unless asked for."""
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations
    ordered_by: Measure
    """`packed` if all inputs are wheels or other zip files."""
    budget: SizeBudget | None
    """Null unless a budget was given."""

    @property
    def passed(self) -> bool | None:
        return None if self.budget is None else self.budget.passed
