"""Everything about one kernel, in each code object that holds it."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Generic, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from gpuobj.analysis.listing.answer import Candidate, KernelAnswer, KernelDetail, OccupancyDetail
from gpuobj.analysis.listing.host_names import (
    Registered,
    holding,
    is_address,
    registered_kernels,
    stub_spellings,
)
from gpuobj.analysis.listing.lookup import Lookup, raw_name_part
from gpuobj.analysis.rows.kernels import kernel_batches
from gpuobj.analysis.rows.symbols import SYMBOL_KINDS, SymbolRow, SymbolSearch
from gpuobj.engine.nodes import Node, Probed
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Source
from gpuobj.formats.symbols import source_name
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.answers import FileStatus, file_statuses, listing_of
from gpuobj.model.errors import ChangedError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitations, codes_of, problems_in
from gpuobj.model.limits import Limits
from gpuobj.model.names import with_types
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject
from gpuobj.system.demangle import is_mangled

if TYPE_CHECKING:
    from gpuobj.analysis.listing.rating import OnGpus
    from gpuobj.gpus.catalogue import Gpu

Place = tuple[str | None, str]
"""A file's path, and the id of an object in it."""


class Holder(NamedTuple):
    """A code object that holds the kernel."""

    path: NestedPath
    object: GpuObject
    gpus: "list[Gpu]"
    """Those that load it, if GPUs are named."""

    @property
    def place(self) -> Place:
        return self.path.shown, self.object.id


class _Names(NamedTuple):
    """What one pass over the kernels' names found."""

    answer: KernelAnswer
    lookup: Lookup
    holders: dict[str, list[Holder]]
    is_filtered: bool
    """Only the code objects that could hold a match were asked for their kernels."""


class _Symbols(Struct):
    """The functions and variables that a name could mean, and the rows if it is one."""

    candidates: list[Candidate] = []
    rows: list[SymbolRow] = []
    files: list[FileStatus] = []


class Search(NamedTuple, Generic[Probed]):
    """A first pass reads names only; a second reads in full just the objects with the kernel."""

    sources: list[Source]
    request: Request[Probed]
    options: ReadOptions
    include_relocatable: bool
    on: "OnGpus | None"

    def find(
        self, name: str, narrow: Callable[[list[Holder]], list[Holder]], *, symbols: bool
    ) -> tuple[KernelAnswer, list[Probed | None]]:
        """`narrow` picks among the code objects that hold the kernel."""
        answer, lookup, holders, is_filtered = self._kernel_names(name)
        candidates, names = lookup.candidates, lookup.names
        if not candidates:
            others = self._other_symbols(name) if symbols and not is_address(name) else _Symbols()
            candidates = others.candidates
            if is_filtered and not candidates:
                answer, lookup, *_ = self._read_names([name], filtered=False)
            for file in others.files:
                _add_problems(answer, file.path, file.problems)
            if others.rows:
                answer.symbols = others.rows
                return answer, []
        if len(candidates) != 1:
            answer.outcome = "ambiguous" if candidates else "not-found"
            answer.candidates = candidates or lookup.suggestions
            return answer, []
        wanted = {holder.place: holder for each in sorted(names) for holder in holders[each]}
        needs = replace(self.request.needs, kernel_names=frozenset(names))
        request = replace(self.request, needs=needs)
        places = [holder.place for holder in narrow(list(wanted.values()))]
        if self.on:
            self.on.find_launches_in(self.sources, self.options)
        found: list[tuple[KernelDetail, Probed | None]] = []
        for place, node in read_again(self.sources, places, request, self.options):
            if node.object:
                where, own = f"(object {node.object.id})", node.object.limitations
                placed = [each.reworded(f"{each.text} {where}") for each in own]
                _add_problems(answer, node.holder.path.shown, placed)
            found += [
                (row, node.probed)
                for kernel in node.kernels
                if kernel.name in names
                for row in _rows(wanted[place], node, kernel, candidates[0], self.on)
            ]
        if self.on:
            answer.limitations += self.on.launch_limitations()
        found.sort(key=lambda each: (natural_order(each[0].target), each[0].kind))
        answer.rows = [row for row, _ in found]
        return answer, [probed for _, probed in found]

    def _kernel_names(self, name: str) -> _Names:
        """A kernel's own name comes before what the host calls it."""
        first = None if is_address(name) else self._read_names([name, *stub_spellings(name)])
        if first and (first.lookup.candidates or not is_mangled(name)):
            return first
        registered = registered_kernels(self.sources, name, self.options)
        if first and not registered.kernels:
            return first
        names = sorted({each for _, each in registered.kernels})
        found = self._read_names(names or [name], among=registered)
        if first:
            found.answer.limitations = first.answer.limitations
        found.answer.limitations += registered.limitations
        return found._replace(is_filtered=False)

    def _read_names(
        self,
        spellings: list[str],
        *,
        filtered: bool = True,
        among: Registered | None = None,
    ) -> _Names:
        """The first spelling that matches wins. With `among`, just those kernels match."""
        on, selection = self.on, self.request.selection
        # Which code a GPU loads depends on which objects have kernels at all.
        can_filter = filtered and not on and len(spellings) == 1
        part = raw_name_part(spellings[0]) if can_filter else ""
        needs = replace(NOTHING_EXTRA, demangling=True, name_part=part)
        request = Request[None]("kernels", selection, needs)
        if on:
            request = on.narrowed(request)
        lookups = [Lookup(each) for each in spellings] if among is None else [Lookup(None)]
        holders: dict[str, list[Holder]] = {}
        with Reading(request, self.options) as reading:
            for holder, kernels in self._code_objects(reading):
                if among is not None:
                    place = holder.path, holder.object.id
                    kernels = [each for each in kernels if among.has(*place, each.name)]
                for lookup in lookups:
                    lookup.observe(kernels)
                for kernel in kernels:
                    holders.setdefault(kernel.name, []).append(holder)
        answer = KernelAnswer(*astuple(listing_of([], reading.tracker, selection)))
        if on:
            on.explain(answer)
        lookup = next((each for each in lookups if each.names), lookups[0])
        if not lookup.names and reading.names_gap:
            answer.limitations.append(reading.names_gap)
        return _Names(answer, lookup, holders, bool(part))

    def _code_objects(self, reading: Reading[object]) -> Iterator[tuple[Holder, list[Kernel]]]:
        if self.on:
            for each in self.on.loaded(reading.nodes(self.sources)):
                yield Holder(each.path, each.object, each.gpus), each.kernels
            return
        batches = kernel_batches(
            reading, self.sources, include_relocatable=self.include_relocatable
        )
        for batch in batches:
            yield Holder(batch.path, batch.object, []), batch.kernels

    def _other_symbols(self, name: str) -> _Symbols:
        search = SymbolSearch(
            self.request.selection,
            self.options.get("limits") or Limits(),
            [kind for kind in SYMBOL_KINDS if kind != "kernel"],
            name_part=raw_name_part(name),
            include_relocatable=self.include_relocatable,
            loader=self.on,
        )
        with Reading(search.request, self.options) as reading:
            rows = [row for rows in search.batches(reading.nodes(self.sources)) for row in rows]
        lookup = Lookup(name)
        lookup.observe(
            _NamedSymbol(row.object_id, row.name, source_name(row.name), row.demangled_name)
            for row in rows
        )
        candidates, names = lookup.candidates, lookup.names
        rows = [row for row in rows if row.name in names] if len(candidates) == 1 else []
        rows.sort(key=lambda row: (natural_order(row.target), row.object_kind))
        files = file_statuses(reading.tracker)
        search.add_remarks(files)
        return _Symbols(candidates, rows, files)


