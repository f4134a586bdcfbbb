"""Finds the addresses that machine code forms, without disassembling it.

The same forms serve two purposes. A constructor that uses none of them proves no registration, so
an unknown way of forming addresses can only keep a container where it is. So can a match by chance.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK

CONSTRUCTOR_START = 160
"""How far into a constructor a compiler hands its wrapper to the runtime."""
RCX, RDI = 1, 7

_OVERLAP = 128
_PAGE = 1 << 12
_RELATIVE = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# Each pattern starts with a fixed byte, which makes the search several times as fast.
_LEA = re.compile(rb"\x8d(?<=[\x48\x4c]\x8d)%b(?=(....))" % _RELATIVE, re.DOTALL)
_INSIDE_OPERAND = re.compile(rb"(?s)[\x88\x89\x8b\x8d]%b.{0,3}\Z" % _RELATIVE)
"""What precedes bytes that only look like a `lea`, in the operand of a real `lea` or `mov`."""
_MOVABS = rb"(?s)%b(?<=[\x48\x49][\xb8-\xbf].{8})"
"""It starts with the upper half of its operand."""
# push, and mov to a register or to memory in each way of addressing it.
_IMMEDIATE = re.compile(
    rb"(?s)(?=([\x68\xb8-\xbf]|\xc7(?:[\x00-\x03\x06\x07\xc0-\xc7]|[\x04\x40-\x43\x45-\x47].|\x44.."
    rb"|[\x05\x80-\x83\x85-\x87]....|\x84.....))(....))"
)
_INTO_RDI = re.compile(rb"(?s).{0,8}(?:\x48\x89[\xc7\xd7]|[\x48-\x4b]\x8d\x3c)")
_ADR_OR_ADRP = rb"[\x10\x30\x50\x70\x90\xb0\xd0\xf0]"
_ADD_MASK, _ADD = 0xFFC00000, 0x91000000
_BRANCH_MASK, _BRANCH, _RETURN = 0xFC000000, 0x14000000, 0xD65F03C0


class CodeModel(NamedTuple):
    is_aarch64: bool
    is_fixed: bool = False
    """It is loaded at a fixed address, which its code may hold as a plain number."""
    offset_table: int | None = None
    """The address from which x86-64's medium and large models count."""
    first_argument: int = RDI
    """On x86-64."""


class _Formed(NamedTuple):
    addresses: range
    """One, or a page where the instruction gives no more."""
    register: int | None
    end: int
    """Of the instructions, in the bytes that were searched."""


def formed_in(code: Region, address: int, wanted: range, model: CodeModel) -> set[range]:
    """Where within `wanted` some code, which lies at `address`, may point."""
    found: set[range] = set()
    for offset in range(0, code.size, CHUNK):
        start = max(0, offset - _OVERLAP)
        formed = _formed(code.peek(start, CHUNK + 2 * _OVERLAP), address + start, wanted, model)
        # What ends at the very start of the bytes lacks what precedes it, and was seen before.
        found.update(each.addresses for each in formed if start + each.end > offset)
    return found


def handed_over(start: bytes, address: int, wanted: range, model: CodeModel) -> set[int]:
    """The addresses within `wanted` that a function's start passes as a first argument."""
    if model.is_aarch64:
        words = (int.from_bytes(start[at : at + 4], "little") for at in range(0, len(start), 4))
        ends = (n for n, w in enumerate(words) if w == _RETURN or w & _BRANCH_MASK == _BRANCH)
        start = start[: 4 * next(ends, len(start))]
    return {
        each.addresses.start
        for each in _formed(start, address, wanted, model)
        if len(each.addresses) == 1 and _is_first_argument(each, start, model)
    }


def _is_first_argument(formed: _Formed, code: bytes, model: CodeModel) -> bool:
    if model.is_aarch64:
        return formed.register == 0
    is_moved_there = model.first_argument == RDI and _INTO_RDI.match(code, formed.end)
    return formed.register == model.first_argument or bool(is_moved_there)


def _formed(code: bytes, address: int, wanted: range, model: CodeModel) -> Iterator[_Formed]:
    if model.is_aarch64:
        return _on_aarch64(code, address, wanted)
    return _on_x86(code, address, wanted, model)


def _on_x86(code: bytes, address: int, wanted: range, model: CodeModel) -> Iterator[_Formed]:
    for match in _LEA.finditer(code):
        at, end = match.start() - 1, match.end(1)
        target = address + end + int.from_bytes(match[1], "little", signed=True)
        if target in wanted and not _INSIDE_OPERAND.search(code, max(0, at - 5), at):
            yield _Formed(_only(target), code[at] << 1 & 8 | code[at + 2] >> 3, end)
    if model.offset_table is not None:
        yield from _wide_operands(code, model.offset_table, wanted)
    if model.is_fixed:
        yield from _wide_operands(code, 0, wanted)
        for match in _IMMEDIATE.finditer(code):
            if (value := int.from_bytes(match[2], "little")) in wanted:
                register = match[1][0] - 0xB8 if match[1][0] in range(0xB8, 0xC0) else None
                yield _Formed(_only(value), register, match.end(2))


def _wide_operands(code: bytes, base: int, wanted: range) -> Iterator[_Formed]:
    """`movabs`, whose 64-bit operand counts from `base`."""
    for half in {(wanted.start - base) >> 32, (wanted.stop - base) >> 32}:
        pattern = re.compile(_MOVABS % re.escape((half & 0xFFFFFFFF).to_bytes(4, "little")))
        for end in (match.end() for match in pattern.finditer(code)):
            if (
                target := base + int.from_bytes(code[end - 8 : end], "little", signed=True)
            ) in wanted:
                yield _Formed(_only(target), (code[end - 10] & 1) << 3 | code[end - 9] & 7, end)


def _on_aarch64(code: bytes, address: int, wanted: range) -> Iterator[_Formed]:
    """`adr` gives an address. `adrp` gives a page, and an `add` or a load later on the rest."""
    for match in re.finditer(_ADR_OR_ADRP, code[3::4]):
        at = match.start() * 4
        word = int.from_bytes(code[at : at + 4], "little")
        distance = (word >> 5 & 0x7FFFF) << 2 | word >> 29 & 3
        distance -= distance >> 20 << 21
        if not word >> 31:
            if address + at + distance in wanted:
                yield _Formed(_only(address + at + distance), word & 31, at + 4)
            continue
        page = ((address + at) // _PAGE + distance) * _PAGE
        if not wanted.start - _PAGE < page < wanted.stop:
            continue
        added = list(_added_to(page, word & 31, code, at))
        yield from (each for each in added if each.addresses[0] in wanted)
        # The first and the last page also hold the neighbours' data.
        if not added and page in wanted and page + _PAGE - 1 in wanted:
            yield _Formed(range(page, page + _PAGE), None, at + 4)


def _added_to(page: int, register: int, code: bytes, start: int) -> Iterator[_Formed]:
    for at in range(start + 4, start + _OVERLAP, 4):
        word = int.from_bytes(code[at : at + 4], "little")
        if word & _ADD_MASK == _ADD and word >> 5 & 31 == register:
            yield _Formed(_only(page + (word >> 10 & 0xFFF)), word & 31, at + 4)
        is_page_or_sum = word & _ADD_MASK == _ADD or word >> 24 & 0x9F == 0x90
        if is_page_or_sum and word & 31 == register:
            return


def _only(address: int) -> range:
    return range(address, address + 1)
