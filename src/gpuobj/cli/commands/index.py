"""`gpuobj index`."""

from collections.abc import Sequence
from typing import Any

import click

from gpuobj.analysis.index.answer import IndexSummary
from gpuobj.analysis.index.api import build_index, query_index
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.engine.request import ReadOptions
from gpuobj.model.limitations import DAMAGE_CODES
from gpuobj.model.wording import counted


@click.command("index", short_help="Read whole trees into an index that SQL can query.")
@shared.paths_argument
@click.option(
    "--output",
    "-o",
    "folder",
    required=True,
    type=click.Path(readable=False),
    metavar="DIR",
    help="The index to make or update.",
)
@shared.options_of(build_index)
@shared.answers("table", "json")
@shared.reads_binaries
def command(
    out: Output, options: ReadOptions, paths: Sequence[str], folder: str, **request: Any
) -> Exit:
    """Read whole trees into the Parquet tables DIR/files, DIR/objects and DIR/kernels.

    Run it again to add paths, to read what is new or changed, and to drop what is deleted. An
    interrupted run continues where it stopped. `query`, `targets`, `check` and `doctor` answer
    from DIR.

    \b
    Examples:
      gpuobj index /opt/software -o software.index
      gpuobj index /opt/software -o software.index --scheduler tcp://127.0.0.1:8786
      gpuobj check software.index --gpu b200
    """
    if request["scheduler"]:
        import logging

        # Dask logs tracebacks when its scheduler goes, which the error says in one line.
        logging.disable(logging.ERROR)
    summary = build_index(paths, folder, **request, **options)
    if out.format == "json":
        out.json(summary)
    else:
        _print_summary(out, summary)
    for text in summary.named_errors:
        out.note(f"error: {text}")
    has_problems = summary.failed_files or summary.partial_files
    if has_problems:
        out.warn(
            f"files not read: {summary.failed_files:,}; read only in part:"
            f" {summary.partial_files:,}; see `files.status`"
        )
    failed = summary.named_errors or (has_problems and (out.strict or _holds_damage(folder)))
    return Exit.UNREADABLE if failed else Exit.ANSWERED


def _holds_damage(folder: str) -> bool:
    problems = "SELECT unnest(list_append(limitations, error_code)) AS problem FROM files"
    codes = f"SELECT DISTINCT split_part(problem, ':', 1) AS code FROM ({problems})"
    return any(row["code"] in DAMAGE_CODES for row in query_index(folder, codes).rows)


def _print_summary(out: Output, summary: IndexSummary) -> None:
    out.line(
        f"{counted(summary.read, 'file')} read, {summary.unchanged:,} unchanged,"
        f" {summary.dropped:,} dropped"
    )
    rows = [counted(summary.files, "file"), counted(summary.objects, "object")]
    if summary.kernels is not None:
        rows.append(counted(summary.kernels, "kernel"))
    out.line(f"{summary.folder} holds {', '.join(rows)}")
