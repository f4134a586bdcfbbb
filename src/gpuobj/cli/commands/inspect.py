"""`gpuobj inspect`."""

from typing import Any

import click
import msgspec

from gpuobj.analysis.report.answer import View
from gpuobj.analysis.report.api import inspect, print_report
from gpuobj.analysis.report.storage import require_fit
from gpuobj.analysis.report.views import checked_view, summarize
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.engine.request import ReadOptions
from gpuobj.model.errors import RequestError


@click.command("inspect", short_help="Print the JSON report on one file.")
@shared.path_argument
@shared.options_of(inspect)
@click.option(
    "--detail",
    type=click.Choice(["summary", "complete"]),
    default="summary",
    show_default=True,
    help="`complete` prints every object, kernel and PTX text.",
)
@click.option("--view", metavar="JSON", help="Add one page of one collection to the summary.")
@shared.answers("json")
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    path: str,
    detail: str,
    view: str | None,
    **request: Any,
) -> Exit:
    """Print the JSON report on one file, in which every fact points at its bytes.

    \b
    Examples:
      gpuobj inspect libfoo.so
      gpuobj inspect libfoo.so --analysis kernels --detail complete > report.json
      gpuobj inspect libfoo.so --analysis kernels --view '{"collection": "kernels", "limit": 2}'
    """
    page = _parsed_view(view, detail)
    limits = options["limits"]
    # The limit is on what is printed, which for a summary is not the whole report.
    options["limits"] = msgspec.structs.replace(limits, report_bytes=None)
    name_unmatched = False
    if detail == "complete" and limits.report_bytes is None and not out.is_terminal:
        limitations = print_report(out.json_text, path, **request, **options)
        out.write(b"\n")
    else:
        report = inspect(path, **request, **options)
        answer = report if detail == "complete" else summarize(report, page)
        require_fit(answer, limits, report)
        out.json(answer, indented=detail == "summary" and limits.report_bytes is None)
        limitations = report.limitations
        if page and page.names:
            name_unmatched = not any(
                name in page.names
                for kernel in report.kernels
                for name in (kernel.name, kernel.demangled_name)
            )
    for text in limitations:
        if text.is_problem or text.code == "selector-unmatched":
            out.warn(f"{path}: {text}")
    if any(each.is_problem if out.strict else each.is_damage for each in limitations):
        return Exit.UNREADABLE
    return Exit.NO if name_unmatched else Exit.ANSWERED


def _parsed_view(text: str | None, detail: str) -> View | None:
    if text is None:
        return None
    if detail == "complete":
        raise RequestError("a view goes with the summary; drop --view or --detail complete")
    try:
        return checked_view(msgspec.json.decode(text))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(f"--view is not JSON: {error}") from error
