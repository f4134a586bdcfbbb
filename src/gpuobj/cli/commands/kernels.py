"""`gpuobj kernels`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from time import monotonic
from typing import Any

import click
from msgspec.structs import replace

from gpuobj.analysis.listing.api import list_kernels
from gpuobj.analysis.listing.kernel_fields import checked_fields
from gpuobj.analysis.listing.kernel_query import KernelQuery
from gpuobj.analysis.rows.kernels import GPU_FIELDS, KERNEL_FIELDS, KernelRow
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.engine.request import ReadOptions
from gpuobj.gpus.targets import split_list
from gpuobj.model.errors import GpuobjError

_ROWS_PER_WRITE, _SECONDS_PER_WRITE = 1024, 0.1


@click.command("kernels", short_help="List kernels with their resources.")
@shared.paths_argument
@shared.options_of(list_kernels, limit=f"[default: {SCREENFUL} in a table on a terminal]")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    fields: Sequence[str],
    limit: int | None,
    **filters: Any,
) -> Exit:
    """List kernels, one row for each code object that holds one.

    The exit status is 1 if a launch that --block-size or --dynamic-shared gives would fail.

    \b
    Examples:
      gpuobj kernels libfoo.so --target sm_90 --sort registers --limit 10
      gpuobj kernels foo.whl --name 'softmax|attention'
      gpuobj kernels libfoo.so --gpu h100 --sort occupancy --reverse
      gpuobj kernels libfoo.so --spills --sort spills
      gpuobj kernels libfoo.so --uses tensor,fp64
      gpuobj kernels libfoo.so --format csv --fields target,name,registers
    """
    is_table = out.format == "table"
    if is_table and out.is_terminal and limit is None:
        limit = SCREENFUL
    chosen = fields or (_table_fields(filters) if is_table else ())
    query = KernelQuery(fields=chosen, limit=limit, **filters)
    rows: list[KernelRow] = []
    with closing(query.run(paths, options)) as batches:
        for batch in _joined(batches):
            if out.format in ("csv", "jsonl"):
                out.rows(query.fields, batch)
            else:
                rows += batch
    answer = query.listing(rows)
    if out.format == "json":
        picked = [{field: getattr(row, field) for field in query.fields} for row in rows]
        out.json(replace(answer, rows=picked))
    elif not is_table:
        out.rows(query.fields, [])  # The header, even if there was no row.
    elif query.matched:
        from gpuobj.cli.render.kernel_table import print_kernels

        several_files = len(query.matched_paths) > 1
        print_kernels(
            out,
            query.fields,
            rows,
            asked=bool(fields),
            several_files=several_files,
            steps=query.steps,
        )
        out.more(query.matched - len(rows), "see --limit, --sort, --name and --target")
    else:
        out.nothing_found(answer, _sought(filters))
    status = out.finish(answer, name_unmatched=query.name_unmatched)
    return status or (Exit.NO if query.failed_launches else Exit.ANSWERED)


def _joined(batches: Iterable[Sequence[KernelRow]]) -> Iterator[list[KernelRow]]:
    """A write for each code object would wake the pipe's reader thousands of times."""
    rows, due = list[KernelRow](), 0.0
    try:
        for batch in batches:
            rows += batch
            if len(rows) >= _ROWS_PER_WRITE or monotonic() >= due:
                full, rows, due = rows, [], monotonic() + _SECONDS_PER_WRITE
                yield full
    except GpuobjError:
        if rows:
            yield rows
        raise
    if rows:
        yield rows


def _table_fields(filters: dict[str, Any]) -> list[str]:
    """The usual columns, and those that the rows were picked or sorted by."""
    from gpuobj.cli.render.kernel_table import GPU_TABLE_FIELDS, TABLE_FIELDS

    *first, last = GPU_TABLE_FIELDS if filters["gpus"] else TABLE_FIELDS
    sorted_by = checked_fields(filters["sort"] or (), (*KERNEL_FIELDS, *GPU_FIELDS))
    picked_by = ["spills", "spills_to", "register_cap"] if filters["spills"] else []
    if filters["uses"]:
        picked_by.append("uses")
    added = [each for each in picked_by + sorted_by if each not in (last, "name", "path")]
    if picked_by and not filters["gpus"]:
        first.remove("parameter_count")
    if filters["gpus"] and not set(first).issuperset(added):
        first.remove("static_shared_bytes")  # Makes room; the limiter says when it matters.
    return [*first, *added, last]


def _sought(filters: dict[str, Any]) -> str:
    filtered = any(filters[key] for key in ("targets", "kinds", "name", "gpus"))
    kernels = "kernels of that sort" if filtered else "kernels"
    deeds = ["spill"] if filters["spills"] else []
    if filters["uses"]:
        deeds.append(f"use {' or '.join(split_list(filters['uses']))}")
    return f"{kernels} are known to {' and '.join(deeds)}" if deeds else kernels
