"""A region made of pieces of others, so that a rewritten file is described before it is copied."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from gpuobj.binary.region import MemoryStore, Region, Store
from gpuobj.model.errors import MalformedError

CHUNK = 1 << 18
"""For copying and comparing. It fits the processor's cache."""

Piece = Region | bytes


class Edit(NamedTuple):
    """`new` takes the place of `size` bytes at `offset`."""

    offset: int
    size: int
    new: Piece


class _Derived:
    def read(self, start: int, size: int) -> bytes:
        raise NotImplementedError

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return MemoryStore(self.read(start, size)), 0


class _Zeros(_Derived):
    def read(self, start: int, size: int) -> bytes:
        return bytes(size)


class _Joined(_Derived):
    def __init__(self, pieces: Iterable[Piece]) -> None:
        regions = (Region.of(each) if isinstance(each, bytes) else each for each in pieces)
        self._pieces = [region for region in regions if region.size]
        self._starts = [0, *accumulate(piece.size for piece in self._pieces)]
        self.size = self._starts[-1]

    def read(self, start: int, size: int) -> bytes:
        parts, end = [], min(start + size, self.size)
        index = bisect_right(self._starts, start) - 1
        while start < end:
            stop = min(end, self._starts[index + 1])
            parts.append(self._pieces[index].read(start - self._starts[index], stop - start, "it"))
            start, index = stop, index + 1
        return b"".join(parts)


def zeros(size: int) -> Region:
    return Region(_Zeros(), 0, size)


def joined(pieces: Iterable[Piece]) -> Region:
    store = _Joined(pieces)
    return Region(store, 0, store.size)


def padded(region: Region, size: int) -> Region:
    if region.size > size:
        raise MalformedError(f"{region.size:,} bytes do not fit in {size:,}")
    return joined((region, zeros(size - region.size)))


def overwrite(offset: int, new: bytes) -> Edit:
    return Edit(offset, len(new), new)


def spliced(region: Region, edits: Iterable[Edit]) -> Region:
    """All offsets count in `region`, whatever the other edits add or remove."""
    pieces: list[Piece] = []
    position = 0
    for offset, size, new in sorted(edits, key=lambda edit: edit[:2]):
        if offset < position:
            raise MalformedError(f"two of the file's structures overlap at offset {offset:,}")
        pieces += region.sub(position, offset - position, "a structure"), new
        position = offset + size
    return joined((*pieces, region.rest(position)))


def same_bytes(first: Region, second: Region) -> bool:
    if first.size != second.size:
        return False
    return all(a == b for a, b in zip(first.chunks(CHUNK), second.chunks(CHUNK), strict=True))


def is_zero(region: Region) -> bool:
    return same_bytes(region, zeros(region.size))
