"""The AMDGPU code object. Its reader is imported on first use."""

from collections.abc import Iterator

from gpuobj.binary.elf import EM_AMDGPU, ElfFile, elf_machine
from gpuobj.binary.region import Region
from gpuobj.formats.base import CodeFormat, Context, Observation
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits


def _sniff(region: Region) -> bool:
    return elf_machine(region.head) == EM_AMDGPU


def _measure(region: Region, limits: Limits) -> int:
    elf = ElfFile(region, limits)
    if elf.machine != EM_AMDGPU or elf.version != 1 or not (elf.sections or elf.segments):
        raise MalformedError("the data is not an AMDGPU code object")
    size = max([elf.extent(), *(each.offset + each.size for each in elf.segments)])
    region.require(0, size, "the code object")
    return size


def _read(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.amd.code_object_kernels import CodeObjectReading

    return CodeObjectReading(ElfFile(region, context.limits), context).findings()


AMDGPU = CodeFormat("amdgpu", _sniff, _read, _measure)
