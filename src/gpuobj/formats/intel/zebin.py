"""The zebin: an ELF file of machine code for one of Intel's GPUs."""

from collections.abc import Iterator

from gpuobj.binary.elf import EM_INTELGT, ElfFile, elf_machine
from gpuobj.binary.region import Region
from gpuobj.formats.base import CodeFormat, Context, Observation


def _read(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.intel.contents import read_zebin

    return read_zebin(region, context)


ZEBIN = CodeFormat(
    "zebin",
    lambda region: elf_machine(region.head) == EM_INTELGT,
    _read,
    lambda region, limits: ElfFile(region, limits).extent(),
)
