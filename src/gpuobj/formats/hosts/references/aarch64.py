"""The addresses that aarch64 code forms from its own: by `adr`, `adrp` and literal loads."""

import re
from collections.abc import Iterator

from gpuobj.formats.hosts.references.code_model import CodeModel, only

_PAGE = 1 << 12
_REACH = 128
"""How far from an `adrp` the rest of its address is looked for."""
# By an instruction's top byte.
_ADR_OR_ADRP = rb"\x10\x30\x50\x70\x90\xb0\xd0\xf0"
_LITERAL_LOAD = rb"\x18\x1c\x58\x5c\x98\x9c"
_ADD_MASK, _ADD = 0xFFC00000, 0x91000000
_ACCESS_MASK, _ACCESS = 0x3B000000, 0x39000000
_WIDE_VECTOR = 0x04800000
_BRANCH_MASK, _BRANCH, _RETURN = 0xFC000000, 0x14000000, 0xD65F03C0


def formed(
    code: bytes, own: range, address: int, wanted: range, model: CodeModel
) -> Iterator[range]:
    """Where the instructions within `own` point, if that is within `wanted`."""
    pattern = b"[%b%b]" % (_ADR_OR_ADRP, _LITERAL_LOAD)
    for match in re.finditer(pattern, code[own.start + 3 : own.stop : 4]):
        at = own.start + match.start() * 4
        target = _target(_word(code, at), address + at)
        if target.start < wanted.stop and wanted.start < target.stop:
            exact = [only(each) for each, _ in _completed(target, code, at)]
            for each in exact or [target]:
                if inside := range(max(each.start, wanted.start), min(each.stop, wanted.stop)):
                    yield inside


def first_arguments(code: bytes, address: int, model: CodeModel) -> Iterator[int]:
    for at in range(0, len(code), 4):
        word = _word(code, at)
        if word == _RETURN or word & _BRANCH_MASK == _BRANCH:
            return
        if word >> 24 & 0x1F == 0x10:
            completed = _completed(_target(word, address + at), code, at)
            yield from (each for each, register in completed if register == 0)


def _word(code: bytes, at: int) -> int:
    return int.from_bytes(code[at : at + 4], "little")


def _target(word: int, address: int) -> range:
    """One address, or the page of an `adrp`."""
    is_load = word >> 27 & 1
    distance = (word >> 5 & 0x7FFFF) << 2 | (0 if is_load else word >> 29 & 3)
    distance -= distance >> 20 << 21
    if is_load or not word >> 31:
        return only(address + distance)
    page = (address // _PAGE + distance) * _PAGE
    return range(page, page + _PAGE)


def _completed(target: range, code: bytes, start: int) -> Iterator[tuple[int, int | None]]:
    """The addresses that later instructions make of a page, and the register that holds each."""
    register = _word(code, start) & 31
    if len(target) == 1:
        yield target.start, register
        return
    for at in range(start + 4, start + _REACH, 4):
        word = _word(code, at)
        is_sum, offset = word & _ADD_MASK == _ADD, word >> 10 & 0xFFF
        if word >> 5 & 31 == register:
            if is_sum:
                yield target.start + offset, word & 31
            elif word & _ACCESS_MASK == _ACCESS:
                scale = 4 if word & _WIDE_VECTOR == _WIDE_VECTOR else word >> 30
                yield target.start + (offset << scale), None
        if (is_sum or word >> 24 & 0x9F == 0x90) and word & 31 == register:
            return
