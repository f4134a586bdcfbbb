"""Theoretical occupancy, what limits it, and the smallest change that raises it."""

from bisect import bisect_left
from functools import lru_cache
from typing import Literal, NamedTuple

from gpuobj.gpus.residency import HARDWARE, MAX_BLOCK_SIZE, AmdSimd, CudaSm, Demand, Limiter
from gpuobj.gpus.targets import parse_target
from gpuobj.model.errors import RequestError

BlockSizeSource = Literal["given", "launch-bounds", "best", "triton"]


class Usage(NamedTuple):
    """What one kernel takes. None is unknown; only the values that the GPU needs must be known."""

    registers: int | None
    """CUDA registers, or the VGPRs that the AMD kernel descriptor allocates, AGPRs included."""
    shared_bytes: int | None
    """Static shared memory without NVIDIA's reserve, or fixed LDS."""
    barriers: int | None = None
    """Needed from sm_90."""
    sgprs: int | None = None
    """Needed on gfx8 and gfx9."""
    wavefront_size: int | None = None
    """Needed from gfx10."""
    wgp_mode: bool | None = None
    """Needed from gfx10 to gfx120x."""
    max_block_size: int | None = None
    """Threads, from the launch bounds; None if there are none."""
    required_block_size: int | None = None
    """Threads, if the kernel must be launched with exactly that many."""


class Occupancy(NamedTuple):
    fraction: float | None
    """From 0, for a launch that would fail, to 1. None if unknown, and then so is the rest."""
    limiter: Limiter | None = None
    warps: int | None = None
    """Resident warps per NVIDIA multiprocessor, or waves per AMD SIMD."""
    block_size: int | None = None
    block_size_source: BlockSizeSource | None = None
    limitation: str | None = None
    """Why it is unknown."""


class NextStep(NamedTuple):
    """The smallest change that raises occupancy. `str` gives it as a sentence."""

    savings: tuple[tuple[str, int], ...]
    """How much less of which fields of `Demand`; empty if only the block size changes."""
    fraction: float
    block_size: int | None
    """None if it stays."""

    def __str__(self) -> str:
        gives = f"gives {self.fraction:.0%}"
        if not self.savings:
            return f"block size {self.block_size} {gives}"
        savings = " with ".join(
            f"{amount:,} fewer {_NOUNS[resource].format('' if amount == 1 else 's')}"
            for resource, amount in self.savings
        )
        return f"{savings} {gives}" + (
            f" at block size {self.block_size}" if self.block_size else ""
        )


_NOUNS = {
    "registers": "register{}",
    "sgprs": "SGPR{}",
    "shared_bytes": "byte{} of shared memory",
    "barriers": "barrier{}",
}


class _Launch(NamedTuple):
    hardware: CudaSm | AmdSimd
    demand: Demand
    sizes: range
    """The block sizes to choose from, largest first."""
    source: BlockSizeSource

    def warps(self, size: int) -> int:
        return min(self.hardware.capacity, *self.hardware.limits(self.demand, size).values())

    def best_size(self) -> int:
        return max(self.sizes, key=self.warps)

    def exceeds(self, warps: int) -> bool:
        return any(self.warps(size) > warps for size in self.sizes)

    def fraction(self) -> float:
        return self.warps(self.best_size()) / self.hardware.capacity


@lru_cache(maxsize=16384)
def occupancy(
    target: str, usage: Usage, block_size: int | None = None, dynamic_shared: int = 0
) -> Occupancy:
    """The occupancy of a kernel on a GPU of `target`, which may be newer than the kernel's own."""
    launch = _launch(target, usage, block_size, dynamic_shared)
    if isinstance(launch, str):
        return Occupancy(None, limitation=launch)
    size, capacity = launch.best_size(), launch.hardware.capacity
    limiter: Limiter
    if size > MAX_BLOCK_SIZE or not _allows(usage, size):
        limiter, warps = "launch-bounds", 0
    else:
        limits, warps = launch.hardware.limits(launch.demand, size), launch.warps(size)
        limiter = "none" if warps == capacity else min(limits, key=limits.__getitem__)
    return Occupancy(warps / capacity, limiter, warps, size, launch.source)


@lru_cache(maxsize=16384)
def next_step(
    target: str,
    usage: Usage,
    block_size: int | None = None,
    dynamic_shared: int = 0,
    *,
    spills: bool = False,
) -> NextStep | None:
    """The smallest saving that raises `occupancy`, such as `8 fewer registers gives 75%`.

    None where occupancy is full or unknown, or nothing raises it. It costs a search, so ask
    only for kernels that are shown. A kernel that `spills` has no registers to spare.
    """
    now = occupancy(target, usage, block_size, dynamic_shared)
    launch = _launch(target, usage, block_size, dynamic_shared)
    if isinstance(launch, str) or now.warps is None or now.limiter == "none":
        return None
    if now.limiter != "launch-bounds" and (lean := _least_saving(launch, now.warps, spills)):
        size = lean.best_size()
        savings = _savings(launch.demand, lean.demand)
        return NextStep(savings, lean.fraction(), size if size != now.block_size else None)
    allowed = launch._replace(sizes=_allowed_sizes(usage, launch.hardware.lanes))
    if allowed.exceeds(now.warps):
        return NextStep((), allowed.fraction(), allowed.best_size())
    return None


