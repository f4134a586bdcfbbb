"""`gpuobj query`."""

from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click
import msgspec

from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.csv_text import csv_lines
from gpuobj.cli.render.table import Column
from gpuobj.cli.render.text import cut_end, cut_start, escape_controls

if TYPE_CHECKING:
    from gpuobj.analysis.index.query import QueryStream


@click.command("query", short_help="Ask an index a question in SQL.")
@click.argument("folder", type=click.Path(readable=False), metavar="DIR")
@click.argument("sql")
@shared.answers(*shared.ROW_FORMATS)
def command(out: Output, folder: str, sql: str) -> Exit:
    """Run one SELECT, in DuckDB's dialect, on the tables files, objects and kernels of an index.

    \b
    Examples:
      gpuobj query software.index "DESCRIBE kernels"
      gpuobj query software.index "SELECT path, error FROM files WHERE status = 'failed'"
      gpuobj query software.index "SELECT DISTINCT path FROM kernels WHERE name LIKE '%flash%'"
    """
    from gpuobj.analysis.index.query import streamed_query

    with streamed_query(folder, sql) as stream:
        if out.format == "json":
            out.json(stream.collected())
        elif out.format == "table":
            _print_table(out, stream)
        else:
            _print_lines(out, stream)
    for text in stream.limitations:
        out.warn(text)
    out.note(f"indexed at {stream.date}" if stream.date else "the index records no date")
    return Exit.ANSWERED


def _print_lines(out: Output, stream: "QueryStream") -> None:
    if out.format == "csv":
        for rows in chain([[stream.columns]], stream.batches):
            out.write(csv_lines(rows).encode())
        return
    encoder = msgspec.json.Encoder()
    for rows in stream.batches:
        objects = [dict(zip(stream.columns, row, strict=True)) for row in rows]
        out.json_text(encoder.encode_lines(objects))


def _print_table(out: Output, stream: "QueryStream") -> None:
    remaining = chain.from_iterable(stream.batches)
    rows = list(islice(remaining, SCREENFUL if out.is_terminal else None))
    columns = [_column(name, [row[at] for row in rows]) for at, name in enumerate(stream.columns)]
    out.table(columns, [list(map(_cell, row)) for row in rows])
    out.more(sum(1 for _ in remaining), "--format csv lists all")


def _column(name: str, values: list[Any]) -> Column:
    if any(type(value) in (int, float) for value in values):
        return Column(escape_controls(name), right=True)
    return Column(escape_controls(name), shorten=cut_start if name == "path" else cut_end)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if value is None or isinstance(value, str):
        return "NULL" if value is None else value
    return msgspec.json.encode(value).decode()
