"""A comparison as a pull-request comment."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from gpuobj.analysis.diff.answer import CodeDiff, Diff
from gpuobj.cli.render import diff_page
from gpuobj.cli.render.diff_code import fenced, sentences
from gpuobj.cli.render.diff_page import Section
from gpuobj.cli.render.table import fitted_cells
from gpuobj.cli.render.text import and_more, cut_end, escape_controls
from gpuobj.model.names import family

# GitHub takes 65,536 characters. The tables and the list above them stay below that.
_BYTES_OF_TABLES = 35_000
_MOST_FACTS = 40
_LINE_WIDTH = 300
_CELL_WIDTH = 160
_OPEN_ROWS = 10
_MOST_DIFF_LINES, _MOST_SENTENCES, _DIFF_WIDTH = 30, 3, 110


def markdown_lines(answer: Diff, code: Iterable[CodeDiff] = ()) -> Iterator[str]:
    yield "### GPU code changes"
    for sentence in (diff_page.verdict(answer), diff_page.conclusion(answer)):
        if sentence:
            yield from ("", f"**{cut_end(sentence, _LINE_WIDTH)}**")
    notes = [("Warning", text) for text in answer.limitations]
    facts = [*diff_page.general_violations(answer), *diff_page.headline(answer), *notes]
    if facts:
        yield ""
    for label, value in facts[:_MOST_FACTS]:
        yield f"- **{label}:** {code_span(cut_end(escape_controls(value), _LINE_WIDTH))}"
    violations = diff_page.violations(answer, with_files=True)
    sections = [x for x in (violations, *diff_page.sections(answer, with_files=True)) if x.rows]
    for section in sections:
        yield from markdown_table(section, _BYTES_OF_TABLES // max(len(sections), 5))
    for each in code:
        yield from _folded(each)


def _folded(code: CodeDiff) -> Iterator[str]:
    """Of one target, and only if it is short."""
    texts = (each.text.splitlines() for each in code.targets if each.text)
    lines = next((each for each in texts if len(each) <= _MOST_DIFF_LINES), [])
    if lines := [*lines, *islice(sentences(code), _MOST_SENTENCES)]:
        name = cut_end(escape_controls(code.demangled_name or code.name), _CELL_WIDTH)
        yield from ("", "<details><summary>Changed instructions</summary>", "", code_span(name), "")
        ascii_lines = (each.encode("ascii", "backslashreplace").decode() for each in lines)
        yield from fenced([cut_end(escape_controls(each), _DIFF_WIDTH) for each in ascii_lines])
        yield from ("", "</details>")


def _grouped(section: Section) -> list[list[str]]:
    """A template's instances share the row of the first, which is the worst."""
    titles = [column.title for column in section.columns]
    at = next(number for number, title in enumerate(titles) if title != "GATE")
    groups: dict[object, list[list[str]]] = {}
    for number, row in enumerate(section.rows):
        template = family(row[at])
        is_instance = row[at].startswith("<", len(template)) and row[at].endswith(")")
        groups.setdefault((*row[:at], template) if is_instance else number, []).append(row)
    grouped = []
    for rows in groups.values():
        instances = len({row[at] for row in rows})
        if instances == 1:
            grouped += rows
            continue
        cells = [_joined(title, cells) for title, *cells in zip(titles, *rows, strict=True)]
        cells[at] = f"{instances:,} instances of {family(rows[0][at])}"
        grouped.append(cells)
    return grouped


def _joined(title: str, cells: list[str]) -> str:
    if title == "TARGETS":
        return " ".join(dict.fromkeys(" ".join(cells).split()))
    return cells[0] if len(set(cells)) == 1 else f"such as {cells[0]}"


def markdown_table(section: Section, room: int = _BYTES_OF_TABLES) -> Iterator[str]:
    rows = _grouped(section)
    state = " open" if len(rows) <= _OPEN_ROWS else ""
    yield from (
        "",
        f"<details{state}><summary>{section.title} ({len(section.rows):,})</summary>",
        "",
    )
    yield f"| {' | '.join(column.title.capitalize() for column in section.columns)} |"
    yield "|---" * len(section.columns) + "|"
    fitted = [
        fitted_cells(column, [escape_controls(row[at]) for row in rows], _CELL_WIDTH)
        for at, column in enumerate(section.columns)
    ]
    for shown, row in enumerate(rows):
        cells = (
            short.get(text) or cut_end(text, _CELL_WIDTH)
            for short, text in zip(fitted, map(escape_controls, row), strict=True)
        )
        line = f"| {' | '.join(map(_cell, cells))} |"
        room -= len(line.encode()) + 1
        if room < 0:
            yield from ("", and_more(len(rows) - shown, "`--json` lists all."))
            break
        yield line
    yield from ("", "</details>")


def _cell(text: str) -> str:
    """A table splits at bars even inside code, and a backslash could cancel their escape."""
    return code_span(re.sub(r"\\(?=\|)", r"\\x5c", text).replace("|", "\\|"))


def code_span(text: str) -> str:
    """In a code span nothing is markup, a link or a mention. Non-ASCII is spelled out."""
    spelled = text.encode("ascii", "backslashreplace").decode().replace("`", "\\x60")
    return f"`{cut_end(spelled, 2 * _LINE_WIDTH)}`" if text else ""
