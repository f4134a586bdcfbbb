"""`size`: reads the inputs, and sums their bytes into rows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Unpack, get_args

from msgspec.structs import replace

from gpuobj.analysis.size.answer import Dimension, Measure, SizeAnswer, SizeBudget
from gpuobj.analysis.size.attribution import ByteAttribution
from gpuobj.analysis.size.contents import Detail
from gpuobj.analysis.size.duplicates import DuplicateFinder
from gpuobj.analysis.size.grouping import (
    BY_SOURCE,
    INSIDE_CODE,
    Demangled,
    dimensions_of,
    rows_of,
)
from gpuobj.analysis.size.probe import Measured, SizeProbe
from gpuobj.analysis.size.tally import Share, total_of
from gpuobj.engine.nodes import FileInfo, Node
from gpuobj.engine.parallel.schedule import usable_cores
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Selection
from gpuobj.engine.sources import Inputs, Source, as_list
from gpuobj.formats.symbols import NO_LINES
from gpuobj.gpus.build_lists import selectors_of
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import (
    FileStatus,
    file_counts,
    file_statuses,
    met_damage,
    raise_if_nothing_read,
    unmatched_selectors,
)
from gpuobj.model.amounts import Quantity, amount_of
from gpuobj.model.errors import NotFoundError, RequestError, encodable
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.limits import Limits
from gpuobj.model.options import Option, Words, option
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import require_writable

if TYPE_CHECKING:
    from gpuobj.analysis.size.drop import DropPlanner

_NAMES_BETWEEN_TICKS = 10_000
_MOST_THREADS = 4


def size(
    inputs: Inputs,
    *,
    by: Annotated[Words, Option("Group by these.", "WHAT", get_args(Dimension))] = "target",
    limit: Annotated[
        int | None, Option("Fold all but this many of the largest rows into one.", "N")
    ] = None,
    drop: Annotated[
        Words,
        Option(
            "Say what removing these targets, or all `ptx`, would save and which GPUs would pay.",
            "T",
        ),
    ] = (),
    duplicates: Annotated[
        bool, Option("List kernels and data that a file repeats, or that several libraries hold.")
    ] = False,
    html: Annotated[
        str | os.PathLike[str] | None,
        Option("Also write a page with a treemap, which works offline.", "FILE", writes=True),
    ] = None,
    budget: Annotated[
        Quantity | None,
        Option("Fail if the inputs together take more on disk, such as 100MB or 1GiB.", "SIZE"),
    ] = None,
    force: Annotated[
        bool, Option("Let the page replace a file that is not such a page.", writes=True)
    ] = False,
    **options: Unpack[ReadOptions],
) -> SizeAnswer:
    """Account for every byte of the inputs. With a `budget`, the answer is true if they fit."""
    dimensions, inputs = dimensions_of(by), as_list(inputs)
    dropped = Selection(tuple(selectors_of(map(encodable, split_list(drop)), to_drop=True)))
    most = None if budget is None else amount_of(budget, option("budget"))
    if limit is not None and limit < 0:
        raise RequestError("limit must be 0 or more")
    if html is not None:
        from gpuobj.analysis.size.page import is_page, write_page

        overwriting = Overwriting(inputs, force=force, is_own=is_page)
        require_writable(html, overwriting)
    by_symbol = "symbol" in dimensions
    by_source = not BY_SOURCE.isdisjoint(dimensions)
    named = (
        duplicates or html is not None or not (INSIDE_CODE - {"category"}).isdisjoint(dimensions)
    )
    detail = Detail(
        categories="category" in dimensions,
        kernels=named or bool(dropped.targets),
        functions=by_symbol,
        data=by_symbol or duplicates,
        lines=by_source,
    )
    limits = options.get("limits") or Limits()
    threads = min(options.get("jobs") or usable_cores(), _MOST_THREADS)
    probe = SizeProbe(
        limits, detail, sections="section" in dimensions, exports=duplicates, threads=threads
    )
    request = Request(selection=Selection(kinds=KERNEL_KINDS), probe=probe)
    request, planner = _planned(request, dropped, decode_all=named or detail.categories)
    finder = DuplicateFinder() if duplicates else None
    with Reading(request, options, all_packages="package" in dimensions) as reading:
        sources = reading.find(inputs)
        if most is not None and not sources:
            raise NotFoundError("the inputs hold no file, so nothing is held against the budget")
        attribution, parts = _read(reading.nodes(sources), planner, finder)
        raise_if_nothing_read(reading.tracker)
        if "package" in dimensions:
            _name_packages(parts, attribution.files)
        demangled = _demangled(parts if named else (), reading)
    total = total_of(part.amount for part in parts)
    measure, files = _measure(reading, sources), file_statuses(reading.tracker)
    answer = SizeAnswer(
        by=dimensions,
        file_bytes=attribution.file_bytes,
        decoded_bytes=total.decoded,
        packed_bytes=total.packed,
        rows=rows_of(parts, dimensions, measure, limit, demangled),
        drop=planner.result(parts) if planner else None,
        duplicates=finder.result(demangled, measure) if finder else None,
        files=files,
        counts=file_counts(reading.tracker),
        limitations=unmatched_selectors(reading.tracker, dropped.targets) + attribution.limitations,
        ordered_by=measure,
        budget=None if most is None else budget_of(most, sources, files),
    )
    if by_source and not any(part.symbol and part.symbol.line for part in parts):
        answer.limitations.append(NO_LINES)
    if reading.names_gap:
        answer.limitations.append(reading.names_gap)
    if answer.drop:
        from gpuobj.analysis.size.prune_commands import prune_commands

        answer.drop.prune_commands = prune_commands(inputs, dropped.targets, answer.files, parts)
    if html is not None:
        write_page(html, overwriting, inputs, answer, parts, demangled)
    return answer


def _measure(reading: Reading[object], sources: list[Source]) -> Measure:
    """What a wheel's owner pays for is the packed size."""
    inputs = (file.info for file in reading.tracker.files if not file.info.depth)
    zipped = sum(info.format == "zip" for info in inputs)
    return "packed" if zipped == len(sources) > 0 else "stored"


