"""One listing of symbols, which a caller may print as it goes."""

from collections.abc import Generator, Iterator

from gpuobj.analysis.listing.kernel_fields import checked_fields, sorted_by
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.analysis.rows.symbols import SYMBOL_KINDS, SymbolRow, SymbolSearch
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import Listing, listing_of, selection_of
from gpuobj.model.errors import RequestError
from gpuobj.model.limits import Limits
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Words

_SORTABLE = [each for each in SymbolRow.__struct_fields__ if each != "location"]
_TITLES = {"path": "FILE", "host_address": "HOST"}


class SymbolQuery:
    """`run` yields the rows; `listing` then says how the reading went."""

    def __init__(
        self,
        targets: Words,
        kinds: Words,
        name: str | None,
        gpus: Words,
        sort: str | None,
        *,
        include_relocatable: bool,
    ) -> None:
        words = [each.lower() for each in split_list(kinds)]
        self._kinds = [each for each in words if each in SYMBOL_KINDS] or SYMBOL_KINDS
        try:
            self._selection = selection_of(targets, (w for w in words if w not in SYMBOL_KINDS))
        except RequestError as error:
            raise RequestError(f"{error.message}, or {', '.join(SYMBOL_KINDS)}") from error
        self._pattern = name_pattern(name)
        self._gpus = on_gpus(gpus, None, 0)
        self._sort = checked_fields(sort or (), _SORTABLE, _TITLES)
        self.name_unmatched = name is not None
        self._include_relocatable = include_relocatable

    def run(self, inputs: Inputs, options: ReadOptions) -> Generator[list[SymbolRow], None, None]:
        if not self._sort:
            yield from self._batches(inputs, options)
            return
        rows = [row for batch in self._batches(inputs, options) for row in batch]
        for field in reversed(self._sort):
            rows = sorted_by(rows, field, reverse=False)
        yield rows

    def _batches(self, inputs: Inputs, options: ReadOptions) -> Iterator[list[SymbolRow]]:
        limits, pattern = options.get("limits") or Limits(), self._pattern
        self._search = SymbolSearch(
            self._selection,
            limits,
            self._kinds,
            include_relocatable=self._include_relocatable,
            loader=self._gpus,
        )
        with Reading(self._search.request, options) as reading:
            self._tracker = reading.tracker
            for rows in self._search.batches(reading.nodes(reading.find(inputs))):
                if pattern:
                    rows = [r for r in rows if pattern.matches(r.name, r.demangled_name)]
                if rows:
                    self.name_unmatched = False
                yield rows

    def listing(self, rows: list[SymbolRow]) -> Listing[SymbolRow]:
        answer = listing_of(rows, self._tracker, self._selection)
        self._search.add_remarks(answer.files)
        if self._gpus:
            self._gpus.explain(answer)
        return answer
