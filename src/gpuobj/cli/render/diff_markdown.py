"""A comparison as a pull-request comment."""

import re
from collections.abc import Iterator

from gpuobj.analysis.diff.answer import Diff
from gpuobj.cli.render import diff_page
from gpuobj.cli.render.diff_page import Section
from gpuobj.cli.render.table import fitted_cells
from gpuobj.cli.render.text import cut_end, escape_controls

# GitHub takes 65,536 characters. Five tables and the list above them stay below that.
_TABLE_BYTES = 7000
_MOST_FACTS = 40
_LINE_WIDTH = 300
_CELL_WIDTH = 160
_OPEN_ROWS = 10


def markdown_lines(answer: Diff) -> Iterator[str]:
    yield "### GPU code changes"
    for sentence in (diff_page.verdict(answer), diff_page.conclusion(answer)):
        if sentence:
            yield from ("", f"**{cut_end(sentence, _LINE_WIDTH)}**")
    notes = [("Warning", text) for text in answer.limitations]
    facts = [*diff_page.general_violations(answer), *diff_page.headline(answer), *notes]
    if facts:
        yield ""
    for label, value in facts[:_MOST_FACTS]:
        yield f"- **{label}:** {_code(cut_end(escape_controls(value), _LINE_WIDTH))}"
    for section in (diff_page.violations(answer), *diff_page.sections(answer)):
        if section.rows:
            yield from _table(section)


def _table(section: Section) -> Iterator[str]:
    state = " open" if len(section.rows) <= _OPEN_ROWS else ""
    yield from (
        "",
        f"<details{state}><summary>{section.title} ({len(section.rows):,})</summary>",
        "",
    )
    yield f"| {' | '.join(column.title.capitalize() for column in section.columns)} |"
    yield "|---" * len(section.columns) + "|"
    room = _TABLE_BYTES
    fitted = [
        fitted_cells(column, [escape_controls(row[at]) for row in section.rows], _CELL_WIDTH)
        for at, column in enumerate(section.columns)
    ]
    for shown, row in enumerate(section.rows):
        cells = (
            short.get(text) or cut_end(text, _CELL_WIDTH)
            for short, text in zip(fitted, map(escape_controls, row), strict=True)
        )
        line = f"| {' | '.join(map(_cell, cells))} |"
        room -= len(line.encode()) + 1
        if room < 0:
            yield from ("", f"... and {len(section.rows) - shown:,} more; `--json` lists all.")
            break
        yield line
    yield from ("", "</details>")


def _cell(text: str) -> str:
    """A table splits at bars even inside code, and a backslash could cancel their escape."""
    return _code(re.sub(r"\\(?=\|)", r"\\x5c", text).replace("|", "\\|"))


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention. Non-ASCII is spelled out."""
    spelled = text.encode("ascii", "backslashreplace").decode().replace("`", "\\x60")
    return f"`{cut_end(spelled, 2 * _LINE_WIDTH)}`" if text else ""
