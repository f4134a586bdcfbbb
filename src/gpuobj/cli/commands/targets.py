"""`gpuobj targets`."""

from collections.abc import Iterator, Sequence

import click

from gpuobj.analysis.listing.api import list_targets
from gpuobj.analysis.rows.targets import TargetRow
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.targets_page import print_targets
from gpuobj.cli.render.text import escape_controls
from gpuobj.engine.request import ReadOptions
from gpuobj.gpus.targets import in_natural_order, parse_target, selector_for


@click.command("targets", short_help="List the GPU targets in files.")
@shared.paths_argument
@shared.options_of(list_targets)
@click.option("--list", "only_names", is_flag=True, help="Print only the targets, one a line.")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    targets: Sequence[str],
    kinds: Sequence[str],
    count_kernels: bool,
    only_names: bool,
) -> Exit:
    """List the GPU targets in files: as what, and how large. An index can stand in for PATH.

    \b
    Examples:
      gpuobj targets libfoo.so
      gpuobj targets foo.whl --kernels
      gpuobj targets .venv --format csv
    """
    answer = list_targets(
        paths, targets=targets, kinds=kinds, count_kernels=count_kernels, **options
    )
    if only_names:
        _print_names(out, answer.rows)
    elif out.format != "table":
        out.listing(answer, TargetRow)
    else:
        print_targets(out, answer, narrowed=bool(targets or kinds), count_kernels=count_kernels)
    return out.finish(answer)


def _print_names(out: Output, rows: list[TargetRow]) -> None:
    """As `check --expect` takes them, so without those that it would not know."""
    names = in_natural_order(name for row in rows for name in _selectors(row))
    if out.format == "json":
        out.json(names)
    else:
        out.lines(map(escape_controls, names))


def _selectors(row: TargetRow) -> Iterator[str]:
    if row.target and parse_target(row.target):
        if row.by_kind.ptx:
            yield selector_for("ptx", row.target)
        if row.object_count > row.by_kind.ptx:
            yield row.target
