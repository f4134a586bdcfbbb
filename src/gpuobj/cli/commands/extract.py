"""`gpuobj extract`."""

import os
from typing import Any

import click

from gpuobj.analysis.code.answer import ExtractedFile, Manifest
from gpuobj.analysis.code.api import MANIFEST, extract
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.table import Column
from gpuobj.cli.render.text import cut_start, human_size
from gpuobj.engine.request import ReadOptions
from gpuobj.model.wording import counted
from gpuobj.system.files import shown_path

_MOST_LISTED = 20


@click.command("extract", short_help="Write the decoded code objects into a folder.")
@shared.path_argument
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(readable=False),
    metavar="DIR",
    help="The folder to write into. It is made if it is missing.",
)
@shared.options_of(extract)
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(out: Output, options: ReadOptions, path: str, folder: str, **request: Any) -> Exit:
    """Write code objects, decompressed, with a manifest.json of their digests and origins.

    \b
    Examples:
      gpuobj extract libfoo.so -o code --target sm_90 --kind cubin
      gpuobj extract foo.whl -o code --name softmax
      gpuobj extract libfoo.so -o code --name saxpy --target sm_90 --raw
    """
    manifest = extract(path, folder, **request, **options)
    if out.format != "table":
        out.listing(manifest, ExtractedFile)
    elif manifest.rows:
        _print_files(out, manifest, folder)
    else:
        filtered = any(request[key] for key in ("targets", "kinds", "name", "gpus", "object_ids"))
        what = "kernels" if request["raw"] else "code objects" if filtered else "GPU code"
        out.nothing_found(manifest, f"{what} of that sort" if filtered else what)
    if not manifest.rows:
        (out.line if out.format == "table" else out.note)("Nothing was written.")
    return out.finish(manifest, name_unmatched=request["name"] is not None and not manifest.rows)


def _print_files(out: Output, manifest: Manifest, folder: str) -> None:
    rows = manifest.rows
    lines = [[human_size(row.size), row.file] for row in rows[:_MOST_LISTED]]
    out.table([Column("SIZE", right=True), Column("FILE", shorten=cut_start)], lines)
    out.more(len(rows) - _MOST_LISTED)
    size = human_size(sum(row.size for row in rows))
    index = shown_path(os.path.join(folder, MANIFEST))
    what = "kernel" if rows[0].kernel else "code object"
    out.line(f"Wrote {counted(len(rows), what)}, {size}; see {index}")
