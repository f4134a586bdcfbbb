"""`gpuobj gate`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from gpuobj.analysis.gate.answer import GateAnswer, GateViolation
from gpuobj.analysis.gate.api import gate
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.diff_markdown import code_span, markdown_table
from gpuobj.cli.render.diff_page import Section
from gpuobj.cli.render.name_labels import name_column
from gpuobj.cli.render.sarif import sarif_of
from gpuobj.cli.render.table import Column, drop_column
from gpuobj.cli.render.text import cut_end, cut_start, escape_controls
from gpuobj.engine.request import ReadOptions
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted


@click.command("gate", short_help="Hold a build to the policy in its pyproject.toml.")
@click.argument("paths", nargs=-1, type=shared.PATH, metavar="[PATH...]")
@shared.options_of(gate)
@shared.answers("table", "markdown", "json", "sarif")
@shared.reads_binaries
def command(out: Output, options: ReadOptions, paths: Sequence[str], **question: Any) -> Exit:
    """Hold a build to its project's policy: GPUs, targets, budget, baseline and kernels' limits.

    The policy is [tool.gpuobj] in the nearest pyproject.toml, or a gpuobj.toml. A PATH takes the
    place of its paths. The exit status is 1 on a violation.

    \b
    Examples:
      gpuobj gate --update-baseline
      gpuobj gate
      gpuobj gate dist/foo.whl --format sarif > gpuobj.sarif
    """
    answer = gate(paths, **question, **options)
    if out.format in ("json", "sarif"):
        out.json(answer if out.format == "json" else sarif_of(answer))
    elif out.format == "markdown":
        out.lines(_markdown(answer))
    else:
        _print(out, answer)
    for each in answer.unneeded:
        out.warn(f"the exception for {each} is no longer needed")
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    return status or (Exit.ANSWERED if answer else Exit.NO)


def _section(violations: list[GateViolation], *, with_files: bool) -> Section:
    columns = [
        Column("GATE"),
        name_column("KERNEL"),
        Column("TARGETS", shorten=cut_end),
        Column("FILE", shorten=cut_start),
        Column("WHY", wrap=True),
    ]
    rows = [
        [
            x.gate,
            x.kernel or "",
            " ".join(x.targets),
            last_name(x.path) if x.path else "",
            x.message,
        ]
        for x in violations
    ]
    if not with_files and len({row[3] for row in rows} - {""}) < 2:
        drop_column("FILE", columns, rows)
    return Section("Violations", columns, rows)


def _verdict(answer: GateAnswer) -> str:
    count = len(answer.accepted)
    accepted = f"; {counted(count, 'violation')} accepted" if count else ""
    if answer.passed:
        return f"Passed: {', '.join(answer.checked) or 'nothing else is asked'}{accepted}"
    return f"Failed: {', '.join(dict.fromkeys(each.gate for each in answer.violations))}{accepted}"


def _print(out: Output, answer: GateAnswer) -> None:
    if answer.saved_baseline:
        out.line(f"Saved the baseline {answer.saved_baseline}.")
    if answer.violations:
        _, columns, rows = _section(answer.violations, with_files=False)
        out.table(columns, rows[:SCREENFUL])
        out.more(len(rows) - SCREENFUL, "--json lists all")
        out.line()
    out.line(_verdict(answer), "green" if answer else "red")


def _markdown(answer: GateAnswer) -> Iterator[str]:
    yield from ("### GPU code gate", "", f"**{_verdict(answer)}**", "")
    notes = [
        *(f"the exception for {x} is no longer needed" for x in answer.unneeded),
        *answer.limitations,
    ]
    yield from (f"- **Warning:** {code_span(escape_controls(each))}" for each in notes[:SCREENFUL])
    if answer.violations:
        yield from markdown_table(_section(answer.violations, with_files=True))
