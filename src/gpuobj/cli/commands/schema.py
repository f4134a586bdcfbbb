"""`gpuobj schema`."""

import click

from gpuobj.analysis.report.storage import report_schema
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output


@click.command("schema", short_help="Print the report's JSON Schema.")
@shared.answers("json")
def command(out: Output) -> Exit:
    """Print the JSON Schema of the report that `inspect --detail complete` prints.

    \b
    Examples:
      gpuobj schema > report.schema.json
    """
    out.json(report_schema(), indented=True)
    return Exit.ANSWERED
