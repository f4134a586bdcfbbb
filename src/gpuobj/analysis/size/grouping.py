"""Sums the parts into rows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import cast, get_args

from gpuobj.analysis.size.answer import Dimension, Measure, SizeRow
from gpuobj.analysis.size.tally import LEFTOVERS, UNREADABLE, Share, total_of
from gpuobj.formats.symbols import NO_LINE
from gpuobj.gpus.targets import split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.names import family
from gpuobj.model.options import Words

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
BY_KERNEL = frozenset({"family", "kernel"})
BY_SOURCE = frozenset({"line", "function"})
INSIDE_CODE = BY_KERNEL | BY_SOURCE | {"category", "symbol"}
"""The dimensions that look into code objects."""
SHARED = "[shared]"
NO_PACKAGE = "[no package]"
FOLDED = "[rest]"

Demangled = Mapping[str, str | None]
RowKey = tuple[str | None, ...]


def dimensions_of(by: Words) -> list[Dimension]:
    wanted = list(dict.fromkeys(word.lower() for word in split_list(by))) or ["target"]
    if unknown := [word for word in wanted if word not in DIMENSIONS]:
        raise RequestError(f"cannot group by {unknown[0]!r}; use {', '.join(DIMENSIONS)}")
    return cast(list[Dimension], wanted)


def target_label(part: Share) -> str | None:
    return LEFTOVERS.get(part.place.kind, part.place.target)


def kernel_label(part: Share) -> str:
    if part.kernel is not None:
        return part.kernel
    return LEFTOVERS.get(UNREADABLE if part.category == UNREADABLE else part.place.kind, SHARED)


def symbol_label(part: Share) -> str:
    if part.symbol:
        return part.symbol.name
    label = kernel_label(part)
    return f"[shared {part.category}]" if label == SHARED and part.kernel is None else label


def _without_source(part: Share) -> str:
    if part.category == "code":
        return NO_LINE
    return LEFTOVERS.get(
        UNREADABLE if part.category == UNREADABLE else part.place.kind, "[not code]"
    )


def key_function(by: Sequence[Dimension], demangled: Demangled) -> Callable[[Share], RowKey]:
    family_of = cache(lambda name: family(demangled.get(name) or name))
    values: dict[Dimension, Callable[[Share], str | None]] = {
        "package": lambda part: part.place.package or NO_PACKAGE,
        "file": lambda part: part.place.path,
        "section": lambda part: part.place.section,
        "target": target_label,
        "kind": lambda part: part.place.kind,
        "category": lambda part: part.category,
        "family": lambda part: family_of(part.kernel) if part.kernel else kernel_label(part),
        "kernel": kernel_label,
        "symbol": symbol_label,
        "line": lambda part: (part.symbol and part.symbol.line) or _without_source(part),
        "function": lambda part: (part.symbol and part.symbol.function) or _without_source(part),
    }
    chosen = [values[dimension] for dimension in by]
    return lambda part: tuple([value(part) for value in chosen])


def named_dimension(by: Sequence[Dimension]) -> Dimension | None:
    """The one that a row's `demangled_name` is for."""
    named: tuple[Dimension, ...] = ("kernel", "symbol", "function")
    return next((each for each in named if each in by), None)


def rows_of(
    parts: Sequence[Share],
    by: Sequence[Dimension],
    measure: Measure,
    limit: int | None,
    demangled: Demangled,
) -> list[SizeRow]:
    groups: dict[RowKey, list[Share]] = defaultdict(list)
    for key, part in zip(map(key_function(by, demangled), parts), parts, strict=True):
        groups[key].append(part)
    rows = [_row(key, members, by) for key, members in groups.items()]
    rows.sort(key=attrgetter(f"{measure}_bytes"), reverse=True)
    if limit is not None and len(rows) > limit:
        rest = [part for row in rows[limit:] for part in groups[tuple(row.key)]]
        folded = _row((FOLDED,) * len(by), rest, by)
        folded.folded_rows = len(rows) - limit
        rows[limit:] = [folded]
    if named := named_dimension(by):
        position = by.index(named)
        for row in rows:
            row.demangled_name = demangled.get(row.key[position] or "")
    return rows


def _row(key: RowKey, parts: Sequence[Share], by: Sequence[Dimension]) -> SizeRow:
    total = total_of(part.amount for part in parts)
    estimated = total.estimated or (total.compressed and not INSIDE_CODE.isdisjoint(by))
    row = SizeRow(list(key), total.stored, total.decoded, total.packed, estimated)
    if not BY_KERNEL.isdisjoint(by):
        row.instances = len({part.kernel for part in parts} - {None})
    return row
