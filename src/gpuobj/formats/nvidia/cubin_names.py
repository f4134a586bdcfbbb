"""A look at a cubin's names that decodes little else, for finding one kernel among many."""

from gpuobj.binary.elf import EM_CUDA, elf_machine
from gpuobj.binary.region import Region
from gpuobj.model.errors import CONTENT_ERRORS

_ET_EXEC = 2
_HEADER_SIZE = 64
_TABLE_START = b"\0.shstrtab\0.strtab\0.symtab\0"
_NULL_SYMBOL = bytes(24)


def lacks_name(cubin: Region, part: str) -> bool:
    """True only if it is certain that no symbol's name holds `part`.

    The section table comes last, but NVIDIA's tools start a cubin with its two tables of names,
    which hold the same run of section names, and then its symbols. The first symbol is
    all zeros.
    """
    try:
        # Whether other cubins are relocatable matters even without their kernels.
        is_linked = elf_machine(cubin.head) == EM_CUDA and cubin.head[16] == _ET_EXEC
        if not is_linked or not cubin.head.startswith(_TABLE_START, _HEADER_SIZE):
            return False
        start = cubin.find(_TABLE_START, _HEADER_SIZE + 1)
        end = cubin.find(_NULL_SYMBOL, start) if start > 0 else -1
        return end > 0 and cubin.sub(0, end, "the names").find(part.encode(), 0) < 0
    except CONTENT_ERRORS:
        # Reading the whole cubin will say what is wrong with it.
        return False
