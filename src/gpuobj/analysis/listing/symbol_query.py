"""One listing of symbols, which a caller may print as it goes."""

from collections.abc import Generator

from gpuobj.analysis.rows.symbols import SYMBOL_KINDS, SymbolRow, SymbolSearch
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import Listing, listing_of, name_pattern, selection_of
from gpuobj.model.errors import RequestError
from gpuobj.model.limits import Limits
from gpuobj.model.names import name_matches
from gpuobj.model.options import Words


class SymbolQuery:
    """`run` yields the rows; `listing` then says how the reading went."""

    def __init__(
        self, targets: Words, kinds: Words, name: str | None, *, include_relocatable: bool
    ) -> None:
        words = [each.lower() for each in split_list(kinds)]
        self._kinds = [each for each in words if each in SYMBOL_KINDS] or SYMBOL_KINDS
        try:
            self._selection = selection_of(targets, (w for w in words if w not in SYMBOL_KINDS))
        except RequestError as error:
            raise RequestError(f"{error.message}, or {', '.join(SYMBOL_KINDS)}") from error
        self._pattern = name_pattern(name)
        self.name_unmatched = name is not None
        self._include_relocatable = include_relocatable

    def run(self, inputs: Inputs, options: ReadOptions) -> Generator[list[SymbolRow], None, None]:
        limits, pattern = options.get("limits") or Limits(), self._pattern
        self._search = SymbolSearch(
            self._selection, limits, self._kinds, include_relocatable=self._include_relocatable
        )
        with Reading(self._search.request, options) as reading:
            self._tracker = reading.tracker
            for rows in self._search.batches(reading.nodes(reading.find(inputs))):
                if pattern:
                    rows = [r for r in rows if name_matches(pattern, r.name, r.demangled_name)]
                if rows:
                    self.name_unmatched = False
                yield rows

    def listing(self, rows: list[SymbolRow]) -> Listing[SymbolRow]:
        answer = listing_of(rows, self._tracker, self._selection)
        self._search.add_remarks(answer.files)
        return answer
