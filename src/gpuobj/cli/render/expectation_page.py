"""The answer of `check --expect`, for people."""

from gpuobj.analysis.check.answer import CheckAnswer, Expectation
from gpuobj.cli.output import SCREENFUL, Output
from gpuobj.cli.render.name_labels import shorten_apart
from gpuobj.cli.render.text import shown
from gpuobj.inventory.answers import met_damage
from gpuobj.inventory.units import EXAMPLES
from gpuobj.model.wording import counted, listed

_MOST_TARGETS = 40


def differing(answer: CheckAnswer) -> list[Expectation]:
    return [each for each in answer.expectation or () if not each.is_met]


def _has_unread_code(answer: CheckAnswer) -> bool:
    """Where a GPU fails too, `passed` does not tell."""
    if all(each.passed for each in answer.verdicts):
        return not answer.passed
    return met_damage(answer.files)


def print_expectation(out: Output, answer: CheckAnswer, *, all_files: bool) -> None:
    if answer.expectation is None:
        return
    if answer.verdicts:
        out.line()
    wrong = differing(answer)
    kept = wrong if all_files else wrong[: SCREENFUL // 3]
    for each in kept:
        is_nowhere = each.path is None and not each.extra and each is answer.expectation[-1]
        out.line("In the inputs as a whole" if is_nowhere else shown(each.path), "bold")
        for label, targets in (("Missing:", each.missing), ("Extra:", each.extra)):
            if targets:
                out.line(f"  {label:9}{listed(targets, _MOST_TARGETS)}")
        for reason in each.reasons:
            out.line(f"  {'Cause:':9}{reason}")
        if each.missing_examples:
            names = shorten_apart(each.missing_examples, out.width // EXAMPLES - 6, brief=True)
            out.line(f"  {'Such as:':9}{', '.join(names.values())}")
    hidden = len(wrong) - len(kept)
    out.more(hidden, "--all-files lists all", "more file" if hidden == 1 else "more files")
    if wrong:
        out.line("The targets are not those expected.", "red")
    elif _has_unread_code(answer):
        out.line("What could be read has the expected targets, but some code could not.", "red")
    elif answer.expectation:
        files = counted(len(answer.expectation), "file")
        out.line(f"The targets are exactly those expected, in {files}.", "green")
    else:
        out.line("There are no GPU kernels, which --allow-empty passes.")
