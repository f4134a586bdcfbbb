"""A reading's kernels, in batches by code object and as flat rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from msgspec import Struct

from gpuobj.analysis.rows.relocatable import without_linked_copies
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Request, Visit
from gpuobj.engine.sources import Source
from gpuobj.model.kernel import Kernel
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject


class KernelRow(Struct, gc=False):
    """A field that was not asked for may be null."""

    path: str | None
    object_id: str
    kind: str
    target: str | None
    name: str
    demangled_name: str | None
    registers: int | None
    """CUDA registers or AMD VGPRs."""
    sgpr: int | None
    """AMD's scalar registers."""
    agpr: int | None
    """AMD's accumulator registers, which `registers` includes from gfx90a on."""
    shared_bytes: int | None
    """Shared memory as compiled, with what the GPU reserves."""
    static_shared_bytes: int | None
    """`shared_bytes` without what the GPU reserves."""
    private_bytes: int | None
    """Stack or fixed scratch per thread."""
    code_bytes: int | None
    """The size of its machine code."""
    parameter_count: int | None
    """How many arguments it has in the source, without those that AMD's runtime adds."""
    parameter_bytes: int | None
    """The size of its argument area."""
    spills: int | None
    """Spill instructions in a cubin; spilled registers in AMD code; bytes in a zebin."""
    relocatable: bool
    dynamic_stack: bool | None
    """Whether the stack can grow past `private_bytes`."""
    vgpr_spills: int | None
    """AMD's spilled vector registers."""
    sgpr_spills: int | None
    """AMD's spilled scalar registers."""
    spills_to: str | None
    """`memory`, or `registers` for AMD spills that cost no memory access."""
    uses: list[str] | None
    """Its features, such as `tensor` or `fp64`."""
    stub: bool | None
    """Whether it only exits or traps."""
    instructions: int | None
    """How many it has."""
    code_sha256: str | None
    """Of its instructions and those of the functions it calls, without addresses."""
    spill_store_bytes: int | None
    """The bytes that it spills, as ptxas counts them."""
    spill_load_bytes: int | None
    """The bytes that it reloads, as ptxas counts them."""
    register_cap: str | None
    """Why a kernel that spills has no more registers: `launch-bounds`, `flag` or `hardware`."""


class OccupancyRow(KernelRow, gc=False):
    """A kernel on one GPU that loads it."""

    gpu: str
    occupancy: float | None
    occupancy_limiter: str | None
    block_size: int | None
    block_size_source: str | None
    occupancy_limitation: str | None
    next_step: str | None
    dynamic_shared_bytes: int
    launch: str | None
    """`ok`, `needs-opt-in` or `fails`."""
    launch_reason: str | None
    """Why it is not `ok`."""
    max_block_size: int | None
    """The most threads that a block can have."""
    max_dynamic_shared_bytes: int | None
    """The most that a block can get, with the opt-in."""


KERNEL_FIELDS: tuple[str, ...] = KernelRow.__struct_fields__
GPU_FIELDS: tuple[str, ...] = OccupancyRow.__struct_fields__[len(KERNEL_FIELDS) :]
CODE_FIELDS = ("uses", "stub", "instructions", "code_sha256")
"""The fields that take a look at the instructions, and so are left out unless asked for."""
_Cells = list[tuple[Any, ...]]


class KernelBatch(NamedTuple):
    """The kernels of one code object."""

    path: NestedPath
    object: GpuObject
    kernels: list[Kernel]

    def rows(self) -> list[KernelRow]:
        return _rows(self.path, _cells(self.object, self.kernels))


def _rows(path: NestedPath, cells: _Cells) -> list[KernelRow]:
    return list(starmap(partial(KernelRow, path.shown), cells))


def _cells(row: GpuObject, kernels: Sequence[Kernel]) -> _Cells:
    """The fields of each kernel's row, after its path."""
    return [
        (
            row.id,
            row.kind,
            row.target,
            kernel.name,
            kernel.demangled_name,
            kernel.registers.per_thread,
            kernel.registers.sgpr,
            kernel.registers.agpr,
            kernel.shared_bytes,
            kernel.static_shared_bytes,
            kernel.private_bytes,
            kernel.code_bytes,
            kernel.parameter_count and kernel.parameter_count - _hidden(kernel),
            kernel.parameter_bytes,
            kernel.spills,
            row.relocatable,
            kernel.launch.dynamic_stack,
            kernel.vgpr_spills,
            kernel.sgpr_spills,
            _spills_to(kernel) if kernel.spills else None,
            kernel.uses,
            kernel.stub,
            kernel.instructions,
            kernel.code_sha256,
            kernel.spill_store_bytes,
            kernel.spill_load_bytes,
            _register_cap(kernel) if kernel.spills else None,
        )
        for kernel in kernels
    ]


def _hidden(kernel: Kernel) -> int:
    """They come last."""
    parameters = kernel.parameters
    return sum(each.hidden for each in parameters) if parameters and parameters[-1].hidden else 0


def _register_cap(kernel: Kernel) -> str | None:
    from gpuobj.gpus.kernel_occupancy import register_cap

    return register_cap(kernel)


def _spills_to(kernel: Kernel) -> str | None:
    """AMD keeps spilled SGPRs in lanes of VGPRs, and VGPRs in AGPRs while any are free."""
    if kernel.vgpr_spills is None:
        return None if kernel.private_bytes == 0 else "memory"
    if kernel.vgpr_spills == 0 or kernel.private_bytes == 0:
        return "registers"
    return None if kernel.private_bytes is None else "memory"


def kernel_batches(
    reading: Reading[object], sources: list[Source], *, include_relocatable: bool = False
) -> Iterator[KernelBatch]:
    nodes = reading.nodes(sources)
    for node in nodes if include_relocatable else without_linked_copies(nodes):
        if node.kernels and node.object:
            yield KernelBatch(node.holder.path, node.object, node.kernels)


def for_rows_only(request: Request[object]) -> Request[_Cells]:
    """For `row_batches`. Workers send a row several times as fast as a whole kernel."""
    return Request(
        "kernels",
        request.selection,
        request.needs,
        probe=_cells_of,
        probes_everything=False,
        kernels="none",
    )


def _cells_of(visit: Visit) -> _Cells | None:
    return _cells(visit.object, visit.kernels) if visit.object and visit.kernels else None


def row_batches(
    reading: Reading[_Cells], sources: list[Source], *, include_relocatable: bool = False
) -> Iterator[list[KernelRow]]:
    """The rows of each code object that has kernels."""
    nodes = reading.nodes(sources)
    for node in nodes if include_relocatable else without_linked_copies(nodes):
        if node.probed:
            rows = _rows(node.holder.path, node.probed)
            if reading.plan.request.needs.demangling:
                names = reading.demangled([row.name for row in rows], node.holder)
                for row, name in zip(rows, names, strict=True):
                    row.demangled_name = name
            yield rows
