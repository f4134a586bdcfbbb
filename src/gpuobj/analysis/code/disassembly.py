"""One kernel's instructions."""

from gpuobj.analysis.code.disassemblers import Instructions, disassemble_amdgpu, disassemble_cubin
from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.listing.finding import Holder
from gpuobj.binary.region import text_of
from gpuobj.gpus.targets import natural_order
from gpuobj.model.errors import CapacityError, naming
from gpuobj.model.limits import Limits

_BEST_LAST = ("ptx", "amdgpu", "cubin")


def preference(holder: Holder, name: str) -> tuple[object, ...]:
    row = holder.object
    group, number, suffix = natural_order(row.target)
    is_specific = group < 2
    named = name.startswith(f"{row.id}:k")
    return named, _BEST_LAST.index(row.kind), not row.relocatable, is_specific, number, suffix


def instructions_of(kernel: KernelDetail, data: bytes | None, limits: Limits) -> Instructions:
    with naming(kernel.path or "-"):
        if data is None:
            raise CapacityError(f"the object {kernel.object_id} is over a limit; see --max")
        if kernel.kind == "ptx":
            start = kernel.location.offset
            return Instructions(text_of(data[start : start + kernel.location.size]) + "\n", None)
        run = disassemble_cubin if kernel.kind == "cubin" else disassemble_amdgpu
        text, tool = run(data, kernel, limits)
    return Instructions(text.strip("\n") + "\n", tool)
