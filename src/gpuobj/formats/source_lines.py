"""The line and the function of the source that each byte of machine code came from."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pkgutil import resolve_name
from typing import NamedTuple

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.dwarf.entries import inlined_calls
from gpuobj.formats.dwarf.lines import line_ranges
from gpuobj.formats.dwarf.sections import Dwarf, may_have_dwarf, unloaded_sections
from gpuobj.formats.symbols import NO_LINE, read_symbols, source_name
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits, RecordBudget


class SourceRange(NamedTuple):
    start: int
    end: int
    line: str
    """`file:line`, or `NO_LINE`."""
    function: str
    """The raw name of the innermost function, be it inlined."""
    kernel: str | None
    """The one whose code it is part of."""
    is_inlined: bool
    symbol: str
    """The kernel or device function that it was compiled into."""


def source_ranges(kind: str, region: Region, limits: Limits) -> list[SourceRange]:
    """In order, as offsets in the code object. Empty without line information."""
    if not KINDS[kind].spill_places:
        return []
    region = Region.of(region.read_all())
    elf, budget = ElfFile(region, limits), RecordBudget(limits, "lines of source")
    dwarf = Dwarf(elf, unloaded_sections(elf) if may_have_dwarf(elf) else {}, budget)
    if not (lines := sorted(line_ranges(dwarf), key=lambda each: each.start)):
        return []
    code = [
        (range(at.offset, at.offset + at.size), each)
        for each in read_symbols(kind, region, limits)
        if each.is_code and (at := each.location)
    ]
    code.sort(key=lambda each: -len(each[0]))
    calls = [(range(start, end), name) for start, end, _, _, name in lines if name]
    layers = (
        [(range(x.start, x.end), f"{x.file}:{x.line}") for x in lines if x.line],
        [(span, source_name(each.name)) for span, each in code],
        [(span, each.name) for span, each in code if each.kind == "kernel"],
        calls or list(inlined_calls(dwarf)),
    )
    edges = sorted({at for layer in layers for span, _ in layer for at in (span.start, span.stop)})
    painted = [_painted(edges, layer, budget) for layer in layers]
    return [
        SourceRange(
            span[0], span[1], line or NO_LINE, inlined or function, kernel, bool(inlined), function
        )
        for span, line, function, kernel, inlined in zip(pairwise(edges), *painted, strict=False)
        if function
    ]


def _painted(
    edges: list[int], layer: Iterable[tuple[range, str]], budget: RecordBudget
) -> list[str | None]:
    """For the stretch after each edge, the last name that covers it."""
    names: list[str | None] = [None] * len(edges)
    for span, name in layer:
        first, last = (bisect_right(edges, at) - 1 for at in (span.start, span.stop))
        if first < last:
            budget.spend((last - first) >> 10)
            names[first:last] = [name] * (last - first)
    return names


def spill_places(kind: str, region: Region, kernel: Kernel, limits: Limits) -> Iterator[int]:
    """The offsets of a kernel's spill instructions in its code object."""
    if kernel.spills and kernel.code_location and (reader := KINDS[kind].spill_places):
        read: Callable[[Region, Kernel, Limits], Iterable[int]] = resolve_name(reader)
        yield from (kernel.code_location.offset + at for at in read(region, kernel, limits))


def first_lines(ranges: Iterable[SourceRange]) -> dict[str, str]:
    """Where each kernel starts in the source."""
    own = (x for x in ranges if x.kernel and x.line != NO_LINE and not x.is_inlined)
    return {each.kernel or "": each.line for each in reversed(list(own))}