def budget_of(limit: int, sources: list[Source], files: list[FileStatus]) -> SizeBudget:
    """A file that is cut short fits into a budget that the whole one may not."""
    used = sum(each.size for each in sources)
    unknown = any(each.error for each in sources) or met_damage(files)
    return SizeBudget(limit, used, None if unknown and used <= limit else used <= limit)


def _planned(
    request: Request[Measured], dropped: Selection, *, decode_all: bool
) -> tuple[Request[Measured], DropPlanner | None]:
    """Decode only what the question needs."""
    if not dropped.targets:
        return replace(request, payloads=decode_all), None
    from gpuobj.analysis.size.drop import DropPlanner

    return replace(request, payloads=True), DropPlanner(dropped)


def _read(
    nodes: Iterable[Node[Measured]], planner: DropPlanner | None, finder: DuplicateFinder | None
) -> tuple[ByteAttribution, list[Share]]:
    attribution, parts = ByteAttribution(), list[Share]()
    for node in nodes:
        booked = [part for part in attribution.enter(node) if part.amount]
        parts += booked
        if planner and node.object and not node.file:
            planner.add_object(node)
        if finder and node.file:
            finder.end_file()
            finder.begin_file(node.probed.layout if node.probed else None)
        elif finder and node.object:
            finder.add_object(booked)
    if finder:
        finder.end_file()
    return attribution, parts + [part for part in attribution.close() if part.amount]


def _name_packages(parts: list[Share], files: dict[str | None, FileInfo]) -> None:
    for part in parts:
        if package := files[part.place.path].package:
            part.place = part.place._replace(package=str(package))


def _demangled(parts: Sequence[Share], reading: Reading[object]) -> Demangled:
    kernels = [part.kernel for part in parts if part.kernel]
    symbols = (part.symbol for part in parts if part.symbol)
    others = [name for each in symbols for name in (each.name, each.function) if name]
    names = list(dict.fromkeys(kernels + others))
    demangled: dict[str, str | None] = {}
    for start in range(0, len(names), _NAMES_BETWEEN_TICKS):
        reading.tick()
        batch = names[start : start + _NAMES_BETWEEN_TICKS]
        demangled.update(zip(batch, reading.demangled(batch, None), strict=True))
    return demangled
