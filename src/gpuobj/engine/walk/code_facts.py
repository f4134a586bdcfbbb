"""Adds what takes a second look at a code object: facts of instructions, and digests."""

from collections.abc import Sequence
from functools import partial

from gpuobj.binary.region import Region
from gpuobj.formats.base import Context
from gpuobj.formats.instructions import mark_unknown
from gpuobj.model.errors import MalformedError, NotFoundError, UnsupportedError
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS


def add_code_facts(
    kind: str, target: str | None, region: Region, kernels: Sequence[Kernel], context: Context
) -> None:
    """What cannot be told stays None, and each kernel has a limitation that says why."""
    needs = context.needs
    kernels = [each for each in kernels if needs.covers(each.name)]
    for wanted, add in (
        (needs.reads_instructions, partial(_describe, kind, target)),
        (needs.dynamic_shared and KINDS[kind].has_vgprs, partial(_mark_dynamic_shared, target)),
        (needs.code_digests, partial(_add_digests, kind)),
    ):
        try:
            if wanted and kernels:
                add(region, kernels, context)
        except (MalformedError, UnsupportedError, NotFoundError) as error:
            mark_unknown(kernels, error.message)


def _describe(
    kind: str, target: str | None, region: Region, kernels: Sequence[Kernel], context: Context
) -> None:
    """A cubin's reader has done this already, while it had the tables at hand."""
    match KINDS[kind].disassembler:
        case "text":
            from gpuobj.formats.nvidia.ptx.code import describe_ptx

            describe_ptx(region, kernels, context.needs, context.limits)
        case "llvm-objdump":
            from gpuobj.formats.amd.code import describe_amdgpu

            disassemble = partial(_disassemble, target, allowed=context.needs.disassembler)
            describe_amdgpu(region, kernels, context.needs, context.limits, disassemble)


def _mark_dynamic_shared(
    target: str | None, region: Region, kernels: Sequence[Kernel], context: Context
) -> None:
    from gpuobj.formats.amd.code import mark_dynamic_shared

    mark_dynamic_shared(region, kernels, target, context.limits)


def _disassemble(target: str | None, data: bytes, *, allowed: bool) -> str:
    from gpuobj.formats.amd.processors import KNOWN_PROCESSORS
    from gpuobj.system.tools import llvm_objdump, run_tool

    if not allowed:
        raise UnsupportedError("AMD instructions need llvm-objdump, which was not run")
    # The oldest code objects do not name their processor in the header.
    processor = (target or "").partition(":")[0]
    tool = llvm_objdump(processor if processor in KNOWN_PROCESSORS else None)
    return run_tool(tool, ["--disassemble-zeroes"], data, target)[0]


def _add_digests(kind: str, region: Region, kernels: Sequence[Kernel], context: Context) -> None:
    from gpuobj.formats.digests import read_digests

    digests = read_digests(kind, region, context.limits, context.needs.kernel_names)
    for kernel in kernels:
        kernel.code_sha256 = digests.of_kernel(kernel)
