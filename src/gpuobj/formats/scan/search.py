"""The signature scan: GPU code in the bytes that no declared container covers.

A signature only nominates a place. It counts once the structure there checks out.
"""

from collections.abc import Iterator

from gpuobj.binary.region import Region, Store
from gpuobj.binary.search import CHUNK, occurrences
from gpuobj.formats.base import Child, Context
from gpuobj.formats.scan.finds import Finder
from gpuobj.model.errors import CapacityError

_LEAST_READ_COST = 128


def scan(
    region: Region, context: Context, skipped: list[tuple[int, int]], *, salvaging: bool
) -> Iterator[Child]:
    """Yield what is found outside the `skipped` ranges, in file order."""
    finder, meter = Finder(context, region.size, salvaging=salvaging), _Meter(region)
    count = 0
    for start, end in _gaps(region.size, skipped):
        for hit in _scan_range(region, Region(meter, 0, end, region.space), start, finder):
            count += 1
            context.limits.check("entries", count, "finds of the signature scan")
            hit.found_by = "scan"
            yield hit
        meter.read(0, 0)


def _gaps(size: int, skipped: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    position = 0
    for start, end in [*sorted(skipped), (size, size)]:
        if min(start, size) > position:
            yield position, min(start, size)
        position = max(position, end)


def _scan_range(region: Region, metered: Region, position: int, finder: Finder) -> Iterator[Child]:
    overlap = max(map(len, finder.signatures)) - 1
    while position < metered.size:
        start = position
        chunk = region.peek(start, min(CHUNK + overlap, metered.size - start))
        for offset in occurrences(chunk, finder.signatures):
            if start + offset < position or offset >= CHUNK:
                continue
            candidate = start + offset
            # Containers tend to come in runs, and following one is cheaper than searching it.
            while hit := finder.at(metered, candidate):
                yield hit
                position = hit.end
                following = region.peek(position, 64)
                candidate = position + len(following) - len(following.lstrip(b"\0"))
        position = max(position, start + CHUNK)


class _Meter:
    """Bounds what checking may read, so that false signatures cannot make the scan quadratic."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._allowance = 8 * region.size + (32 << 20)

    def read(self, start: int, size: int) -> bytes:
        self._allowance -= max(size, _LEAST_READ_COST)
        if self._allowance < 0:
            raise CapacityError("the scan stopped, as the file is full of false signatures")
        return self._region.peek(start, size)

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        raise NotImplementedError("the scan's view of a file never leaves the scan")
