"""`gpuobj diff`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from gpuobj.analysis.diff.answer import CodeDiff, Diff, Side
from gpuobj.analysis.diff.api import diff, save_baseline
from gpuobj.analysis.diff.identity import is_numbered
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render import diff_page
from gpuobj.cli.render.diff_markdown import markdown_lines
from gpuobj.engine.request import ReadOptions
from gpuobj.model.errors import MalformedError, NotFoundError, RequestError, UnsupportedError
from gpuobj.model.limitations import Limitations
from gpuobj.model.options import option
from gpuobj.model.wording import counted
from gpuobj.system.writing import standard_stream

_ROWS = 10
_MOST_FOLDED = 5
_LABEL_WIDTH = 17
_LINES_PER_ROW = 4


@click.command("diff", short_help="Compare two builds, or a build with a baseline.")
@click.argument("paths", nargs=-1, required=True, type=shared.PATH, metavar="OLD NEW")
@shared.options_of(diff)
@click.option(
    "--save-baseline",
    "baseline",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Compare nothing: write a baseline of the paths given, to use as OLD later.",
)
@shared.options_of(save_baseline, "force")
@click.option(
    "--code",
    metavar="NAME",
    help="Show only how this kernel's instructions changed, as a unified diff.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=_ROWS,
    metavar="N",
    help=f"Rows in each table. [default: {_ROWS}]",
)
@shared.answers("table", "json", "markdown")
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    baseline: str | None,
    force: bool,
    fail_on: Sequence[str],
    gpus: Sequence[str],
    limit: int,
    code: str | None,
    **filters: Any,
) -> Exit:
    """Show what changed from OLD to NEW: GPUs, driver, size, kernels, resources and code.

    Each side is a binary, wheel or folder, a report saved by `gpuobj inspect`, or a baseline.

    \b
    Gates for --fail-on:
      regressions     the recommended set: it catches harm, and passes an ordinary edit
      gpu-lost        a GPU lost a kernel that others keep, or is no longer served
      kernel-removed  a kernel is gone, or is gone for one target
      layout          a kernel's parameter types or argument layout changed
      launch          fewer threads allowed, another wave size or cluster shape, or a
                      launch given by --block-size and --dynamic-shared that no longer works
      stub            a kernel is now empty
      features        tensor cores or asynchronous copies lost; fp64, printf or local memory gained
      debug           full debug information, as with -G
      driver          a later driver or ROCm is needed
      jit             a GPU that had machine code must compile PTX
      spills          spills that OLD did not have
      occupancy       occupancy fell; occupancy:10% allows 10 points
      registers       any increase, or more than in registers:8 or registers:10%
      shared          static shared memory, as in shared:1KiB or shared:10%
      private         stack or scratch, as in private:64, or a new dynamic stack
      code            the instructions of a kernel or function, or device data
      size            the GPU code or its files, as in size:1MB or size:5%

    Any gate also fails if a side cannot be read whole, it compared nothing, or a gated value
    has become unknown.

    \b
    Examples:
      gpuobj diff foo-1.0.whl foo-1.1.whl
      gpuobj diff --save-baseline gpu.baseline build/libfoo.so
      gpuobj diff gpu.baseline build/libfoo.so --fail-on regressions
      gpuobj diff old/ new/ --gpu h100 --format markdown
      gpuobj diff old/libfoo.so new/libfoo.so --code saxpy --target sm_90
    """
    judging = {key: filters.pop(key) for key in ("rocm", "driver", "block_size", "dynamic_shared")}
    given = [
        key for key, value in (judging | {"fail_on": fail_on}).items() if value and value != "0"
    ]
    if baseline is not None:
        if gpus:
            given.append("gpus")
        if code is not None:
            given.append("code")
        if given:
            raise RequestError(f"{option(given[0])} applies when comparing, not to --save-baseline")
        return _save(out, paths, baseline, {"force": force, **filters, **options})
    if force:
        raise RequestError("--force applies only to --save-baseline")
    if len(paths) != 2:
        raise RequestError("give two paths, OLD and NEW, or use --save-baseline FILE PATH...")
    if code is not None:
        if filters.pop("name") is not None:
            given.append("name")
        if given:
            raise RequestError(f"--code shows one kernel, and takes no {option(given[0])}")
        return _show_code(out, paths, code, {"gpus": gpus, **filters, **options})
    answer = diff(paths[0], paths[1], fail_on=fail_on, gpus=gpus, **judging, **filters, **options)
    if out.format == "json":
        out.json(answer)
    elif out.format == "markdown":
        selected = {key: value for key, value in filters.items() if key != "name"}
        folded = _changed_code(answer, paths, {"gpus": gpus, **selected, **options})
        out.lines(markdown_lines(answer, folded))
    else:
        _print(out, answer, limit)
    status = _report_coverage(out, [answer.old, answer.new], answer.limitations)
    name_unmatched = _name_unmatched(filters["name"], answer.old, answer.new)
    return status or (Exit.NO if answer.violations or name_unmatched else Exit.ANSWERED)


def _changed_code(
    answer: Diff, paths: Sequence[str], keywords: dict[str, Any]
) -> Iterator[CodeDiff]:
    """The comment stands without them, as where there is no disassembler."""
    from gpuobj.analysis.diff.instructions import diff_code

    if "-" in paths or not answer.old.form == answer.new.form == "binaries":
        return
    faulty = {each.name for each in answer.violations}
    # A lambda's name may stand for another on the other side.
    changed = [each for each in answer.kernels.code_changed if not is_numbered(each.name)]
    for each in sorted(changed, key=lambda each: each.name not in faulty)[:_MOST_FOLDED]:
        with suppress(NotFoundError, RequestError, UnsupportedError, MalformedError):
            yield diff_code(paths[0], paths[1], each.demangled_name or each.name, **keywords)


def _name_unmatched(name: str | None, *sides: Side) -> bool:
    return name is not None and not any(side.kernel_count for side in sides)


def _save(out: Output, paths: Sequence[str], baseline: str, keywords: dict[str, Any]) -> Exit:
    saved = save_baseline(paths, baseline, **keywords)
    kernels, files = counted(saved.source.kernel_count, "kernel"), saved.file_count
    message = f"Saved {kernels} of {counted(files, 'file')} to {saved.path}."
    if standard_stream(baseline) == 1:
        out.note(message)
    elif out.format == "json":
        out.json(saved)
    else:
        out.line(message)
    status = _report_coverage(out, [saved.source], saved.limitations)
    return status or (Exit.NO if _name_unmatched(keywords["name"], saved.source) else Exit.ANSWERED)


def _show_code(out: Output, paths: Sequence[str], name: str, keywords: dict[str, Any]) -> Exit:
    from gpuobj.analysis.diff.instructions import diff_code
    from gpuobj.cli.render.diff_code import print_code_diff

    answer = diff_code(paths[0], paths[1], name, **keywords)
    if out.format == "json":
        out.json(answer)
    else:
        print_code_diff(out, answer)
    return _report_coverage(out, [answer.old, answer.new], answer.limitations)


def _report_coverage(out: Output, sides: list[Side], limitations: Limitations) -> Exit:
    statuses = [
        out.report_coverage(side.files, side.counts)
        for side in sides
        if any(file.error or file.limitations for file in side.files)
    ]
    for text in limitations:
        out.warn(text)
    if out.strict and not all(side.complete for side in sides):
        return Exit.UNREADABLE
    return max(statuses, default=Exit.ANSWERED)


def _print(out: Output, answer: Diff, limit: int) -> None:
    if conclusion := diff_page.conclusion(answer):
        out.line(conclusion)
    _print_facts(out, diff_page.headline(answer))
    for section in diff_page.sections(answer):
        _print_section(out, section, limit)
    if (violations := diff_page.violations(answer)).rows:
        _print_section(out, violations, limit)
    if verdict := diff_page.verdict(answer):
        out.line()
        _print_facts(out, diff_page.general_violations(answer))
        out.line(verdict, "red" if answer.violations else "green")


def _print_facts(out: Output, facts: list[tuple[str, str]]) -> None:
    for label, value in facts:
        style = "red" if label == "GPUs lost" else None
        start = f"{label:{_LABEL_WIDTH}}"
        out.paragraph(value, start, style=style, narrowest=_LABEL_WIDTH + 20)


def _print_section(out: Output, section: diff_page.Section, limit: int) -> None:
    out.line()
    out.line(section.title, "bold")
    rows = section.rows[:limit]
    titles = [column.title for column in section.columns]
    if "CHANGE" in titles:
        width = out.width * 2 // (2 + len(titles))
        rows = [line for row in rows for line in _continued(row, titles.index("CHANGE"), width)]
    out.table(section.columns, rows)
    out.more(len(section.rows) - limit, "see --limit, --name and --json")


def _continued(row: list[str], at: int, width: int) -> Iterator[list[str]]:
    """The row, with the cell `at` broken at its commas and colons over several lines."""
    first, *parts = re.split(r"(?<=[,:]) ", row[at])
    lines = [first]
    for part in parts:
        if len(lines[-1]) + len(part) + 1 > width and len(lines) < _LINES_PER_ROW:
            lines.append(part)
        else:
            lines[-1] += f" {part}"
    for number, line in enumerate(lines):
        yield [line if n == at else "" if number else cell for n, cell in enumerate(row)]
