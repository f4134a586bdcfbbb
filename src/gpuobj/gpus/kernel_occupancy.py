"""A kernel's occupancy, from the facts that a reading with `Needs.details` gives."""

from math import prod
from typing import Literal

from gpuobj.gpus.launching import launchability
from gpuobj.gpus.occupancy import NextStep, Occupancy, Usage, next_step, occupancy
from gpuobj.model.kernel import Kernel

RegisterCap = Literal["launch-bounds", "flag", "hardware"]
_MOST_REGISTERS = 255
_NOT_COMPILED = Occupancy(None, limitation="PTX gets its registers only when it is compiled")
_NO_TARGET = Occupancy(None, limitation="the kernel's target is unknown")


def usage_of(kernel: Kernel) -> Usage:
    """On AMD the descriptor counts: it can allocate more VGPRs than the metadata says are used."""
    launch, descriptor = kernel.launch, kernel.descriptor
    return Usage(
        descriptor.allocated_vgprs if descriptor else kernel.registers.physical,
        kernel.static_shared_bytes,
        launch.barriers,
        kernel.registers.sgpr,
        launch.wavefront_size,
        descriptor.workgroup_processor_mode if descriptor else None,
        launch.max_threads,
        prod(launch.required_block) if launch.required_block else None,
    )


def occupancy_of(
    kernel: Kernel,
    target: str | None = None,
    block_size: int | None = None,
    dynamic_shared: int = 0,
) -> Occupancy:
    """On a GPU of `target`, which is by default the kernel's own."""
    target = target or kernel.target
    if kernel.representation == "ptx-declarations":
        return _NOT_COMPILED
    if target is None:
        return _NO_TARGET
    return occupancy(target, usage_of(kernel), block_size, dynamic_shared)


def next_step_of(
    kernel: Kernel,
    target: str | None = None,
    block_size: int | None = None,
    dynamic_shared: int = 0,
) -> NextStep | None:
    """The smallest change that raises `occupancy_of`. Slow for each new usage, then cached."""
    target = target or kernel.target
    if not target:
        return None
    usage, spills = usage_of(kernel), bool(kernel.spills)
    return next_step(target, usage, block_size, dynamic_shared, spills=spills)


def register_cap(kernel: Kernel) -> RegisterCap | None:
    """What keeps a compiled kernel from taking more registers, as far as its code tells."""
    launch, usage = kernel.launch, usage_of(kernel)
    if usage.registers is None or kernel.target is None:
        return None
    if bound := usage.required_block_size or usage.max_block_size:
        more = usage._replace(registers=usage.registers + 1)
        if launch.max_registers or launchability(kernel.target, more, bound).launch == "fails":
            return "launch-bounds" if usage.registers < _MOST_REGISTERS else "hardware"
    if launch.max_registers:
        return "flag"
    return "hardware" if usage.registers >= _MOST_REGISTERS else None
