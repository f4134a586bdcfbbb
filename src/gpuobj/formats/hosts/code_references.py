"""Finds the instructions that form one of some addresses, without disassembling.

A match by chance only keeps a container where it is.
"""

import re
import sys
from collections.abc import Iterator, Set

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK

_OVERLAP = 64
_LEA_RIP = rb"\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# mov and push with a 32-bit immediate.
_IMMEDIATE = rb"[\x68\xb8-\xc7]"
_ADRP = rb"[\x90\xb0\xd0\xf0]"
_ADD_MASK, _ADD = 0xFFC00000, 0x91000000


def x86_references(code: Region, address: int, wanted: Set[int], *, absolute: bool) -> set[int]:
    """`absolute` is for a program that is loaded at a fixed address."""
    found, low, high = set(), min(wanted), max(wanted)
    for start, chunk in _chunks(code, address):
        for end, value in _operands(chunk, _LEA_RIP, low - start - len(chunk), high - start):
            found.add(start + end + value)
        if absolute:
            found.update(value for _, value in _operands(chunk, _IMMEDIATE, low, high))
        found &= wanted
    return found


def aarch64_references(code: Region, address: int, wanted: Set[int]) -> set[int]:
    """An `adrp` gives the page, and an `add` soon after it the rest."""
    found, pages = set(), {each >> 12 for each in wanted}
    for start, chunk in _chunks(code, address):
        for match in re.finditer(_ADRP, chunk[3::4]):
            at = match.start() * 4
            word = int.from_bytes(chunk[at : at + 4], "little")
            distance = (word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3
            page = ((start + at) >> 12) + distance - (distance >> 20 << 21)
            for later in range(at + 4, at + _OVERLAP, 4) if page in pages else ():
                add = int.from_bytes(chunk[later : later + 4], "little")
                if add & _ADD_MASK == _ADD and add >> 5 & 31 == word & 31:
                    found.add(page << 12 | add >> 10 & 0xFFF)
    return found & wanted


def data_references(data: Region, address: int, wanted: Set[int]) -> set[int]:
    """Aligned pointers, for a program that has no relocations to list them."""
    native = {int.from_bytes(each.to_bytes(8, "little"), sys.byteorder): each for each in wanted}
    found: set[int] = set()
    for chunk in data.rest(min(-address % 8, data.size)).chunks(CHUNK):
        found |= native.keys() & set(memoryview(chunk)[: len(chunk) & -8].cast("Q"))
    return {native[each] for each in found}


def _chunks(code: Region, address: int) -> Iterator[tuple[int, bytes]]:
    for offset in range(0, code.size, CHUNK):
        yield address + offset, code.peek(offset, CHUNK + _OVERLAP)


def _operands(chunk: bytes, opcode: bytes, low: int, high: int) -> Iterator[tuple[int, int]]:
    """The end and the signed value of the 32-bit operands whose top byte suits these bounds."""
    tops = range(max(low >> 24, -128), min(high >> 24, 127) + 1)
    if tops:
        allowed = b"".join(b"\\x%02x" % (top & 0xFF) for top in tops)
        for match in re.finditer(opcode + b"(?=(...[" + allowed + b"]))", chunk, re.DOTALL):
            yield match.end(1), int.from_bytes(match[1], "little", signed=True)
