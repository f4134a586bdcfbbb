"""The values that a cubin's module-wide records give to symbols, such as their register counts.

There are several records for each kernel, so they are picked out by column, not one by one.
"""

from functools import cache, cached_property
from itertools import chain, compress, repeat
from struct import unpack

from msgspec import Struct

from gpuobj.model.kernel import Location

RECORD_SIZE = 12
"""Three words: the head with the attribute in its second byte, the symbol, and the value."""


class Run(Struct, gc=False):
    """Records that stand back to back."""

    table: Location
    offset: int
    data: bytes


@cache
def _is_attribute(attribute: int) -> bytes:
    return bytes(value == attribute for value in range(256))


class SymbolValues:
    """Those of one attribute. Of several records for a symbol, the first counts."""

    def __init__(self, runs: list[Run], attribute: int) -> None:
        data = b"".join([run.data for run in runs])
        words = unpack(f"<{len(data) // 4}I", data)
        self._runs = runs
        self._chosen = data[1::RECORD_SIZE].translate(_is_attribute(attribute))
        self._symbols = list(compress(words[1::3], self._chosen))
        values = list(compress(words[2::3], self._chosen))
        first = dict(zip(reversed(self._symbols), reversed(values), strict=True))
        self.by_symbol: dict[int, int] = first
        repeats = zip(self._symbols, values, strict=True) if len(first) < len(values) else ()
        self.disputed = {symbol for symbol, value in repeats if value != first[symbol]}

    def locate(self, symbol: int) -> Location | None:
        place = self._places.get(symbol)
        return within(*place, RECORD_SIZE) if place else None

    @cached_property
    def _places(self) -> dict[int, tuple[Location, int]]:
        every = chain.from_iterable(
            zip(repeat(run.table), range(run.offset, run.offset + len(run.data), RECORD_SIZE))
            for run in self._runs
        )
        places = list(compress(every, self._chosen))
        return dict(zip(reversed(self._symbols), reversed(places), strict=True))


def within(section: Location, offset: int, size: int) -> Location:
    start = section.offset + offset
    return Location(section.container_id, start, size, section.section_index, section.section_name)
