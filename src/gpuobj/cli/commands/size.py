"""`gpuobj size`."""

from collections.abc import Sequence

import click

from gpuobj.analysis.size.api import size
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.size_tables import print_records, print_tables
from gpuobj.engine.request import ReadOptions
from gpuobj.inventory.answers import met_damage
from gpuobj.model.errors import RequestError


@click.command("size", short_help="Explain where the bytes go, and what a cut would save.")
@shared.paths_argument
@click.option(
    "--by",
    multiple=True,
    metavar="WHAT",
    help="Group by package, file, section, target, kind, category, family, kernel or symbol."
    " Repeat it, or use commas. [default: target]",
)
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"Fold all but the N largest rows into one. [default: {SCREENFUL} on a terminal]",
)
@click.option(
    "--drop",
    multiple=True,
    metavar="T",
    help="Say what removing these targets, or all `ptx`, would save and which GPUs would pay.",
)
@click.option(
    "--duplicates",
    is_flag=True,
    help="List kernels and data that a file repeats, and kernels that several libraries hold.",
)
@click.option(
    "--html",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Also write a page with a treemap and tables, which works offline.",
)
@click.option("--force", is_flag=True, help="Let --html replace a file that is not such a page.")
@click.option(
    "--budget",
    metavar="SIZE",
    help="Exit with 1 if the inputs together take more on disk, such as 100MB or 1GiB.",
)
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    by: Sequence[str],
    limit: int | None,
    drop: Sequence[str],
    duplicates: bool,
    html: str | None,
    force: bool,
    budget: str | None,
) -> Exit:
    """Explain where the bytes go, and what a cut would save.

    Every byte is counted once. STORED is its size in the binary, DECODED after decompression, and
    PACKED its cost in a deflated wheel. A ~ marks an estimate.

    \b
    Examples:
      gpuobj size foo.whl --by file,target
      gpuobj size libfoo.so --by family --limit 20
      gpuobj size foo.whl --drop sm_75,gfx908
      gpuobj size foo.whl --budget 100MiB
      gpuobj size libfoo.so --duplicates --html size.html
    """
    if limit is None and out.format == "table" and out.is_terminal:
        limit = SCREENFUL
    most = None if budget is None else shared.parse_amount(budget)
    if budget is not None and most is None:
        raise RequestError(f"--budget needs a size such as 100MB or 1GiB, not {budget!r}")
    answer = size(
        paths,
        by=by,
        limit=limit,
        drop=drop,
        duplicates=duplicates,
        html=html,
        force=force,
        budget=most,
        **options,
    )
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        print_tables(out, answer, limit)
    else:
        print_records(out, answer)
    if html is not None:
        out.note(f"wrote {html}")
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    if answer.budget and answer.budget.passed is False:
        return status or Exit.NO
    is_open = answer.budget is not None and answer.budget.passed is None
    return Exit.UNREADABLE if is_open or met_damage(answer.files, answer.limitations) else status
