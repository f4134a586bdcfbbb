"""`gpuobj size`."""

from collections.abc import Sequence
from typing import Any

import click

from gpuobj.analysis.size.api import size
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.size_tables import print_records, print_tables
from gpuobj.engine.request import ReadOptions
from gpuobj.inventory.answers import met_damage


@click.command("size", short_help="Explain where the bytes go, and what a cut would save.")
@shared.paths_argument
@shared.options_of(size, limit=f"[default: {SCREENFUL} on a terminal]")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output, options: ReadOptions, paths: Sequence[str], limit: int | None, **question: Any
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
    answer = size(paths, limit=limit, **question, **options)
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        print_tables(out, answer, limit)
    else:
        print_records(out, answer)
    if (html := question["html"]) is not None:
        out.note(f"wrote {html}")
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    if answer.passed is False:
        return status or Exit.NO
    is_open = answer.budget is not None and answer.budget.passed is None
    return Exit.UNREADABLE if is_open or met_damage(answer.files, answer.limitations) else status
