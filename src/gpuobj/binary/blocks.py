"""A file that is stored as blocks, each compressed by itself, and so can be read by range."""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from gpuobj.binary.codecs import Codec, Encoding, decode_whole
from gpuobj.binary.region import Region, Store
from gpuobj.model.errors import MalformedError

_BLOCKS_KEPT = 16


class Block(NamedTuple):
    size: int
    """As it is stored. A block of zeros has none."""
    is_compressed: bool


class Tail(NamedTuple):
    """A file's end, in a block that several files share."""

    offset: int
    block: Block
    start: int
    """In the decoded block."""


class Blocks(Struct, frozen=True):
    codec: Codec
    block_size: int
    decoded_size: int
    offset: int
    blocks: list[Block]
    """They follow each other from `offset` on."""
    tail: Tail | None

    @property
    def stored_size(self) -> int:
        return sum(each.size for each in self.blocks)

    def region(self, image: Region) -> Region:
        """Bytes that the image lacks are missed when they are read."""

        def part(offset: int, size: int) -> Region:
            return (
                image.sub(offset, size, "a block") if image.holds(offset, size) else Region.of(b"")
            )

        shared = part(self.tail.offset, self.tail.block.size) if self.tail else Region.of(b"")
        store = _BlockStore(self, part(self.offset, self.stored_size), shared)
        return Region(store, 0, self.decoded_size)


@lru_cache(maxsize=_BLOCKS_KEPT)
def decode_block(codec: Codec, stored: bytes, most: int) -> bytes:
    """Remembered, since parsers read a block many times, and small files share one."""
    if codec == "lz4":
        # Its reader is told the largest size, of which a short block is far from a 255th.
        most = min(most, 255 * len(stored))
    data = decode_whole(Encoding(codec), Region.of(stored), most)
    if len(data) > most:
        raise MalformedError(f"a {codec} block holds more than its {most:,} bytes")
    return data


class _BlockStore:
    def __init__(self, layout: Blocks, stored: Region, shared: Region) -> None:
        self._layout, self._stored, self._shared = layout, stored, shared
        self._offsets = [0, *accumulate(each.size for each in layout.blocks)]
        self._latest = -1, b""

    def __reduce__(self) -> tuple[object, ...]:
        return _BlockStore, (self._layout, self._stored, self._shared)

    def read(self, start: int, size: int) -> bytes:
        step, end = self._layout.block_size, min(start + size, self._layout.decoded_size)
        numbers = range(start // step, (end - 1) // step + 1) if end > start else ()
        return b"".join(self._block(n)[max(0, start - n * step) : end - n * step] for n in numbers)

    def _block(self, number: int) -> bytes:
        if self._latest[0] != number:
            layout = self._layout
            size = min(layout.block_size, layout.decoded_size - number * layout.block_size)
            if number < len(layout.blocks):
                block = layout.blocks[number]
                data = self._decoded(self._stored, self._offsets[number], block) or bytes(size)
            elif tail := layout.tail:
                data = self._decoded(self._shared, 0, tail.block)[tail.start : tail.start + size]
            else:
                data = b""
            if len(data) != size:
                raise MalformedError(f"a block gives {len(data):,} bytes in place of {size:,}")
            self._latest = number, data
        return self._latest[1]

    def _decoded(self, source: Region, offset: int, block: Block) -> bytes:
        data = source.read(offset, block.size, "a block")
        if not (data and block.is_compressed):
            return data
        return decode_block(self._layout.codec, data, self._layout.block_size)

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return self, start
