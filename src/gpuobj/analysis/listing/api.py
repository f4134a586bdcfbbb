"""The functions that list targets, objects and kernels."""

from typing import Unpack

from gpuobj.analysis.index.opening import open_inventory
from gpuobj.analysis.listing.answer import KernelAnswer
from gpuobj.analysis.listing.finding import Search
from gpuobj.analysis.listing.kernel_query import KernelQuery, on_gpus
from gpuobj.analysis.listing.symbol_query import SymbolQuery
from gpuobj.analysis.rows.kernels import (
    KernelRow,
)
from gpuobj.analysis.rows.objects import ObjectRow, TreeFilter, object_request, object_row
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.analysis.rows.targets import TargetRow, target_rows_of
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.formats.needs import Needs
from gpuobj.inventory.answers import Listing, Words, listing_of, selection_of
from gpuobj.inventory.scope import Survey


def list_targets(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    count_kernels: bool = False,
    **options: Unpack[ReadOptions],
) -> Listing[TargetRow]:
    """One row for each file and target. Only `count_kernels` makes it decode code.

    An index may take the place of the inputs.
    """
    selection = selection_of(targets, kinds)
    survey = Survey("kernels" if count_kernels else "headers", selection)
    with open_inventory(inputs, survey, options) as (records, tracker):
        rows = [row for each in records if each.objects for row in target_rows_of(each, selection)]
    return listing_of(rows, tracker, selection)


def list_objects(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    builds: bool = True,
    **options: Unpack[ReadOptions],
) -> Listing[ObjectRow]:
    """List containers and code objects, parents first.

    `builds` reads each one's compiler options, source and debug level. Without it none is decoded.
    """
    selection = selection_of(targets, kinds)
    tree = TreeFilter[ObjectRow](selection)
    rows: list[ObjectRow] = []
    with Reading(object_request(selection, options) if builds else Request(), options) as reading:
        for node in reading.nodes(reading.find(inputs)):
            if node.object:
                rows += tree.release(object_row(node))
    return listing_of(rows, reading.tracker, selection)


def list_kernels(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    name: str | None = None,
    spills: bool = False,
    gpus: Words = (),
    block_size: int | None = None,
    dynamic_shared: int = 0,
    fields: Words = (),
    sort: str | None = None,
    reverse: bool = False,
    limit: int | None = None,
    include_relocatable: bool = False,
    uses: Words = (),
    **options: Unpack[ReadOptions],
) -> Listing[KernelRow]:
    """One row per kernel. `name` is searched for in raw and demangled names.

    Work that none of `fields` needs is left out. `sort` puts the largest numbers first.
    `uses`, `stub`, `instructions` and `code_sha256` stay None unless `fields` or `sort` names them.
    `uses` keeps the kernels with any of these features, and fills the field of that name.
    `spills` keeps the kernels that spill; a limitation counts those for which that is unknown.
    `gpus` keeps the code that these GPUs would load, and gives an `OccupancyRow` for each GPU.
    """
    keywords = dict(locals())
    del keywords["inputs"], keywords["options"]
    query = KernelQuery(**keywords)
    return query.listing([row for batch in query.run(inputs, options) for row in batch])


_DETAILS = Needs(
    digests=False,
    ptx_text=False,
    demangling=False,
    stubs=True,
    features=True,
    mix=True,
    code_digests=True,
)


def find_kernel(
    inputs: Inputs,
    name: str,
    *,
    targets: Words = (),
    kinds: Words = (),
    gpus: Words = (),
    block_size: int | None = None,
    dynamic_shared: int = 0,
    include_relocatable: bool = False,
    symbols: bool = False,
    **options: Unpack[ReadOptions],
) -> KernelAnswer:
    """Look a kernel up by its plain, demangled or mangled name, or by its id.

    `name` may also be a host address such as `0x4ccf`, or the name of a host stub. With `symbols`,
    a device function or variable is found too, and comes back in `symbols` rather than `rows`.
    `gpus` keeps the code that these GPUs would load, and gives an `OccupancyDetail` for each GPU.
    """
    request = Request[None]("kernels", selection_of(targets, kinds), _DETAILS)
    on = on_gpus(gpus, block_size, dynamic_shared)
    with Reading(request, options) as reading:
        search = Search(reading.find(inputs), request, options, include_relocatable, on)
        return search.find(name, list, symbols=symbols)[0]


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
