"""`gate`: asks the questions of `check`, `size` and `diff` of one reading."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from glob import escape, glob
from typing import Annotated, Unpack

from msgspec.structs import replace

from gpuobj.analysis.check.answer import CheckAnswer
from gpuobj.analysis.check.api import answer_of
from gpuobj.analysis.check.expectation import is_unread
from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.check.question import Question, Tolerance
from gpuobj.analysis.diff.answer import Violation
from gpuobj.analysis.diff.api import baseline_overwriting, write_baseline
from gpuobj.analysis.diff.comparison import DiffQuestion, compare, unread_parts
from gpuobj.analysis.diff.fingerprints import fingerprints_with_lines
from gpuobj.analysis.diff.gates import REGRESSIONS, parse_gates
from gpuobj.analysis.diff.sides import open_side, read_binaries, request_for
from gpuobj.analysis.diff.snapshot import FileFacts, Filter, Snapshot, Unread
from gpuobj.analysis.gate.answer import GateAnswer, GateViolation
from gpuobj.analysis.gate.kernel_rules import Rule, RuledKernels
from gpuobj.analysis.gate.policy import Acceptance, Policy, read_policy
from gpuobj.analysis.size.answer import SizeBudget
from gpuobj.analysis.size.api import budget_of
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Selection
from gpuobj.engine.sources import Input, Inputs, as_list
from gpuobj.gpus.build_lists import built_targets
from gpuobj.gpus.software import Software
from gpuobj.inventory.code_files import code_files
from gpuobj.model.amounts import amount_of
from gpuobj.model.errors import NotFoundError, RequestError, naming
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Option, as_words, option
from gpuobj.system.demangle import Demangler
from gpuobj.system.files import Roots, shown_path


def gate(
    inputs: Inputs = (),
    *,
    config: Annotated[
        str | os.PathLike[str] | None,
        Option("The file with the policy. By default, the nearest that has one.", "FILE"),
    ] = None,
    update_baseline: Annotated[
        bool, Option("Write the baseline in place of comparing with it.", writes=True)
    ] = False,
    **options: Unpack[ReadOptions],
) -> GateAnswer:
    """Apply `[tool.gpuobj]` of a pyproject.toml, or a gpuobj.toml, to its paths or to `inputs`.

    The answer is true if it has `passed`.
    """
    policy, config = read_policy(config, Roots(options.get("roots")))
    folder = os.path.dirname(config)
    with naming(shown_path(config)):
        software = Software.of(policy.driver, policy.rocm)
        expected = None if policy.expect is None else built_targets(policy.expect)
        question = Question.of(policy.gpus, software, Tolerance(), has_expectation=True)
        budget = None if policy.budget is None else amount_of(policy.budget, "budget")
        rules = [Rule.of(each) for each in policy.kernels]
        gates = parse_gates(policy.fail_on or REGRESSIONS)
        inputs = as_list(inputs) or _paths(policy, folder, may_list=not options.get("roots"))
    baseline = _baseline(policy, folder, update=update_baseline)
    overwriting = baseline_overwriting(baseline, inputs, force=False) if update_baseline else None
    features = bool(baseline) or any(each.uses or each.never_uses for each in rules)
    request = request_for(Selection(), features=features)
    needs = replace(request.needs, dynamic_shared=any(each.least_occupancy for each in rules))
    with Reading(replace(request, needs=needs, probe=fingerprints_with_lines), options) as reading:
        sources = reading.find(inputs)
        side, records = read_binaries(reading, inputs, sources)
    files, deletions = code_files(records)
    checked = answer_of(files, deletions, reading.tracker, question, expected, Ignored((), []))
    with naming(shown_path(config)):
        ruled = RuledKernels(rules, side.snapshot, question.gpus)
    found = [*_of_check(checked), *ruled.violations()]
    if budget is not None:
        found += _of_budget(budget_of(budget, sources, side.files))
    limitations = checked.limitations
    if baseline and not overwriting:
        old = open_side([baseline], request, options)
        changes = compare(old, side, DiffQuestion(gates, question.software, ruled.launch_of))
        found, limitations = found + changes.violations, limitations + changes.limitations
    else:
        found += _unread(side.snapshot, needs_kernels=bool(baseline or rules))
    if overwriting:
        saved = write_baseline(side, Filter(), baseline, overwriting, force=False)
        limitations = limitations + saved.limitations
    if expected and all(each.gate != "unreadable" for each in found):
        message = "some code is damaged, or is not for the target that its container names"
        found += (
            Violation("unreadable", message, path=f.path.shown) for f in files if is_unread(f)
        )
    if not (found or side.counts.read):
        found.append(Violation("no-kernels", "the inputs hold no file"))
    violations = _merged(found, side.snapshot)
    unneeded = _accept(policy.accept, violations)
    return GateAnswer(
        passed=all(each.reason for each in violations),
        violations=[each for each in violations if not each.reason],
        accepted=[each for each in violations if each.reason],
        unneeded=[] if update_baseline else unneeded,
        checked=list(_parts(policy, is_compared=not update_baseline)),
        config=shown_path(config),
        saved_baseline=shown_path(baseline) if update_baseline else None,
        files=checked.files,
        counts=side.counts,
        limitations=list(dict.fromkeys(limitations)),
    )


def _paths(policy: Policy, folder: str, *, may_list: bool) -> list[Input]:
    """A pattern that matches nothing stays, and is then a file that is not found."""
    if not (patterns := as_words(policy.paths)):
        raise RequestError("the policy has no paths, and none is given")
    found: list[Input] = []
    for each in patterns:
        path = os.path.join(folder, each)
        is_pattern = may_list and not os.path.lexists(path)
        matches = glob(os.path.join(escape(folder), each), recursive=True) if is_pattern else []
        found += sorted(matches) or [path]
    return found


def _baseline(policy: Policy, folder: str, *, update: bool) -> str:
    if policy.baseline is None:
        if update:
            raise RequestError("the policy names no baseline to write")
        return ""
    path = os.path.join(folder, policy.baseline)
    if not update and not os.path.lexists(path):
        how = option("update_baseline")
        raise NotFoundError(f"the baseline {shown_path(path)} does not exist; write it with {how}")
    return path


def _parts(policy: Policy, *, is_compared: bool) -> Iterator[str]:
    parts = {"gpus": policy.gpus, "expect": policy.expect, "budget": policy.budget}
    yield from (name for name, value in parts.items() if value is not None)
    if policy.kernels:
        yield "kernels"
    if policy.baseline and is_compared:
        yield from as_words(policy.fail_on or REGRESSIONS)


def _of_check(answer: CheckAnswer) -> Iterator[Violation]:
    for each in answer.verdicts:
        if not each.passed:
            worst = next((file.path for file in each.files if not file), None)
            verdict = "" if each.verdict == "no" else f"{each.verdict}: "
            message = f"{verdict}{each.gate_reason or each.reason}"
            yield Violation("gpus", message, target=each.gpu, path=worst)
    for file in answer.expectation or ():
        for message, targets in (("missing", file.missing), ("not expected", file.extra)):
            yield from (Violation("expect", message, target=x, path=file.path) for x in targets)
        yield from (Violation("expect", reason, path=file.path) for reason in file.reasons)


def _unread(snapshot: Snapshot, *, needs_kernels: bool) -> Iterator[Violation]:
    """Of LTO-IR and bitcode, only the kernels are unknown."""

    def matters(gap: Unread) -> bool:
        return needs_kernels or gap.slot is None or gap.slot.kind in KERNEL_KINDS

    files = {at: FileFacts(gaps=set(filter(matters, x.gaps))) for at, x in snapshot.files.items()}
    return (Violation("unreadable", text) for text in unread_parts("the input", files))


def _of_budget(budget: SizeBudget) -> Iterator[Violation]:
    if not budget.passed:
        used, limit = budget.used_bytes, budget.limit_bytes
        doubt = "" if budget.passed is False else "not all could be read; "
        yield Violation(
            "budget", f"{doubt}the files take {used:,} bytes, and the budget is {limit:,}"
        )


def _merged(found: Iterable[Violation], snapshot: Snapshot) -> list[GateViolation]:
    """Those that differ only in their target become one."""
    targets: dict[tuple[str, str | None, str | None, str], dict[str | None, None]] = {}
    for each in found:
        targets.setdefault((each.gate, each.name, each.path, each.message), {})[each.target] = None
    names = list({name for _, name, _, _ in targets if name})
    readable = dict(zip(names, Demangler().demangle(names), strict=True))
    merged = []
    for (gate_name, name, path, message), on in targets.items():
        kernel, file = name and (readable[name] or name), snapshot.files.get(path or "")
        line = file.first_lines.get(name) if file and name else None
        merged.append(
            GateViolation(gate_name, kernel, path, [*filter(None, on)], message, name, line)
        )
    return merged


def _accept(exceptions: Sequence[Acceptance], violations: list[GateViolation]) -> list[str]:
    """Gives each accepted violation its reason, and returns the exceptions that accept none."""
    unneeded = []
    for exception in exceptions:
        pattern = name_pattern(exception.name)
        accepted = [
            each
            for each in violations
            if each.gate == exception.gate
            and (pattern is None or (each.name and pattern.matches(each.name, each.kernel)))
        ]
        for each in accepted:
            each.reason = each.reason or exception.reason
        if not accepted:
            unneeded.append(str(exception))
    return unneeded
