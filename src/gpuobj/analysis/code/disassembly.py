"""One kernel's instructions."""

from gpuobj.analysis.code.disassemblers import Instructions, disassemble_amdgpu, disassemble_cubin
from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.listing.finding import Holder
from gpuobj.binary.region import text_of
from gpuobj.gpus.targets import natural_order
from gpuobj.model.errors import CapacityError, naming
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits

_TOOLS = {"nvdisasm": disassemble_cubin, "llvm-objdump": disassemble_amdgpu}


def preference(holder: Holder, name: str) -> tuple[object, ...]:
    row = holder.object
    group, number, suffix = natural_order(row.target)
    is_specific = group < 2
    named = name.startswith(f"{row.id}:k")
    kind = KINDS[row.kind]
    rank = kind.is_machine_code, kind.vendor == "nvidia"
    return named, rank, not row.relocatable, is_specific, number, suffix


def instructions_of(kernel: KernelDetail, data: bytes | None, limits: Limits) -> Instructions:
    with naming(kernel.path or "-"):
        if data is None:
            raise CapacityError(f"the object {kernel.object_id} is over a limit; see --max")
        disassembler = KINDS[kernel.kind].disassembler
        if disassembler == "text":
            start = kernel.location.offset
            return Instructions(text_of(data[start : start + kernel.location.size]) + "\n", None)
        assert disassembler is not None
        run = _TOOLS[disassembler]
        text, tool = run(data, kernel, limits)
    return Instructions(text.strip("\n") + "\n", tool)
