"""The release gate: each file ships exactly the targets that its build claims."""

from collections.abc import Iterable, Sequence

from gpuobj.analysis.check.answer import Expectation
from gpuobj.analysis.check.claims import in_words, lacking
from gpuobj.analysis.check.question import Question
from gpuobj.gpus.targets import in_natural_order, parse_target
from gpuobj.inventory.code_files import CodeFile, counting_files
from gpuobj.inventory.units import EXAMPLES
from gpuobj.model.kinds import Maker, is_foreign


def expectations(
    files: Sequence[CodeFile], expected: Sequence[str], question: Question
) -> list[Expectation]:
    """Where a list names both vendors' targets, a file answers for those it has code for."""
    found, shipped = [], set[Maker | None]()
    claimed = _vendors(expected)
    ours = [file for file in files if file.targets]
    unlinked = {
        id(f) for f in counting_files(ours, question.named) if f.is_link_only or f.lacks_device_link
    }
    for file in ours:
        vendors = _vendors(file.targets) & claimed or claimed
        shipped |= vendors
        owed = [target for target in expected if _vendor(target) in vendors]
        gaps = {t: list(lacking(file.units, t)) for t in owed if t in file.targets}
        missing = [target for target in owed if target not in file.targets or gaps[target]]
        extra = file.targets.difference(expected)
        reasons = [in_words(groups, target) for target, groups in gaps.items() if groups]
        if id(file) in unlinked:
            reasons.append("its code was never device-linked")
        examples = {name: None for each in gaps.values() for g in each for name in g.examples}
        found.append(
            Expectation(
                file.path.shown,
                in_natural_order(missing),
                in_natural_order(extra),
                reasons,
                list(examples)[:EXAMPLES],
            )
        )
    nowhere = [target for target in expected if _vendor(target) not in shipped]
    if nowhere and (files or not question.gate.allow_empty):
        found.append(Expectation(None, in_natural_order(nowhere), []))
    return found


def is_met(found: Sequence[Expectation] | None, files: Sequence[CodeFile]) -> bool:
    """What could not be read may hold any target."""
    if found is None:
        return True
    return all(each.is_met for each in found) and not any(map(is_unread, files))


def is_unread(file: CodeFile) -> bool:
    ours = (image for image in file.images if not is_foreign(image.vendor))
    return any(image.absence == "unlisted" or image.damaged for image in ours)


def _vendor(selector: str) -> Maker | None:
    target = parse_target(selector)
    return target.maker if target else None


def _vendors(selectors: Iterable[str]) -> set[Maker | None]:
    return set(map(_vendor, selectors))
