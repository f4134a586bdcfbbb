"""One kernel's changed instructions, for a terminal or a pull-request comment."""

from gpuobj.analysis.diff.answer import CodeDiff
from gpuobj.cli.output import Output

_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def print_code_diff(out: Output, answer: CodeDiff) -> None:
    lines = [line for each in answer.targets for line in each.text.splitlines()]
    if out.format == "markdown" and lines:
        # Every line starts with a mark, and one without a backtick cannot close the fence.
        lines = ["```diff", *(line.replace("`", "'") for line in lines), "```"]
    for line in lines:
        out.line(line, _COLOURS.get(line[0]))
    unseen = [each.target for each in answer.targets if each.changed and not each.text]
    for sentence, targets in (
        ("Only a callee, a literal or a launch setting changed on", unseen),
        ("The code is the same on", [each.target for each in answer.targets if not each.changed]),
        ("Only OLD has code for", answer.only_old),
        ("Only NEW has code for", answer.only_new),
    ):
        if targets:
            out.line(f"{sentence} {', '.join(targets)}.")
