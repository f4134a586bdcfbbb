"""Everything about one kernel, in each code object that holds it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import asdict, astuple, replace

from gpuobj.analysis.listing.answer import Candidate, KernelAnswer, KernelDetail, OccupancyDetail
from gpuobj.analysis.listing.lookup import Lookup
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.engine.tasks import Source
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.answers import listing_of
from gpuobj.inventory.kernel_rows import kernel_batches
from gpuobj.model.errors import ChangedError
from gpuobj.model.kernel import Kernel, Parameter
from gpuobj.model.names import parameter_types, split_signature
from gpuobj.model.report import GpuObject

if TYPE_CHECKING:
    from gpuobj.gpus.catalogue import Gpu
    from gpuobj.inventory.rating import OnGpus


class Holder(NamedTuple):
    """A code object that holds the kernel."""

    path: str | None
    object: GpuObject
    gpus: "list[Gpu]"
    """Those that load it, if GPUs are named."""

    @property
    def place(self) -> tuple[str | None, str]:
        return self.path, self.object.id


def find_with(
    inputs: Inputs,
    name: str,
    request: Request,
    options: ReadOptions,
    *,
    include_relocatable: bool = False,
    on: "OnGpus | None" = None,
    narrow: Callable[[list[Holder]], list[Holder]] = list,
) -> tuple[KernelAnswer, list[Any]]:
    """Also returns, for each row, what the request's probe made of its code object.

    A first pass reads names only; the second reads in full just the objects that hold the kernel,
    or those of them that `narrow` keeps.
    """
    lookup = Lookup(name)
    needs, choose = replace(NOTHING_EXTRA, demangling=True), on.choose if on else None
    with Reading(Request("kernels", request.selection, needs, choose=choose), options) as reading:
        sources = reading.find(inputs)
        holders: dict[str, list[Holder]] = {}
        for holder, kernels in _code_objects(reading, sources, on, include_relocatable):
            lookup.observe(kernels)
            for kernel in kernels:
                holders.setdefault(kernel.name, []).append(holder)
        listing = listing_of(list[KernelDetail](), reading.tracker, request.selection)
        answer = KernelAnswer(*astuple(listing))
        answer.limitations += on.limitations() if on else []
        candidates, names = lookup.candidates, lookup.names
        if len(candidates) != 1:
            answer.outcome = "ambiguous" if candidates else "not-found"
            answer.candidates = candidates or lookup.suggestions
            return answer, []
        wanted = {holder.place: holder for each in sorted(names) for holder in holders[each]}
        chosen = narrow(list(wanted.values()))
        found = [
            (row, probed)
            for holder, kernels, probed in _read_again(sources, chosen, request, options)
            for kernel in kernels
            if kernel.name in names
            for row in _rows(holder, kernel, candidates[0], on)
        ]
    found.sort(key=lambda each: (natural_order(each[0].target), each[0].kind))
    answer.rows = [row for row, _ in found]
    return answer, [probed for _, probed in found]


def _code_objects(
    reading: Reading, sources: list[Source], on: "OnGpus | None", include_relocatable: bool
) -> Iterator[tuple[Holder, list[Kernel]]]:
    if on:
        for each in on.loaded(reading.nodes(sources)):
            yield Holder(each.path, each.object, each.gpus), each.kernels
    else:
        for batch in kernel_batches(reading, sources, include_relocatable=include_relocatable):
            yield Holder(batch.path, batch.object, []), batch.kernels


def _read_again(
    sources: list[Source], holders: list[Holder], request: Request, options: ReadOptions
) -> Iterator[tuple[Holder, list[Kernel], Any]]:
    missing = {holder.place: holder for holder in holders}
    paths = {path or "-" for path, _ in missing}
    inputs = [each for each in sources if _holds_any(each.shown or "-", paths)]
    selection = replace(request.selection, object_ids=frozenset(each for _, each in missing))
    with Reading(replace(request, selection=selection), options) as reading:
        for node in reading.nodes(inputs):
            place = node.holder.path, node.object.id if node.object else ""
            if node.kernels and place in missing:
                yield missing.pop(place), node.kernels, node.probed
    for path, _ in missing:
        raise ChangedError(f"{path or '-'}: the kernel was found, and then could not be read")


def _holds_any(shown: str, paths: set[str]) -> bool:
    return any(path == shown or path.startswith(f"{shown}!") for path in paths)


def _rows(
    holder: Holder, kernel: Kernel, match: Candidate, on: "OnGpus | None"
) -> Iterator[KernelDetail]:
    detail = KernelDetail(*astuple(kernel))
    detail.path, detail.kind = holder.path, holder.object.kind
    detail.relocatable = holder.object.relocatable
    detail.demangled_name = match.demangled_name
    detail.parameters = _with_types(kernel.parameters, match.demangled_name)
    if on is None:
        yield detail
        return
    for gpu in holder.gpus:
        rating = on.rating(kernel, gpu, relocatable=detail.relocatable)
        step = None if rating.occupancy is None else on.next_step(kernel, gpu)
        yield OccupancyDetail(**asdict(detail), **rating._asdict(), next_step=step)


def _with_types(parameters: list[Parameter], demangled: str | None) -> list[Parameter]:
    """Only where the counts agree: compilers may drop an empty struct, or split an argument."""
    listed = split_signature(demangled).parameters if demangled else None
    types = parameter_types(listed or "")
    if len(types) != sum(not each.hidden for each in parameters):
        return parameters
    remaining = iter(types)
    return [each if each.hidden else replace(each, type=next(remaining)) for each in parameters]
