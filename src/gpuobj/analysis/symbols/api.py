"""The function that lists symbols."""

from typing import Unpack

from gpuobj.analysis.symbols.query import SymbolQuery
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs
from gpuobj.inventory.answers import Listing, Words
from gpuobj.inventory.symbol_rows import SymbolRow


def list_symbols(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    name: str | None = None,
    include_relocatable: bool = False,
    **options: Unpack[ReadOptions],
) -> Listing[SymbolRow]:
    """One row for each kernel, device function and variable in each code object.

    `kinds` takes kinds of code, such as `cubin`, and of symbol, such as `constant`.
    `name` is searched for in raw and demangled names.
    """
    query = SymbolQuery(targets, kinds, name, include_relocatable=include_relocatable)
    return query.listing([row for rows in query.run(inputs, options) for row in rows])
