"""`gpuobj cache`."""

import click

from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.system.cache import clear
from gpuobj.system.files import shown_path


@click.command("cache", short_help="Empty the cache that doctor keeps.")
@click.argument("action", type=click.Choice(["clear"]), metavar="clear")
@shared.answers()
def command(out: Output, action: str) -> Exit:
    """Empty the cache in which `gpuobj doctor` keeps what it has read of each file.

    The variable GPUOBJ_CACHE_DIR moves the cache.

    \b
    Examples:
      gpuobj cache clear
    """
    folder, size = clear()
    out.line(f"Removed {size:,} bytes from {shown_path(folder)}")
    return Exit.ANSWERED
