"""`gpuobj objects`."""

from collections.abc import Sequence
from itertools import groupby

import click

from gpuobj.analysis.listing.api import list_objects
from gpuobj.analysis.rows.objects import ObjectRow
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.build_facts import build_facts
from gpuobj.cli.render.table import Column, numeric
from gpuobj.cli.render.text import cut_start, human_size, shown
from gpuobj.engine.request import ReadOptions
from gpuobj.model.limitations import PROBLEMS
from gpuobj.model.paths import MEMBER_MARK

_TERMINAL_ROWS = 5 * SCREENFUL
_COLUMNS = [
    Column("ID"),
    Column("KIND"),
    Column("TARGET", shorten=cut_start),
    *numeric("STORED", "DECODED"),
    Column("NOTES", wrap=True),
]


@click.command("objects", short_help="Show the tree of containers and code objects.")
@shared.paths_argument
@shared.options_of(list_objects)
@click.option(
    "--quick", is_flag=True, help="Decode no code, and so leave out most compiler options."
)
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    targets: Sequence[str],
    kinds: Sequence[str],
    quick: bool,
) -> Exit:
    """Show the tree of containers and code objects, with the ids that other commands take.

    Each is listed with the compiler options, source and debug information that it records.

    \b
    Examples:
      gpuobj objects libfoo.so
      gpuobj objects foo.whl --target sm_90 --kind cubin
    """
    answer = list_objects(paths, targets=targets, kinds=kinds, builds=not quick, **options)
    if out.format != "table":
        out.listing(answer, ObjectRow)
    elif answer.rows:
        rows = answer.rows[:_TERMINAL_ROWS] if out.is_terminal else answer.rows
        _print_trees(out, rows, with_titles=list(paths) != [_input_of(rows[0])])
        out.more(len(answer.rows) - len(rows), "narrow it with --target, or pipe it to see all")
    else:
        out.nothing_found(answer, "GPU code of that sort" if targets or kinds else "GPU code")
    return out.finish(answer)


def _input_of(top: ObjectRow) -> str:
    return shown(top.path).removesuffix(MEMBER_MARK + top.name) if top.name else shown(top.path)


def _print_trees(out: Output, rows: list[ObjectRow], *, with_titles: bool) -> None:
    """One table for each input, since ids count within it."""
    titles: list[str] = []
    for row in rows:
        titles.append(_input_of(row) if row.parent_id is None else titles[-1])
    for title, group in groupby(zip(titles, rows, strict=True), lambda pair: pair[0]):
        if with_titles:
            out.line(cut_start(title, out.width))
        out.table(_COLUMNS, [_line(row) for _, row in group])


def _line(row: ObjectRow) -> list[str]:
    producer = row.producer
    notes = [
        row.compression if row.compression != "none" else None,
        f"ISA {producer.ptx_isa}" if producer and producer.ptx_isa else None,
        "relocatable" if row.relocatable else None,
        "found by scan" if row.found_by == "scan" else None,
        row.name or row.location.section_name,
        *build_facts(producer),
        row.inspection.upper() if row.inspection in PROBLEMS else None,
    ]
    return [
        row.id,
        "  " * row.id.count(".") + row.kind,
        row.target or "",
        human_size(row.encoded_size),
        human_size(row.decoded_size) if row.compression != "none" else "",
        ", ".join(filter(None, notes)),
    ]
