"""What deflate makes of each part of a file, estimated from samples."""

from collections.abc import Iterator
from itertools import accumulate, starmap
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.model.limits import MIB

THOROUGH = 24 * MIB
"""The bytes to sample in a file with GPU code."""
ROUGH = MIB // 4
"""The same for a file of which only the total matters."""
BY_SECTION = 2 * MIB
"""The same for a host without GPU code, whose sections are told apart."""

_LEVEL = 6  # what wheel builders use
_WINDOW = 32 << 10
_SMALLEST_SAMPLE, _LARGEST_SAMPLE = 512, 16 << 10
_GOLDEN_RATIO = 0.6180339887498949
_SAMPLES_PER_THREAD = 64
_Sample = tuple[int, int]
"""An offset and a size."""


class Packing(NamedTuple):
    """A file cut into stretches of `stride` bytes, within each of which the cost is even."""

    size: int
    stride: int
    sums: list[int]
    """The relative cost of the file up to the start of each stretch, and up to its end."""
    total: int

    @classmethod
    def even(cls, size: int, total: int) -> "Packing":
        return cls(size, size, [0, size], total)

    def up_to(self, offset: int) -> int:
        """Costs are differences of this, so those of a file's parts add up to `total`."""
        if offset >= self.size:
            return self.total
        index, into = divmod(offset, self.stride)
        length = min(self.stride, self.size - index * self.stride)
        before, after = self.sums[index], self.sums[index + 1]
        return self.total * (before * length + (after - before) * into) // (self.sums[-1] * length)


def estimate_packing(region: Region, budget: int, total: int | None, threads: int = 1) -> Packing:
    """`total` is the deflated size of the whole, where an archive tells it."""
    size = region.size
    if not size:
        return Packing.even(0, 0)
    if total is None and size <= budget // 8:
        total = _deflated_size(region.read_all(), b"")
    if total is not None and budget == ROUGH:
        return Packing.even(size, total)
    sample = min(_LARGEST_SAMPLE, max(_SMALLEST_SAMPLE, size // 256))
    stride = max(sample, size * sample // budget)
    starts = range(0, size, stride)
    lengths = [min(stride, size - start) for start in starts]
    # An irregular position keeps the samples from falling in step with repeated images.
    samples = [
        (start + int((length - taken) * (number * _GOLDEN_RATIO % 1)), taken)
        for number, (start, length) in enumerate(zip(starts, lengths, strict=True))
        for taken in [min(sample, length)]
    ]
    deflated = _deflated_sizes(region, samples, threads if size > THOROUGH else 1)
    costs = [
        cost * length // taken
        for cost, length, (_, taken) in zip(deflated, lengths, samples, strict=True)
    ]
    sums = list(accumulate(costs, initial=0))
    return Packing(size, stride, sums, sums[-1] if total is None else total)


def _deflated_sizes(region: Region, samples: list[_Sample], threads: int) -> list[int]:
    """The workers get a large file's code only after this, so their cores would stand idle."""
    if threads == 1:
        return list(starmap(_deflated_size, _read(region, samples)))
    from concurrent.futures import ThreadPoolExecutor

    sizes, step = list[int](), threads * _SAMPLES_PER_THREAD
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(samples), step):
            # A region is read by one thread only.
            held = list(_read(region, samples[first : first + step]))
            sizes += pool.map(_deflated_size, *zip(*held, strict=True))
    return sizes


def _read(region: Region, samples: list[_Sample]) -> Iterator[tuple[bytes, bytes]]:
    for offset, taken in samples:
        yield (
            region.peek(offset, taken),
            region.peek(max(0, offset - _WINDOW), min(offset, _WINDOW)),
        )


def _deflated_size(data: bytes, window: bytes) -> int:
    """`window` is what comes before, to which deflate may refer."""
    from zlib_ng import zlib_ng

    deflater = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS, zdict=window)
    return len(deflater.compress(data)) + len(deflater.flush())
