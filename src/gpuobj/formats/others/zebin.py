"""The zebin: an ELF file of machine code for Intel's GPUs."""

from gpuobj.binary.elf import EM_INTELGT, ElfFile, elf_machine
from gpuobj.formats.base import CodeFormat

ZEBIN = CodeFormat(
    "zebin",
    lambda region: elf_machine(region.head) == EM_INTELGT,
    measure=lambda region, limits: ElfFile(region, limits).extent(),
)
