"""Tile IR, which is listed and not decoded."""

from gpuobj.binary.region import Region, align_up
from gpuobj.formats.base import CodeFormat
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits

_MAGIC = b"\x7fTileIR\0"
_HEADER_SIZE = 12
_ALIGNED = 0x80
_FUNCTIONS, _STRINGS, _MOST_SECTIONS = 2, 1, 32
_LONGEST_NUMBER = 10


def _measure(region: Region, limits: Limits) -> int:
    """Each section has an id, a length and perhaps an alignment. The id 0 ends the module."""
    offset, seen = _HEADER_SIZE, set()
    while flagged_id := region.read(offset, 1, "the Tile IR module")[0]:
        section = flagged_id & ~_ALIGNED
        if section in seen or section >= _MOST_SECTIONS:
            raise MalformedError("the data is not a Tile IR module")
        seen.add(section)
        size, offset = _number(region, offset + 1)
        if flagged_id & _ALIGNED:
            alignment, offset = _number(region, offset)
            offset = align_up(offset, alignment or 1)
        offset += size
    if not seen >= {_FUNCTIONS, _STRINGS}:
        raise MalformedError("the Tile IR module has no functions")
    return offset + 1


def _number(region: Region, offset: int) -> tuple[int, int]:
    """A LEB128 value, and the offset after it."""
    value = 0
    for index, byte in enumerate(region.peek(offset, _LONGEST_NUMBER)):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise MalformedError("a number of the Tile IR module does not end")


TILE_IR = CodeFormat(
    "tile-ir", lambda region: region.head.startswith(_MAGIC), measure=_measure, signature=_MAGIC
)
