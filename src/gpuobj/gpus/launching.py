"""Whether a kernel can be launched, why not, and the largest launch that works."""

from functools import lru_cache
from typing import Literal, NamedTuple

from gpuobj.gpus.occupancy import Usage, hardware_for
from gpuobj.gpus.residency import MAX_BLOCK_SIZE, WITHOUT_OPT_IN, AmdSimd, CudaSm, Demand

Outcome = Literal["ok", "needs-opt-in", "fails"]


class GivenLaunch(NamedTuple):
    block_size: int | None = None
    dynamic_shared: int = 0


class Launchability(NamedTuple):
    launch: Outcome | None
    """None if that cannot be told."""
    launch_reason: str | None
    max_block_size: int | None
    max_dynamic_shared_bytes: int | None


@lru_cache(maxsize=16384)
def launchability(
    target: str, usage: Usage, block_size: int | None = None, dynamic_shared: int = 0
) -> Launchability:
    """Launch bounds can rule a launch out even where registers are unknown, as in PTX."""
    hardware, static = hardware_for(target, usage), usage.shared_bytes
    most_threads = most_shared = None
    if not isinstance(hardware, str):
        most_threads = _largest_block(hardware, usage)
        most_shared = None if static is None else hardware.shared_per_block - static
    causes = [_against_block(usage, block_size, most_threads)]
    total = (static or 0) + dynamic_shared
    if not isinstance(hardware, str) and total > hardware.shared_per_block:
        causes.append(
            f"it asks for {total:,} bytes of shared memory, and the GPU gives a block"
            f" {hardware.shared_per_block:,}"
            + (f", of which {most_shared:,} can be dynamic" if 0 < (static or 0) < total else "")
        )
    largest = most_threads, most_shared and max(0, most_shared)
    if reason := "; ".join(filter(None, causes)):
        return Launchability("fails", reason, *largest)
    if most_threads is None or most_shared is None:
        return Launchability(None, None, *largest)
    if isinstance(hardware, CudaSm) and total > WITHOUT_OPT_IN:
        reason = (
            "for over 48 KiB of shared memory, the program must first set"
            " cudaFuncAttributeMaxDynamicSharedMemorySize"
        )
        return Launchability("needs-opt-in", reason, *largest)
    return Launchability("ok", None, *largest)


def _largest_block(hardware: CudaSm | AmdSimd, usage: Usage) -> int | None:
    if usage.registers is None or usage.registers < 0:
        return None
    demand = Demand(usage.registers, max(0, usage.sgprs or 0), 0, 0)
    sizes = range(MAX_BLOCK_SIZE, 0, -hardware.lanes)
    fitting = next((size for size in sizes if all(hardware.limits(demand, size).values())), 0)
    return min(fitting, usage.required_block_size or usage.max_block_size or MAX_BLOCK_SIZE)


def _against_block(usage: Usage, size: int | None, largest: int | None) -> str | None:
    required, bound = usage.required_block_size, usage.max_block_size
    if size and required and size != required:
        return f"it must be launched with exactly {required:,} threads, not {size:,}"
    if size and bound and size > bound and largest in (None, bound):
        return f"its launch bounds allow at most {bound:,} threads, not {size:,}"
    if largest is not None and (wanted := size or required or 1) > largest:
        return f"its {usage.registers} registers allow at most {largest:,} threads, not {wanted:,}"
    return None
