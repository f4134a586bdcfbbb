"""Checked bytes that know where they are. Every bounds check of every parser is here."""

from collections.abc import Iterator
from struct import Struct
from typing import Any, Protocol

import msgspec

from gpuobj.binary.search import find
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Location

HEAD_SIZE = 1024
_FIRST_STEP, _ZERO_RUN = 64, 4096
_LARGEST_SEARCH = 1 << 16
"""Small, since a stream is decoded as far as a search reads."""


class Store(Protocol):
    """Where a region's bytes live: in memory, in a file, or in a stream decoded on demand."""

    def read(self, start: int, size: int) -> bytes:
        """Return these bytes; fewer only at the end of the store."""

    def is_near(self, end: int) -> bool:
        """Whether reading up to `end` costs little."""

    def share(self, start: int, size: int) -> "tuple[Store, int]":
        """A store that can be pickled, and where this range starts in it."""


class MemoryStore(msgspec.Struct, eq=False, gc=False):
    _data: bytes

    def read(self, start: int, size: int) -> bytes:
        return self._data[start : start + size]

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return MemoryStore(self.read(start, size)), 0


class Region(msgspec.Struct, eq=False):
    """A range of a store. Reads return copies, so no record keeps a file or a buffer alive."""

    store: Store
    _start: int
    size: int
    space: str | None = None
    """The id of the object whose decoded bytes these are; None for the file itself."""
    offset: int = 0
    """Where the region starts in that space."""
    _head: bytes | None = None

    @classmethod
    def of(cls, data: bytes, space: str | None = None) -> "Region":
        return cls(MemoryStore(data), 0, len(data), space)

    def __reduce__(self) -> tuple[Any, ...]:
        store, start = self.store.share(self._start, self.size)
        return Region, (store, start, self.size, self.space, self.offset)

    @property
    def head(self) -> bytes:
        """The first bytes, for recognising a format."""
        if self._head is None:
            self._head = self.peek(0, HEAD_SIZE)
        return self._head

    def holds(self, offset: int, size: int) -> bool:
        return offset >= 0 and size >= 0 and offset + size <= self.size

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedError(
                f"{what} is truncated or misplaced: it needs {size:,} bytes at offset {offset:,},"
                f" and there are {self.size:,} in all"
            )

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer, or none, at the end."""
        if size > self.size - offset:
            size = self.size - offset
        return self.store.read(self._start + offset, size) if size > 0 and offset >= 0 else b""

    def is_near(self, offset: int) -> bool:
        """False where reading would mean decompressing far ahead."""
        return self.store.is_near(self._start + offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            self.require(offset, size, what)
        data = self.store.read(self._start + offset, size)
        if len(data) != size:
            raise MalformedError(f"{what} is truncated: the data ends before its declared size")
        return data

    def read_all(self) -> bytes:
        return self.read(0, self.size, "the data")

    def chunks(self, size: int) -> Iterator[bytes]:
        for offset in range(0, self.size, size):
            yield self.read(offset, min(size, self.size - offset), "the data")

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def table(self, layout: Struct, offset: int, count: int, what: str) -> Iterator[Any]:
        """Check `count` records once, and unpack them in bulk."""
        return layout.iter_unpack(self.read(offset, count * layout.size, what))

    def cstring(self, offset: int, longest: int, what: str) -> bytes:
        text, terminator, _ = self.peek(offset, longest + 1).partition(b"\0")
        if not terminator:
            raise MalformedError(f"{what} does not end within {longest:,} bytes")
        return text

    def skip_zeros(self, offset: int) -> int:
        """The offset of the next byte that is not NUL, or the size if there is none."""
        step = _FIRST_STEP
        while chunk := self.peek(offset, step):
            if not is_blank(chunk):
                return offset + len(chunk) - len(chunk.lstrip(b"\0"))
            offset, step = offset + len(chunk), min(step * 4, _ZERO_RUN * 16)
        return self.size

    def trailing_zeros_start(self) -> int:
        """The offset from which there are only NULs; the size if the last byte is none."""
        end, step = self.size, _ZERO_RUN
        while end:
            start = max(0, end - step)
            chunk = self.peek(start, end - start)
            if not is_blank(chunk):
                return start + len(chunk.rstrip(b"\0"))
            end, step = start, min(step * 2, 1 << 20)
        return 0

    def find(self, needle: bytes, offset: int) -> int:
        """The next occurrence at or after `offset`, or -1."""
        step = _ZERO_RUN
        # A stream that is decoded on demand may end before the region's size.
        while chunk := self.peek(offset, step + len(needle) - 1):
            found: int = find(chunk, needle)
            if found >= 0:
                return offset + found
            offset += step
            # Growing from a small step keeps a run of near hits linear.
            step = min(step * 2, _LARGEST_SEARCH)
        return -1

    def sub(self, offset: int, size: int, what: str) -> "Region":
        if offset < 0 or size < 0 or offset + size > self.size:
            self.require(offset, size, what)
        return Region(self.store, self._start + offset, size, self.space, self.offset + offset)

    def rest(self, offset: int) -> "Region":
        return self.sub(offset, self.size - offset, "the data")

    def as_space(self, space: str | None) -> "Region":
        """The same bytes, as the decoded bytes of the object `space`."""
        return Region(self.store, self._start, self.size, space)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.store, MemoryStore)

    def in_memory(self) -> "Region":
        """The same region, for a parser that makes many small reads."""
        if self.is_in_memory:
            return self
        return Region(MemoryStore(self.read_all()), 0, self.size, self.space, self.offset)

    def location(
        self,
        offset: int,
        size: int,
        section_index: int | None = None,
        section_name: str | None = None,
    ) -> Location:
        if offset < 0 or size < 0 or offset + size > self.size:
            self.require(offset, size, "a declared range")
        return Location(self.space, self.offset + offset, size, section_index, section_name)


def text_of(raw: bytes) -> str:
    """A name from the input as text that JSON can carry, whatever its bytes."""
    return raw.decode("utf-8", "backslashreplace")


def is_blank(data: bytes) -> bool:
    """Whether it is all NULs."""
    return data.endswith(b"\0") and data == bytes(len(data))


def is_padding(content_end: int, size: int, slack: int, widest: int) -> bool:
    """Whether the zeros after the content are at most `slack`, or only fill up to an alignment."""
    return size - content_end <= max(slack, min(size & -size, widest))


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment
