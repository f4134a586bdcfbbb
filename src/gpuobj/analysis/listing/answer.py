"""What `find_kernel` returns. The rows of the listings are the inventory's."""

from typing import Literal

from msgspec import Struct

from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.inventory.answers import Listing
from gpuobj.model.kernel import Kernel
from gpuobj.model.report import Producer


class Candidate(Struct, frozen=True):
    """A kernel that a name could mean. Its `name` or its `id` picks it alone."""

    id: str
    name: str
    demangled_name: str | None


class SourceLine(Struct, frozen=True):
    """What one line of the source costs a kernel."""

    line: str
    """As `file:line`."""
    function: str
    """The function that the line belongs to, even if it was inlined."""
    code_bytes: int
    spill_instructions: int


class KernelDetail(Kernel, kw_only=True, gc=False):
    """A kernel with its place, and with argument types joined from its demangled signature."""

    path: str | None
    kind: str
    relocatable: bool
    producer: Producer | None
    """That of its code object."""
    register_cap: str | None = None
    """Why a kernel that spills has no more registers: `launch-bounds`, `flag` or `hardware`."""
    lines: list[SourceLine] | None = None
    """The costliest first. Null without line information."""
    host_stubs: list[int] | None = None
    """Where the host's functions that launch it start. Null if that cannot be told."""


class OccupancyDetail(KernelDetail, kw_only=True, gc=False):
    """A kernel on one GPU that loads it, with the added fields of `OccupancyRow`."""

    gpu: str
    occupancy: float | None
    occupancy_limiter: str | None
    block_size: int | None
    block_size_source: str | None
    occupancy_limitation: str | None
    next_step: str | None
    dynamic_shared_bytes: int
    launch_outcome: str | None
    """`ok`, `needs-opt-in` or `fails`, as `launch` is in a listing."""
    launch_reason: str | None
    """Why it is not `ok`."""
    max_block_size: int | None
    """The most threads that a block can have."""
    max_dynamic_shared_bytes: int | None
    """The most that a block can get, with the opt-in."""


class KernelAnswer(Listing[KernelDetail]):
    """`rows` is empty unless the name stands for exactly one kernel."""

    outcome: Literal["found", "ambiguous", "not-found"] = "found"
    """`found`, `ambiguous` or `not-found`."""
    candidates: list[Candidate] = []
    """What an ambiguous name could mean, or names similar to one that is not found."""
    symbols: list[SymbolRow] = []
    """In place of `rows`, if the name is a function's or variable's."""
