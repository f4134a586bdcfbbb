"""Shares a host's bytes out among its sections."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator

from gpuobj.analysis.size.packing import Packing
from gpuobj.analysis.size.tally import NO_SECTION, Amount, Span
from gpuobj.formats.hosts.usage import SectionRange


class SectionMap:
    """The file cut into stretches that each have one name. The sections must not overlap."""

    def __init__(self, sections: Iterable[SectionRange], size: int) -> None:
        self._size = size
        self._starts = [0]
        self._names: list[str | None] = [NO_SECTION]
        for section in sorted(sections, key=lambda section: section.start):
            if section.start < section.end:
                self._starts += section.start, section.end
                self._names += section.name, NO_SECTION

    def name_at(self, offset: int) -> str | None:
        return self._names[bisect_right(self._starts, offset) - 1]

    def split(
        self, rest: Amount, taken: Iterable[Span], packing: Packing
    ) -> Iterator[tuple[str | None, Amount]]:
        """Divide `rest`, which stands for all of the file but the spans that are `taken`."""
        sizes, costs, done = Counter[str | None](), Counter[str | None](), 0
        for start, end in (*sorted(taken), (self._size, self._size)):
            while done < start:
                following = bisect_right(self._starts, done)
                stop = min([start, *self._starts[following : following + 1]])
                sizes[self._names[following - 1]] += stop - done
                costs[self._names[following - 1]] += packing.up_to(stop) - packing.up_to(done)
                done = stop
            done = max(done, end)
        if not sizes:
            return iter([(NO_SECTION, rest)])
        return zip(sizes, rest.split(list(sizes.values()), list(costs.values())), strict=True)
