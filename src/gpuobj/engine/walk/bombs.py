"""Tries out a stream that swells unusually, so that a bomb is refused before it fills a disk."""

from collections.abc import Iterator
from contextlib import suppress

from gpuobj.binary.codecs import Encoding, decode_chunks
from gpuobj.binary.region import Region, Store, is_blank
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limits import FREE_EXPANSION, MIB, Limits

_FREELY_KEPT = 64 * MIB
_USUAL_EXPANSION = 16


def is_unusual(stored: int, decoded: int) -> bool:
    return decoded > max(_FREELY_KEPT, _USUAL_EXPANSION * stored)


def trial_sizes(encoding: Encoding, stored: Region, limits: Limits) -> Iterator[int]:
    """The decoded size so far, again and again. The bytes are not kept.

    Any stretch of the stream must keep to the limit on expansion, so that a bomb behind ordinary
    data is not decoded far. Zeros are exempt: real archives hold long runs, which decode quickly.
    """
    source = _Counted(stored)
    size, credit = 0, FREE_EXPANSION
    # What comes before a fault is still wanted.
    with suppress(MalformedError):
        for chunk in decode_chunks(encoding, Region(source, 0, stored.size)):
            credit = min(FREE_EXPANSION, credit + limits.expansion * source.take_count())
            credit -= 0 if is_blank(chunk) else len(chunk)
            if credit < 0:
                raise CapacityError(
                    f"a part of the {encoding.codec} stream swells as a decompression bomb does,"
                    f" which exceeds the limit expansion={limits.expansion}"
                )
            size += len(chunk)
            yield size


class _Counted:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._count = 0

    def take_count(self) -> int:
        """The bytes read since the last call."""
        count, self._count = self._count, 0
        return count

    def read(self, start: int, size: int) -> bytes:
        self._count += size
        return self._region.peek(start, size)

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        raise NotImplementedError("a trial never leaves its process")
