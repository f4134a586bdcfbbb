"""`gpuobj prune`."""

from typing import Any

import click

from gpuobj.analysis.prune.answer import PrunedFile
from gpuobj.analysis.prune.api import prune
from gpuobj.analysis.prune.protection import SIGNED
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.prune_page import print_page, warn_of_skips
from gpuobj.engine.request import ReadOptions
from gpuobj.model.limitations import codes_of


@click.command("prune", short_help="Cut GPU targets out of a library, wheel or folder.")
@shared.path_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False),
    metavar="OUT",
    help="Write the result here: a file for a file, a wheel for a wheel, a folder for a folder.",
)
@shared.options_of(prune)
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(out: Output, options: ReadOptions, path: str, **request: Any) -> Exit:
    """Cut GPU targets out of a finished library, program, object, wheel or folder.

    The result is read back before it takes its name. NVIDIA's own libraries, signed files and
    damaged files are left as they are. After a damaged file, the exit status is 3.

    \b
    Examples:
      gpuobj prune libfoo.so --gpu h100 -o libfoo-h100.so
      gpuobj prune foo.whl --drop sm_75,ptx -o dist/
      gpuobj prune /opt/venv --gpu a10,l4 --keep-ptx --in-place
      gpuobj prune /opt/rocm --gpu mi300x --loose --in-place
      gpuobj prune libfoo.so --compress --dry-run
    """
    answer = prune(path, **request, **options)
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        print_page(out, answer, in_place=request["in_place"])
    else:
        out.rows(PrunedFile.__struct_fields__, answer.files)
    warn_of_skips(out, answer)
    skips = [file.skipped for file in answer.files if file.skipped]
    codes = codes_of(skips)
    if "damaged" in codes:
        return Exit.UNREADABLE
    if answer.output is None and not request["dry_run"] and SIGNED in skips:
        return Exit.NO
    return Exit.UNREADABLE if out.strict and "unsupported" in codes else Exit.ANSWERED
