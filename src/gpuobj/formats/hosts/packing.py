"""Lays the rewritten containers of one section out again. ELF and PE share it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import Edit, Piece, joined, overwrite, padded, zeros
from gpuobj.formats.rewriting import UnknownLayoutError

WRAPPER_SECTIONS = frozenset({".nvFatBinSegment", ".nvFatBi", ".hipFatBinSegment", ".hipFatB"})
POINTER = Layout("<Q")
_WRAPPER_MAGICS = (b"\xb1\x43\x62\x46", b"FPIH")
_WRAPPER_SIZE, _WRAPPER_POINTER = 24, 8
_LINKED_WRAPPER = _WRAPPER_MAGICS[0] + b"\2\0\0\0"

Moves = Mapping[int, int]
"""Where each container starts in its section, by where it started."""


class Slot(NamedTuple):
    """A container's old place in its section, and its new bytes."""

    offset: int
    size: int
    new: Region
    alignment: int
    """The most that its format asks for. The runtime may read this much from its start."""
    is_changed: bool
    may_move: bool
    blank: int = 0
    """The bytes within `new` that stand for removed entries."""


class Pointer(NamedTuple):
    """How a wrapper, the record that a program hands to the runtime, names its container."""

    target: int
    """An offset in the section."""
    fields: tuple[int, ...]
    """The file offsets of the 64-bit numbers that follow the container when it moves."""
    wrapper: int = 0
    """The wrapper's address, in a linked file."""
    is_linked: bool = False
    """It is of the version that only the stub of a device link has."""


class Packed(NamedTuple):
    contents: Region
    moves: Moves


class Rebuilt(NamedTuple):
    file: Region
    unshrunk: str | None = None
    """Why some freed bytes were zeroed and not cut out."""


def wrapper_pointers(wrappers: Region) -> Iterator[int]:
    """The offset of each wrapper's pointer."""
    data, offset = wrappers.read_all(), 0
    while offset + _WRAPPER_SIZE <= len(data):
        if data.startswith(_WRAPPER_MAGICS, offset):
            yield offset + _WRAPPER_POINTER
            offset += _WRAPPER_SIZE
        else:
            offset += POINTER.size


def pointer_at(file: Region, offset: int, address: int, base: int) -> Pointer:
    """A wrapper's pointer at this place, into a section at the address `base`."""
    (value,) = file.unpack(POINTER, offset, "a pointer")
    is_linked = file.peek(offset - _WRAPPER_POINTER, _WRAPPER_POINTER) == _LINKED_WRAPPER
    return Pointer(value - base, (offset,), address - _WRAPPER_POINTER, is_linked)


def in_place(section_offset: int, slots: Iterable[Slot]) -> list[Edit]:
    """Each container stays where it is, and zeros fill what it no longer needs."""
    return [
        Edit(section_offset + slot.offset, slot.size, padded(slot.new, slot.size))
        for slot in slots
        if slot.is_changed
    ]


def pack(slots: Sequence[Slot], size: int, pointers: Iterable[Pointer] = ()) -> Packed:
    """Moves up the containers that may move. The others keep their place and all their room."""
    if not {pointer.target for pointer in pointers} <= {slot.offset for slot in slots}:
        raise UnknownLayoutError("a wrapper names something that is not the start of a container")
    pieces: list[Piece] = []
    moves, end, readable = {}, 0, 0
    for slot in slots:
        start, new = slot.offset, slot.new
        if slot.may_move:
            start = align_up(end, min(slot.alignment, slot.offset & -slot.offset or slot.alignment))
        else:
            new = padded(new, slot.size)
        pieces += zeros(start - end), new
        moves[slot.offset], end = start, start + new.size
        readable = max(readable, end, min(start + slot.alignment, size))
    return Packed(padded(joined(pieces), readable), moves)


def moved_pointers(file: Region, pointers: Iterable[Pointer], moves: Moves) -> Iterator[Edit]:
    for target, fields, *_ in pointers:
        if moves[target] == target:
            continue
        for field in fields:
            (value,) = file.unpack(POINTER, field, "a pointer")
            yield overwrite(field, POINTER.pack((value + moves[target] - target) % (1 << 64)))


def why_pinned(slots: Iterable[Slot]) -> str | None:
    if pinned := sum(not slot.may_move for slot in slots):
        return f"{pinned:,} of its containers must keep their addresses"
    return None
