"""Recognises a SPIR-V module, and finds its end."""

from collections.abc import Iterator
from struct import Struct as Layout
from sys import byteorder

from gpuobj.binary.region import Region
from gpuobj.formats.base import CodeFormat, Context, Observation
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits

MAGIC = b"\x03\x02\x23\x07"
_START = Layout("<4xI4xIII")
HEADER_BYTES = 20
# An instruction's first word has its length in the upper half, and its opcode in the lower.
_CAPABILITY, _FUNCTION, _FUNCTION_END = 0x20011, 0x50036, 0x10038
_BETWEEN_FUNCTIONS = frozenset({8, 12, 317})
"""OpLine, OpExtInst and OpNoLine."""
_FIRST_READ, _LARGEST_READ = 1 << 12, 1 << 16


def _sniff(region: Region) -> bool:
    """In either byte order."""
    return region.head.startswith((MAGIC, MAGIC[::-1]))


def _measure(region: Region, limits: Limits) -> int:
    """No field holds the length: a module ends with its last function."""
    version, bound, reserved, first = region.unpack(_START, 0, "the SPIR-V header")
    if version & ~0xFF00 != 0x10000 or not bound or reserved or first != _CAPABILITY:
        raise MalformedError("the data is not a SPIR-V module")
    if end := max(_function_ends(region), default=0):
        return end
    raise MalformedError("the SPIR-V module has no function")


def _function_ends(region: Region) -> Iterator[int]:
    offset, size, between = HEADER_BYTES, _FIRST_READ, False
    while len(data := region.peek(offset, size)) >= 4:
        from array import array

        words = array("I", data[: len(data) & ~3])
        if byteorder == "big":
            words.byteswap()
        index, count = 0, len(words)
        while index < count:
            word = words[index]
            if word == _FUNCTION_END:
                between = True
                yield offset + 4 * index + 4
            elif word < 0x10000:
                return
            elif between:
                between = word != _FUNCTION
                if between and word & 0xFFFF not in _BETWEEN_FUNCTIONS:
                    return
            index += word >> 16
        offset, size = offset + 4 * index, min(2 * size, _LARGEST_READ)


def _read(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.spirv.contents import read_spirv

    return read_spirv(region, context)


SPIRV = CodeFormat("spirv", _sniff, _read, measure=_measure, signature=MAGIC)
