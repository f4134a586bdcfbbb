"""The start of a compressed stream, decoded only as far as it is read."""

import sys

from gpuobj.binary.codecs import LARGEST_CHUNK, Encoding, decode_chunks
from gpuobj.binary.region import MemoryStore, Region, Store
from gpuobj.model.errors import CapacityError

_NEAR = 1 << 16
_FARTHEST = 64 << 20


class _LazyStore:
    def __init__(self, encoding: Encoding, stored: Region, step: int) -> None:
        self._chunks = decode_chunks(encoding, stored, step)
        self.decoded = bytearray()

    def read(self, start: int, size: int) -> bytes:
        end = start + size
        while len(self.decoded) < end and (chunk := next(self._chunks, None)):
            if len(self.decoded) > _FARTHEST:
                raise CapacityError(f"the directory reaches past {_FARTHEST:,} decoded bytes")
            self.decoded += chunk
        return bytes(memoryview(self.decoded)[start:end])

    def is_near(self, end: int) -> bool:
        return end <= max(_NEAR, len(self.decoded))

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return MemoryStore(self.read(start, size)), 0


def decoded_so_far(region: Region) -> int:
    return len(region.store.decoded) if isinstance(region.store, _LazyStore) else 0


def decoded_lazily(
    encoding: Encoding | None,
    stored: Region,
    space: str | None = None,
    *,
    step: int = LARGEST_CHUNK,
) -> Region:
    """For recognising a format or listing a directory. An undeclared size reads as boundless."""
    if encoding is None or encoding.codec == "none":
        return stored.as_space(space)
    size = sys.maxsize if encoding.decoded_size is None else encoding.decoded_size
    return Region(_LazyStore(encoding, stored, step), 0, size, space)
