"""Lays the rewritten containers of one section out again. ELF and PE share it."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import Edit, Piece, joined, overwrite, padded, zeros
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.errors import UnsupportedError

WRAPPER_SECTIONS = frozenset({".nvFatBinSegment", ".nvFatBi", ".hipFatBinSegment", ".hipFatB"})
POINTER = Layout("<Q")
_WRAPPER_MAGICS = (b"\xb1\x43\x62\x46", b"FPIH")
_WRAPPER_SIZE, _WRAPPER_POINTER = 24, 8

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


class Pointer(NamedTuple):
    """How a wrapper, the record that a program hands to the runtime, names its container."""

    target: int
    """An offset in the section."""
    fields: tuple[int, ...]
    """The file offsets of the 64-bit numbers that follow the container when it moves."""


class Packed(NamedTuple):
    contents: Region
    moves: Moves
    pinned: int
    """How many changed containers kept their old place and room."""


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


def in_place(section_offset: int, slots: Iterable[Slot]) -> list[Edit]:
    """Each container stays where it is, and zeros fill what it no longer needs."""
    return [
        Edit(section_offset + slot.offset, slot.size, padded(slot.new, slot.size))
        for slot in slots
        if slot.is_changed
    ]


def pack(
    slots: Sequence[Slot], size: int, pointers: Iterable[Pointer], others: Iterable[int]
) -> Packed:
    """Moves up the containers that only wrappers name. `others` are the offsets that else is known
    to point at. The program may know such a container's old size, so it keeps all its room.
    """
    movable = {pointer.target for pointer in pointers}
    if not movable <= {slot.offset for slot in slots}:
        raise UnknownLayoutError("a wrapper names something that is not the start of a container")
    movable -= _pointed_at(slots, others)
    pieces: list[Piece] = []
    moves, end, readable = {}, 0, 0
    for slot in slots:
        start, new = slot.offset, slot.new
        if slot.offset in movable:
            start = align_up(end, min(slot.alignment, slot.offset & -slot.offset or slot.alignment))
        else:
            new = padded(new, slot.size)
        pieces += zeros(start - end), new
        moves[slot.offset], end = start, start + new.size
        readable = max(readable, end, min(start + slot.alignment, size))
    pinned = sum(slot.is_changed and slot.offset not in movable for slot in slots)
    return Packed(padded(joined(pieces), readable), moves, pinned)


def _pointed_at(slots: Sequence[Slot], offsets: Iterable[int]) -> set[int]:
    starts, found = [slot.offset for slot in slots], set()
    for offset in offsets:
        # A pointer to one container's start may also be meant as the end of the one before it.
        after = bisect_right(starts, offset)
        for slot in slots[max(0, after - 2) : after]:
            if slot.offset < offset < slot.offset + slot.size and slot.is_changed:
                raise UnsupportedError("the program points into the middle of a container")
            if offset <= slot.offset + slot.size:
                found.add(slot.offset)
    return found


def moved_pointers(file: Region, pointers: Iterable[Pointer], moves: Moves) -> Iterator[Edit]:
    for target, fields in pointers:
        for field in fields if moves[target] != target else ():
            (value,) = file.unpack(POINTER, field, "a pointer")
            yield overwrite(field, POINTER.pack((value + moves[target] - target) % (1 << 64)))


def why_pinned(packed: Packed) -> str | None:
    if not packed.pinned:
        return None
    return f"the program may know the address of {packed.pinned:,} of its containers"
