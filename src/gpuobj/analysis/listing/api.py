"""The functions that list targets, objects and kernels."""

from __future__ import annotations

from typing import Annotated, Unpack

from gpuobj.analysis.index.opening import open_inventory
from gpuobj.analysis.listing.answer import KernelAnswer
from gpuobj.analysis.listing.costly_lines import add_lines, code_with_lines
from gpuobj.analysis.listing.finding import Search
from gpuobj.analysis.listing.host_names import add_host_stubs
from gpuobj.analysis.listing.kernel_query import KernelQuery, on_gpus
from gpuobj.analysis.listing.symbol_query import SymbolQuery
from gpuobj.analysis.rows.kernels import (
    CODE_FIELDS,
    GPU_FIELDS,
    KERNEL_FIELDS,
    KernelRow,
)
from gpuobj.analysis.rows.objects import ObjectRow, TreeFilter, object_request, object_row
from gpuobj.analysis.rows.symbols import SYMBOL_KINDS, SymbolRow
from gpuobj.analysis.rows.targets import TargetRow, target_rows_of
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.formats.needs import Needs
from gpuobj.inventory.answers import Listing, listing_of, selection_of
from gpuobj.inventory.keywords import (
    BlockSize,
    DynamicShared,
    KernelPattern,
    Kinds,
    LoadedBy,
    Relocatable,
    Targets,
)
from gpuobj.inventory.scope import RecordScope
from gpuobj.model.kernel import FEATURES
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.options import Option, Words

_Sort = Annotated[
    str | None, Option("Sort by a field or a column's title, the largest numbers first.", "FIELD")
]
_FIELDS_HELP = (
    f"`all`, or some of {', '.join(KERNEL_FIELDS)}; with a GPU also {', '.join(GPU_FIELDS)}."
    f" Only computed when named: {', '.join(CODE_FIELDS)}."
)


def list_targets(
    inputs: Inputs,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    count_kernels: Annotated[bool, Option("Decode the code to count kernels.")] = False,
    **options: Unpack[ReadOptions],
) -> Listing[TargetRow]:
    """One row for each file and target. An index may take the place of the inputs."""
    selection = selection_of(targets, kinds)
    scope = RecordScope("kernels" if count_kernels else "headers", selection)
    with open_inventory(inputs, scope, options) as (records, tracker):
        rows = [row for each in records if each.objects for row in target_rows_of(each, selection)]
    return listing_of(rows, tracker, selection)


def list_objects(
    inputs: Inputs,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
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
    targets: Targets = (),
    kinds: Kinds = (),
    name: KernelPattern = None,
    spills: Annotated[bool, Option("Only kernels that spill registers.")] = False,
    gpus: LoadedBy = (),
    block_size: BlockSize = None,
    dynamic_shared: DynamicShared = 0,
    fields: Annotated[Words, Option(_FIELDS_HELP, "A,B")] = (),
    sort: _Sort = None,
    reverse: Annotated[bool, Option("Reverse the order of sorting.")] = False,
    limit: Annotated[int | None, Option("At most this many rows.", "N")] = None,
    include_relocatable: Relocatable = False,
    uses: Annotated[
        Words, Option("Only kernels with any of these features.", "FEATURE", FEATURES)
    ] = (),
    **options: Unpack[ReadOptions],
) -> Listing[KernelRow]:
    """One row for each kernel in each code object; with `gpus`, an `OccupancyRow` for each GPU.

    Work that none of `fields` needs is left out.
    """
    query = KernelQuery(
        targets=targets,
        kinds=kinds,
        name=name,
        spills=spills,
        uses=uses,
        gpus=gpus,
        block_size=block_size,
        dynamic_shared=dynamic_shared,
        fields=fields,
        sort=sort,
        reverse=reverse,
        limit=limit,
        include_relocatable=include_relocatable,
    )
    return query.listing([row for batch in query.run(inputs, options) for row in batch])


_DETAILS = Needs(
    digests=False,
    ptx_text=False,
    demangling=False,
    stubs=True,
    features=True,
    mix=True,
    code_digests=True,
    dynamic_shared=True,
)


def find_kernel(
    inputs: Inputs,
    name: str,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    gpus: LoadedBy = (),
    block_size: BlockSize = None,
    dynamic_shared: DynamicShared = 0,
    include_relocatable: Relocatable = False,
    symbols: bool = True,
    **options: Unpack[ReadOptions],
) -> KernelAnswer:
    """Look a kernel up by its plain, demangled or mangled name, or by its id.

    `name` may also be the name of a host stub, or an address in one such as `0x4ccf`. A device
    function or variable comes back in `symbols` rather than `rows`; `symbols=False` finds none.
    With `gpus`, there is an `OccupancyDetail` for each GPU.
    """
    request = Request("kernels", selection_of(targets, kinds), _DETAILS, probe=code_with_lines)
    on = on_gpus(gpus, block_size, dynamic_shared)
    with Reading(request, options) as reading:
        search = Search(reading.find(inputs), request, options, include_relocatable, on)
        answer, payloads = search.find(name, list, symbols=symbols)
        add_lines(answer, payloads, reading.plan.limits)
        add_host_stubs(answer.rows, search.sources, options)
        return answer


def list_symbols(
    inputs: Inputs,
    *,
    targets: Targets = (),
    kinds: Annotated[
        Words,
        Option("Only these kinds of symbol or of code.", "KIND", (*SYMBOL_KINDS, *KERNEL_KINDS)),
    ] = (),
    name: Annotated[
        str | None,
        Option(
            "Only symbols whose raw or demangled name matches this regular expression.", "REGEX"
        ),
    ] = None,
    include_relocatable: Relocatable = False,
    gpus: LoadedBy = (),
    sort: _Sort = None,
    **options: Unpack[ReadOptions],
) -> Listing[SymbolRow]:
    """One row for each kernel, device function and variable in each code object."""
    query = SymbolQuery(targets, kinds, name, gpus, sort, include_relocatable=include_relocatable)
    return query.listing([row for rows in query.run(inputs, options) for row in rows])
