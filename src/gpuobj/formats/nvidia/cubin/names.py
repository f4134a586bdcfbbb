"""Looks at a cubin's names that decode little else.

The section table comes last, but NVIDIA's tools start a cubin with its two tables of names, which
begin alike, and then its symbols.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gpuobj.binary.elf import EM_CUDA, ET_EXEC, HEADER, SYMBOL, elf_machine
from gpuobj.binary.region import Region, text_of
from gpuobj.binary.search import find
from gpuobj.model.errors import CONTENT_ERRORS

_TABLE_START = b"\0.shstrtab\0.strtab\0.symtab\0"
_NULL_SYMBOL = bytes(SYMBOL.size)
_LARGEST_TABLE = 64 << 20
_PARAMETER_BANK = re.compile(rb"\0\.nv\.constant0\.([^\0]+)")
"""The section that each kernel has, and no device function."""


def _starts_with_names(head: bytes) -> bool:
    return elf_machine(head) == EM_CUDA and head.startswith(_TABLE_START, HEADER.size)


def _is_linked(head: bytes) -> bool:
    return head[16] == ET_EXEC


def kernel_names(pieces: Iterator[bytes], *, is_relocatable: bool) -> Sequence[str] | None:
    """By the names of the sections. None for another layout."""
    start = bytearray(next(pieces, b""))
    head = bytes(start[: HEADER.size + len(_TABLE_START)])
    if not (_starts_with_names(head) and (is_relocatable or _is_linked(head))):
        return None
    searched = HEADER.size + 1
    while (end := find(start, _TABLE_START, searched)) < 0:
        searched = max(searched, len(start) - len(_TABLE_START))
        piece = next(pieces, b"")
        if not piece or len(start) > _LARGEST_TABLE:
            return None
        start += piece
    return _as_text(b"\0".join(_PARAMETER_BANK.findall(start, 0, end)))


# The images of a fatbin come in a row. With one list for all, a worker sends it only once.
@lru_cache(maxsize=2)
def _as_text(names: bytes) -> Sequence[str]:
    return text_of(names).split("\0") if names else ()


def lacks_name(cubin: Region, part: str) -> bool:
    """True only if it is certain that no symbol's name holds `part`."""
    try:
        # Whether other cubins are relocatable matters even without their kernels.
        if not (_starts_with_names(cubin.head) and _is_linked(cubin.head)):
            return False
        start = cubin.find(_TABLE_START, HEADER.size + 1)
        end = cubin.find(_NULL_SYMBOL, start) if start > 0 else -1
        return end > 0 and cubin.sub(0, end, "the names").find(part.encode(), 0) < 0
    except CONTENT_ERRORS:
        # Reading the whole cubin will say what is wrong with it.
        return False
