"""What each line of the source costs one kernel."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from gpuobj.analysis.listing.answer import KernelAnswer, KernelDetail, SourceLine
from gpuobj.binary.region import Region
from gpuobj.engine.request import Visit
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits
from gpuobj.system.demangle import Demangler


def has_lines(visit: Visit) -> bool:
    row = visit.object
    is_compiled = row and visit.kernels and visit.decoded and KINDS[row.kind].is_machine_code
    return bool(row and is_compiled and row.producer and row.producer.debug in ("lines", "full"))


def code_with_lines(visit: Visit) -> bytes | None:
    return visit.decoded.read_all() if visit.decoded and has_lines(visit) else None


def add_lines(answer: KernelAnswer, payloads: Sequence[bytes | None], limits: Limits) -> None:
    known: dict[tuple[str | None, str], list[SourceLine] | None] = {}
    for row, data in zip(answer.rows, payloads, strict=True):
        try:
            if data and (row.path, row.id) not in known:
                known[row.path, row.id] = _lines_of(row, Region.of(data), limits) or None
        except CONTENT_ERRORS as error:
            note = limitation("not-recorded", f"its lines cannot be read: {error.message}")
            row.limitations = [*row.limitations, note]
        row.lines = known.get((row.path, row.id))


def _lines_of(kernel: KernelDetail, code: Region, limits: Limits) -> list[SourceLine]:
    from gpuobj.formats.source_lines import source_ranges, spill_places

    ranges = [x for x in source_ranges(kernel.kind, code, limits) if x.kernel == kernel.name]
    sizes, spills = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for each in ranges:
        sizes[each.line, each.function] += each.end - each.start
    for place in spill_places(kernel.kind, code, kernel, limits):
        if at := bisect_right(ranges, place, key=lambda each: each.start):
            spills[ranges[at - 1].line, ranges[at - 1].function] += 1
    keys = sorted(sizes, key=lambda key: (-spills[key], -sizes[key]))
    names = Demangler().demangle(function for _, function in keys)
    return [
        SourceLine(key[0], name or key[1], sizes[key], spills[key])
        for key, name in zip(keys, names, strict=True)
    ]
