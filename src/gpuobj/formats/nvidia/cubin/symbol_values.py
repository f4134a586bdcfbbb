"""The values that a cubin's module-wide records give to symbols, such as their register counts.

There are several records for each kernel, so they are picked out by column, not one by one.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import compress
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


def values_of(runs: list[Run], *attributes: int) -> list["SymbolValues"]:
    data = b"".join([run.data for run in runs])
    words, stated = unpack(f"<{len(data) // 4}I", data), data[1::RECORD_SIZE]
    symbols, values = words[1::3], words[2::3]
    return [
        SymbolValues(runs, symbols, values, stated.translate(_is_attribute(attribute)))
        for attribute in attributes
    ]


class SymbolValues:
    """Those of one attribute, whose records `chosen` marks."""

    def __init__(
        self, runs: list[Run], symbols: Sequence[int], values: Sequence[int], chosen: bytes
    ) -> None:
        self._runs, self._chosen = runs, chosen
        self._symbols, values = list(compress(symbols, chosen)), list(compress(values, chosen))
        self.first = dict(zip(reversed(self._symbols), reversed(values), strict=True))
        self.agreed = self.first
        """Without the symbols whose records differ."""
        if len(self.first) < len(values):
            pairs = zip(self._symbols, values, strict=True)
            disputed = {symbol for symbol, value in pairs if value != self.first[symbol]}
            self.agreed = {key: self.first[key] for key in self.first.keys() - disputed}

    @cached_property
    def locations(self) -> dict[int, Location]:
        """Of each symbol's first record."""
        found, start = list[Location](), 0
        for run in self._runs:
            table, first = run.table, run.table.offset + run.offset
            offsets = range(first, first + len(run.data), RECORD_SIZE)
            found += [
                Location(
                    table.container_id, at, RECORD_SIZE, table.section_index, table.section_name
                )
                for at in compress(offsets, self._chosen[start : start + len(offsets)])
            ]
            start += len(offsets)
        return dict(zip(reversed(self._symbols), reversed(found), strict=True))
