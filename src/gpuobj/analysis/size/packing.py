"""What deflate makes of each part of a file, estimated from samples."""

from itertools import accumulate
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


def estimate_packing(region: Region, budget: int, total: int | None) -> Packing:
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
    costs = []
    for number, start in enumerate(range(0, size, stride)):
        length = min(stride, size - start)
        taken = min(sample, length)
        # An irregular position keeps the samples from falling in step with repeated images.
        offset = start + int((length - taken) * (number * _GOLDEN_RATIO % 1))
        window = region.peek(max(0, offset - _WINDOW), min(offset, _WINDOW))
        costs.append(_deflated_size(region.peek(offset, taken), window) * length // taken)
    sums = list(accumulate(costs, initial=0))
    return Packing(size, stride, sums, sums[-1] if total is None else total)


def _deflated_size(data: bytes, window: bytes) -> int:
    """`window` is what comes before, to which deflate may refer."""
    from zlib_ng import zlib_ng

    deflater = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS, zdict=window)
    return len(deflater.compress(data)) + len(deflater.flush())
