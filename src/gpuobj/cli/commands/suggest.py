"""`gpuobj suggest`."""

from itertools import groupby
from typing import Any

import click

from gpuobj.analysis.suggest.api import suggest
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.engine.request import ReadOptions


@click.command("suggest", short_help="Find the newest release of a package that works on a GPU.")
@click.argument("name")
@shared.options_of(suggest)
@shared.answers("table", "json")
@shared.reads_binaries
def command(out: Output, options: ReadOptions, name: str, **question: Any) -> Exit:
    """Find the newest release of a package that works on a GPU, with its dependencies.

    It downloads wheels from the indexes that pip or uv is set to use, and installs nothing.
    The exit status is 1 if no release works.

    \b
    Examples:
      gpuobj suggest torch --gpu v100
      gpuobj suggest "jax[cuda12]" --gpu t4 --driver 535
    """
    out.show_downloads()
    answer = suggest(name, **question, **options)
    if out.format == "json":
        out.json(answer)
        return Exit.ANSWERED if answer else Exit.NO
    for (status, reason), group in groupby(answer.tried, lambda each: (each.status, each.reason)):
        first, *others = (each.version for each in group)
        out.paragraph(f"{first}{f' to {others[-1]}' if others else ''}: {status}; {reason}")
    if not answer:
        out.line(f"No release of {answer.name} was found to work.")
        return Exit.NO
    out.line(f"{answer.name} {answer.version} is the newest release that works. To install it:")
    out.line(f"  {answer.command}")
    return Exit.ANSWERED