def _add_problems(answer: KernelAnswer, path: str | None, limitations: Limitations) -> None:
    """Those that only a later pass met, as it reads more of a code object than the first."""
    for problem in problems_in(limitations):
        for file in answer.files:
            if file.path == path and problem.code not in codes_of(file.problems):
                file.limitations.append(problem)


class _NamedSymbol(NamedTuple):
    id: str
    name: str
    symbol: str
    demangled_name: str | None


def read_again(
    sources: list[Source], places: Iterable[Place], request: Request[Probed], options: ReadOptions
) -> Generator[tuple[Place, Node[Probed]], None, None]:
    """Just these code objects, which an earlier pass found."""
    missing = set(places)
    inputs = holding(sources, {path for path, _ in missing})
    selection = replace(request.selection, object_ids=frozenset(each for _, each in missing))
    with Reading(replace(request, selection=selection), options) as reading:
        for node in reading.nodes(inputs):
            place = node.holder.path.shown, node.object.id if node.object else ""
            if (node.kernels or node.probed) and place in missing:
                missing.remove(place)
                yield place, node
    for path, _ in missing:
        raise ChangedError(
            f"{NestedPath.parse(path)}: the code was found, and then could not be read"
        )


def _rows(
    holder: Holder, node: Node[object], kernel: Kernel, match: Candidate, on: "OnGpus | None"
) -> Iterator[KernelDetail]:
    detail = KernelDetail(
        **asdict(kernel),
        path=holder.path.shown,
        kind=holder.object.kind,
        relocatable=holder.object.relocatable,
        producer=node.object.producer if node.object else None,
    )
    detail.demangled_name = match.demangled_name
    detail.parameters = with_types(kernel.parameters, match.demangled_name)
    if kernel.spills:
        from gpuobj.gpus.kernel_occupancy import register_cap

        detail.register_cap = register_cap(kernel)
    if on is None:
        yield detail
        return
    for gpu in holder.gpus:
        rating = on.rating(kernel, gpu, relocatable=detail.relocatable, path=holder.path)
        step = None if rating.occupancy is None else on.next_step(kernel, gpu, holder.path)
        rated = rating._asdict()
        rated["launch_outcome"] = rated.pop("launch")
        yield OccupancyDetail(**asdict(detail), **rated, next_step=step)
