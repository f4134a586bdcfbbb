"""`gpuobj mcp`."""

import os
from collections.abc import Sequence

import click

from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.engine.request import ReadOptions
from gpuobj.model.amounts import amount_of
from gpuobj.model.extras import require_extra


@click.command("mcp", short_help="Serve AI agents over MCP, on standard input and output.")
@click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Read only inside this folder, symlinks resolved. Repeatable."
    " [default: the client's roots, or else the working folder]",
)
@click.option(
    "--cache",
    default="1GiB",
    show_default=True,
    metavar="BYTES",
    help="Memory for recent answers, from which later pages come.",
)
@shared.jobs_option
@shared.limits_option
@shared.answers()
def command(
    out: Output, roots: Sequence[str], cache: str, jobs: int | None, limits: Sequence[str]
) -> Exit:
    """Serve check, doctor, inspect and more as read-only MCP tools. The client starts this.

    The limit report_bytes bounds a reply, and is 16MiB by default.

    \b
    Examples:
      gpuobj mcp
      gpuobj mcp --root ~/builds --root /opt/rocm --cache 4GiB
    """
    cache_bytes = amount_of(cache, "--cache")
    options = ReadOptions(jobs=jobs, limits=shared.parse_limits(limits))
    require_extra("mcp", "mcp")
    from gpuobj.mcp.server import serve

    serve(options, [os.path.realpath(root) for root in roots], cache_bytes)
    return Exit.ANSWERED
