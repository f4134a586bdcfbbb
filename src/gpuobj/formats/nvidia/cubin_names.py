"""A look at a cubin's names that decodes little else, for finding one kernel among many."""

from collections.abc import Iterator

from gpuobj.binary.elf import EM_CUDA, elf_machine
from gpuobj.binary.search import find
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import MIB

_ET_EXEC = 2
_HEADER_SIZE = 64
_TABLE_START = b"\0.shstrtab\0.strtab\0.symtab\0"
_NULL_SYMBOL = bytes(24)
_FARTHEST = 64 * MIB


def lacks_name(cubin: Iterator[bytes], part: str) -> bool:
    """True only if it is certain that no symbol's name holds `part`. The cubin comes in pieces.

    The section table comes last, but NVIDIA's tools start a cubin with its two tables of names,
    which hold the same run of section names, and then its symbols. The first symbol is
    all zeros.
    """
    seen = bytearray()

    def place_of(marker: bytes, start: int, farthest: int = _FARTHEST) -> int:
        while (found := find(seen, marker, start)) < 0 and len(seen) < farthest:
            start = max(start, len(seen) - len(marker))
            if not (piece := next(cubin, None)):
                break
            seen.extend(piece)
        return int(found)

    try:
        if place_of(_TABLE_START, _HEADER_SIZE, _HEADER_SIZE + len(_TABLE_START)) != _HEADER_SIZE:
            return False
        # Whether other cubins are relocatable matters even without their kernels.
        if elf_machine(bytes(seen[:_HEADER_SIZE])) != EM_CUDA or seen[16] != _ET_EXEC:
            return False
        start = place_of(_TABLE_START, _HEADER_SIZE + 1)
        end = place_of(_NULL_SYMBOL, start) if start > 0 else -1
        return end > 0 and bool(find(seen, part.encode(), 0, end) < 0)
    except CONTENT_ERRORS:
        # Reading the whole cubin will say what is wrong with it.
        return False
