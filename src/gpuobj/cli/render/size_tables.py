"""The answer of `gpuobj size`, as tables or as flat records."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from types import SimpleNamespace

from msgspec.structs import asdict

from gpuobj.analysis.size.answer import Dimension, Drop, Duplicate, SizeAnswer, SizeBudget, SizeRow
from gpuobj.analysis.size.grouping import named_dimension
from gpuobj.cli.output import Output
from gpuobj.cli.render.name_labels import name_column
from gpuobj.cli.render.table import Column, drop_column, numeric
from gpuobj.cli.render.text import cut_end, cut_start, human_size, number, shown
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted

_SHORTENERS: dict[str, Callable[[str, int], str]] = {
    "package": cut_end,
    "file": cut_start,
    "line": cut_start,
    "section": cut_end,
    "target": cut_end,
}
_MOST_GPUS = 12
_SIZES = ("STORED", "DECODED", "PACKED")


def print_records(out: Output, answer: SizeAnswer) -> None:
    """A stream has one sort of record: the duplicates if they were asked for, else the rows."""
    if answer.duplicates is not None:
        out.rows(Duplicate.__struct_fields__, answer.duplicates)
    elif out.format == "jsonl":
        out.rows(SizeRow.__struct_fields__, answer.rows)
    else:
        flat = [
            SimpleNamespace(**dict(zip(answer.by, row.key, strict=True)), **asdict(row))
            for row in answer.rows
        ]
        out.rows([*answer.by, *SizeRow.__struct_fields__[1:]], flat)
    if answer.drop:
        for sentence in _drop_sentences(answer.drop):
            out.note(sentence)
    if answer.budget is not None:
        out.note(_budget_sentence(answer.budget))
    for line in _prune_lines(answer.drop):
        out.note(line)


def print_tables(out: Output, answer: SizeAnswer, limit: int | None) -> None:
    _print_rows(out, answer)
    if answer.drop:
        out.line()
        for sentence in _drop_sentences(answer.drop):
            _print_wrapped(out, sentence)
    if answer.duplicates is not None:
        out.line()
        _print_duplicates(out, answer.duplicates, limit)
    out.line()
    legend = "~ marks an estimate. PACKED is the cost in a deflated wheel."
    if answer.ordered_by == "packed":
        legend += " Rows and SHARE go by it."
    out.line(legend, "dim")
    if answer.budget is not None:
        out.line()
        out.line(_budget_sentence(answer.budget), None if answer.budget.passed else "red")
    if commands := _prune_lines(answer.drop):
        for line in ("", *commands):
            out.line(line)


def _print_wrapped(out: Output, sentence: str) -> None:
    out.paragraph(sentence, subsequent_indent="  ", break_on_hyphens=True)


def _size(size: int, *, estimate: bool) -> str:
    return f"~{human_size(size)}" if estimate else human_size(size)


def _sizes(row: SizeRow | Duplicate | Drop) -> list[str]:
    return [
        _size(row.stored_bytes, estimate=row.stored_is_estimate),
        human_size(row.decoded_bytes),
        _size(row.packed_bytes, estimate=True),
    ]


def _print_rows(out: Output, answer: SizeAnswer) -> None:
    labels = ["total", *[""] * (len(answer.by) - 1)]
    total = SizeRow([], answer.file_bytes, answer.decoded_bytes, answer.packed_bytes, False)
    size_of = attrgetter(f"{answer.ordered_by}_bytes")
    lines = [
        [
            *(_labels(row, answer.by) if row.key else labels),
            number(row.instances) if row.instances else "",
            *_sizes(row),
            f"{size_of(row) / (size_of(total) or 1):.1%}",
        ]
        for row in (*answer.rows, total)
    ]
    columns = [*map(_column, answer.by), *numeric("INSTANCES", *_SIZES, "SHARE")]
    if "family" not in answer.by or "kernel" in answer.by:
        drop_column("INSTANCES", columns, lines)
    out.table(columns, lines)


def _column(dimension: str) -> Column:
    if dimension in ("family", "kernel", "symbol", "function"):
        return name_column(dimension.upper())
    return Column(dimension.upper(), shorten=_SHORTENERS.get(dimension))


def _labels(row: SizeRow, by: Sequence[Dimension]) -> list[str]:
    if row.folded_rows:
        return [f"[{row.folded_rows:,} more]", *[""] * (len(by) - 1)]
    known = {named_dimension(by): row.demangled_name}
    return [
        shown(value) if dimension == "file" else known.get(dimension) or value or "unknown"
        for dimension, value in zip(by, row.key, strict=True)
    ]


def _drop_sentences(drop: Drop) -> Iterator[str]:
    from gpuobj.gpus.gpu_names import listed_gpus

    stored, _, packed = _sizes(drop)
    yield f"Dropping {', '.join(drop.targets)} saves {stored} stored and {packed} packed."
    if drop.gpus_lost:
        yield f"These would lose support: {listed_gpus(drop.gpus_lost, _MOST_GPUS)}."
    if drop.gpus_jit:
        yield f"These would compile at load: {listed_gpus(drop.gpus_jit, _MOST_GPUS)}."
    if max(len(drop.gpus_lost), len(drop.gpus_jit)) > _MOST_GPUS:
        yield "--json lists them all."
    if not drop.gpus_lost and not drop.gpus_jit:
        yield "No GPU in the catalogue would lose support or start to compile at load."
    if drop.unjudged_objects:
        yield (
            f"Not judged: {counted(drop.unjudged_objects, 'object')} of relocatable code or IR."
            " A program that links such code may lose GPUs."
        )


def _prune_lines(drop: Drop | None) -> list[str]:
    if not drop or not drop.prune_commands:
        return []
    heading = "To cut it out with no rebuild (prune lists any code that it must leave in place):"
    return [heading, *(f"  {each}" for each in drop.prune_commands)]


def _budget_sentence(budget: SizeBudget) -> str:
    limit, used = human_size(budget.limit_bytes), human_size(budget.used_bytes)
    margin = human_size(abs(budget.used_bytes - budget.limit_bytes))
    if budget.passed is None:
        return f"Cannot tell if the budget of {limit} holds: {used}, and not all could be read."
    if budget.passed:
        return f"Within the budget of {limit}: {used} on disk, with {margin} to spare."
    return f"Over the budget of {limit} by {margin}: {used} on disk."


def _print_duplicates(out: Output, duplicates: list[Duplicate], limit: int | None) -> None:
    if not duplicates:
        out.line("In what was read, no kernel or data is held twice for one target.")
        return
    within = [each for each in duplicates if len(each.paths) == 1]
    across = [each for each in duplicates if len(each.paths) > 1]
    if within:
        columns = [name_column("REPEATED IN ONE FILE"), Column("WHAT")]
        cells: list[list[str]] = [[each.what] for each in within[:limit]]
        if len({each.path for each in within}) > 1:
            columns.append(Column("FILE", shorten=cut_start))
            cells = [[each.what, shown(each.path)] for each in within[:limit]]
        _print_copies(out, within, columns, cells)
    if across:
        if within:
            out.line()
        columns = [name_column("KERNEL IN SEVERAL FILES"), Column("FILES", shorten=cut_end)]
        cells = [
            [_file_names(each.paths), number(len(each.exported_by))] for each in across[:limit]
        ]
        _print_copies(out, across, [*columns, *numeric("EXPORTS")], cells)
    if clashes := {each.name for each in across if len(each.exported_by) > 1}:
        _print_wrapped(
            out,
            f"Several libraries export {counted(len(clashes), 'kernel')}. In one process, the"
            " dynamic linker can send one library's launches to another's copy.",
        )


def _file_names(paths: Sequence[str | None]) -> str:
    return ", ".join(last_name(shown(path)) for path in paths)


def _print_copies(
    out: Output, duplicates: list[Duplicate], columns: list[Column], cells: list[list[str]]
) -> None:
    """`cells` go after the name. The duplicates beyond them only count towards the sum."""
    out.table(
        [*columns, Column("TARGET"), Column("KIND"), *numeric("COPIES", "WASTED", "PACKED")],
        [
            [
                each.demangled_name or each.name,
                *own,
                each.target or ("unknown" if each.wasted_copies else "various"),
                each.kind,
                number(each.copies),
                *_sizes(each)[::2],
            ]
            for each, own in zip(duplicates, cells, strict=False)
        ],
    )
    out.more(len(duplicates) - len(cells), "--format csv lists all")
    copies = sum(each.wasted_copies for each in duplicates)
    estimate = any(each.stored_is_estimate for each in duplicates)
    stored = _size(sum(each.stored_bytes for each in duplicates), estimate=estimate)
    packed = _size(sum(each.packed_bytes for each in duplicates), estimate=True)
    wasted = "1 wasted copy" if copies == 1 else f"{copies:,} wasted copies"
    out.line(f"{wasted}: {stored} stored, {packed} packed.")