def check_launch(block_size: int | None, dynamic_shared: int) -> None:
    """Raise RequestError for values that no launch can have."""
    if block_size is not None and not 1 <= block_size <= MAX_BLOCK_SIZE:
        raise RequestError(f"the block size must be 1 to {MAX_BLOCK_SIZE}, not {block_size}")
    if dynamic_shared < 0:
        raise RequestError(f"dynamic shared memory cannot be negative: {dynamic_shared}")


def _launch(target: str, usage: Usage, block_size: int | None, dynamic: int) -> _Launch | str:
    """The launch to evaluate, or why there is none."""
    check_launch(block_size, dynamic)
    if any(value is not None and value < 0 for value in usage):
        return "the kernel records a negative size"
    hardware = hardware_for(target, usage)
    if isinstance(hardware, str):
        return hardware
    needed = {"register count": usage.registers, "shared memory size": usage.shared_bytes}
    if isinstance(hardware, CudaSm) and hardware.barriers:
        needed["barrier count"] = usage.barriers
    if isinstance(hardware, AmdSimd) and hardware.limited_by_sgprs:
        needed["SGPR count"] = usage.sgprs
    if missing := [name for name, value in needed.items() if value is None]:
        return f"the kernel's {missing[0]} is unknown"
    shared = (usage.shared_bytes or 0) + dynamic
    demand = Demand(usage.registers or 0, usage.sgprs or 0, shared, usage.barriers or 0)
    # An AMD kernel without launch bounds records the largest size, which then says nothing.
    default_bound = isinstance(hardware, AmdSimd) and usage.max_block_size == MAX_BLOCK_SIZE
    bound = usage.required_block_size or (None if default_bound else usage.max_block_size)
    if size := block_size or bound:
        source: BlockSizeSource = "given" if block_size else "launch-bounds"
        return _Launch(hardware, demand, range(size, size + 1), source)
    return _Launch(hardware, demand, _allowed_sizes(usage, hardware.lanes), "best")


def hardware_for(target: str, usage: Usage) -> CudaSm | AmdSimd | str:
    parsed = parse_target(target)
    hardware = HARDWARE.get(parsed.architecture) if parsed else None
    if parsed and parsed.maker == "intel":
        return "gpuobj does not rate Intel's GPUs"
    if hardware is None:
        return f"the limits of {target} are not known"
    if isinstance(hardware, CudaSm) or hardware.lanes == 64:
        return hardware
    if usage.wavefront_size not in (32, 64):
        return "the kernel's wavefront size is unknown"
    if hardware.has_wgp_mode and usage.wgp_mode is None:
        return "it is unknown whether the kernel runs in WGP or CU mode"
    return hardware.in_mode(usage.wavefront_size, bool(usage.wgp_mode))


def _allows(usage: Usage, size: int) -> bool:
    if usage.required_block_size:
        return size == usage.required_block_size
    return size <= (usage.max_block_size or MAX_BLOCK_SIZE)


def _allowed_sizes(usage: Usage, lanes: int) -> range:
    if size := usage.required_block_size:
        return range(size, min(size, MAX_BLOCK_SIZE) + 1)
    largest = min(usage.max_block_size or MAX_BLOCK_SIZE, MAX_BLOCK_SIZE)
    return range(largest // lanes * lanes or largest, 0, -lanes)


def _least_saving(launch: _Launch, warps: int, spills: bool) -> _Launch | None:
    """Cut every resource to nothing, then give each back as far as occupancy stays higher."""
    least = launch.demand._replace(shared_bytes=0, barriers=0) if spills else Demand(0, 0, 0, 0)
    lean = launch._replace(demand=least)
    if not lean.exceeds(warps):
        return None
    # Registers come last, so that they are what is cut when there is a choice.
    for resource in reversed(Demand._fields):
        lean = _give_back(lean, resource, getattr(launch.demand, resource), warps)
    return lean


def _give_back(lean: _Launch, resource: str, amount: int, warps: int) -> _Launch:
    def using(value: int) -> _Launch:
        return lean._replace(demand=lean.demand._replace(**{resource: value}))

    if using(amount).exceeds(warps):
        return using(amount)
    values = range(min(amount, 1 << 20))  # More than any GPU has of anything.
    return using(bisect_left(values, True, key=lambda value: not using(value).exceeds(warps)) - 1)


def _savings(before: Demand, after: Demand) -> tuple[tuple[str, int], ...]:
    amounts = zip(Demand._fields, before, after, strict=True)
    return tuple((resource, old - new) for resource, old, new in amounts if new < old)
