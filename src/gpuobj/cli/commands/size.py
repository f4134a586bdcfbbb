"""`gpuobj size`."""

from collections.abc import Sequence

import click

from gpuobj.analysis.size.api import size
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.size_tables import print_records, print_tables
from gpuobj.engine.request import ReadOptions


@click.command("size", short_help="Explain where the bytes go, and what a cut would save.")
@shared.paths_argument
@click.option(
    "--by",
    multiple=True,
    metavar="WHAT",
    help="Group by file, target, kind, category, family or kernel. Repeat it, or use commas."
    " [default: target]",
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
    help="Say what removing these targets would save, and which GPUs would be affected.",
)
@click.option(
    "--duplicates", is_flag=True, help="List kernels compiled into several translation units."
)
@click.option(
    "--html",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Also write a page with a treemap and a kernel table, which works offline.",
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
) -> Exit:
    """Explain where the bytes go, and what a cut would save.

    Every byte is counted once. STORED is its size in the binary, DECODED after decompression, and
    PACKED its cost in a deflated wheel. A ~ marks an estimate.

    \b
    Examples:
      gpuobj size foo.whl --by file,target
      gpuobj size libfoo.so --by family --limit 20
      gpuobj size foo.whl --drop sm_75,gfx908
      gpuobj size libfoo.so --duplicates --html size.html
    """
    if limit is None and out.format == "table" and out.is_terminal:
        limit = SCREENFUL
    answer = size(paths, by=by, limit=limit, drop=drop, duplicates=duplicates, html=html, **options)
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        print_tables(out, answer, limit)
    else:
        print_records(out, answer)
    if html is not None:
        out.note(f"wrote {html}")
    return out.report_coverage(answer.files, answer.counts, answer.limitations)
