"""One kernel's changed instructions, for a terminal or a pull-request comment."""

from collections.abc import Iterator

from gpuobj.analysis.diff.answer import CodeDiff
from gpuobj.cli.output import Output
from gpuobj.cli.render.text import escape_controls

_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def print_code_diff(out: Output, answer: CodeDiff) -> None:
    lines = [line for each in answer.targets for line in each.text.splitlines()]
    if out.format == "markdown":
        out.lines(fenced([*lines, *sentences(answer)]))
        return
    for line in lines:
        out.line(line, _COLOURS.get(line[0]))
    for sentence in sentences(answer):
        out.line(sentence)


def fenced(lines: list[str]) -> list[str]:
    """A line without a backtick cannot close the fence."""
    return ["```diff", *(escape_controls(line).replace("`", "'") for line in lines), "```"]


def sentences(answer: CodeDiff) -> Iterator[str]:
    causes: dict[str, list[str]] = {}
    for each in answer.targets:
        for cause in each.causes:
            causes.setdefault(cause, []).append(each.target)
    yield from (f"On {', '.join(targets)}, {cause}." for cause, targets in causes.items())
    for sentence, targets in (
        ("The code is the same on", [each.target for each in answer.targets if not each.changed]),
        ("Only OLD has code for", answer.only_old),
        ("Only NEW has code for", answer.only_new),
    ):
        if targets:
            yield f"{sentence} {', '.join(targets)}."
