"""Compares two opened sides, and applies the gates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.analysis.diff import reach, unrecorded
from gpuobj.analysis.diff.answer import Diff, NameChanges, Side, Violation
from gpuobj.analysis.diff.code_changes import CodeComparison
from gpuobj.analysis.diff.gates import Gate
from gpuobj.analysis.diff.kernels import KernelComparison
from gpuobj.analysis.diff.losses import Asked, gpu_changes
from gpuobj.analysis.diff.pairing import Sides, pair_files
from gpuobj.analysis.diff.scope import Scope, loaded_slots
from gpuobj.analysis.diff.sides import Opened
from gpuobj.analysis.diff.snapshot import FileFacts, Filter, Snapshot
from gpuobj.analysis.diff.violations import Judge
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.launching import GivenLaunch
from gpuobj.gpus.software import Software
from gpuobj.inventory.answers import unmatched_messages
from gpuobj.inventory.records import NOT_DECODED
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.options import option
from gpuobj.model.wording import counted, listed
from gpuobj.system.demangle import Demangler

Files = Mapping[str, FileFacts]
_MOST_GAPS = 3
_NEWER_GATES = ("launch", "stub", "features")


class DiffQuestion(NamedTuple):
    gates: Sequence[Gate]
    software: Software
    launch_of: Callable[[str], GivenLaunch]
    """By a kernel's raw name."""
    wanted: Filter = Filter()
    gpus: Sequence[Gpu] = ()
    include_relocatable: bool = False

    @property
    def needs_features(self) -> bool:
        return any(gate.name == "features" for gate in self.gates)


def compare(before: Opened, after: Opened, question: DiffQuestion) -> Diff:
    """What just one side records is taken out of the other's snapshot."""
    gates, software, launch_of, wanted, devices, include_relocatable = question
    saved = [side.snapshot.filter for side in (before, after)]
    filters = [wanted, *saved]
    scope = Scope(filters, devices, include_relocatable=include_relocatable, launch_of=launch_of)
    demangler = Demangler()
    lacking = before.snapshot.lacks | after.snapshot.lacks
    one_sided = before.snapshot.lacks ^ after.snapshot.lacks
    doubts: list[Violation] = []
    if "dynamic stacks" in one_sided:
        doubts += unrecorded.stack_doubts(after.snapshot, scope, demangler)
    unrecorded.forget(one_sided, before.snapshot, after.snapshot)
    sides = Sides(scope.narrow(before.snapshot), scope.narrow(after.snapshot))
    files = pair_files(*sides)
    compared = reach.gpus_to_compare(devices)
    gated = {gate.resource for gate in gates if gate.resource}
    kernels = KernelComparison(sides, files, scope, demangler, gated)
    code = CodeComparison(sides, kernels.pairs, files.pairs, scope, demangler)
    # Whether other GPUs keep a kernel shows only where their code is not filtered out.
    every_gpu = Scope(filters, (), include_relocatable=include_relocatable)
    whole = (
        Sides(*(every_gpu.narrow(side.snapshot) for side in (before, after))) if devices else sides
    )
    asked = Asked(tuple(compared), software, lacking)
    served = gpu_changes(whole, kernels.renames, asked)
    if "image needs" in one_sided:
        doubts += unrecorded.gpu_doubts(after.snapshot, whole, kernels.renames, asked, served)
    unread = [*unread_parts("OLD", sides.old), *unread_parts("NEW", sides.new)]
    unmatched = [
        *unmatched_targets(wanted.targets, before.snapshot, after.snapshot),
        *_unmatched_kernels(kernels, devices, sides.new),
    ]
    changes = Diff(
        targets=reach.target_changes(sides),
        gpus=served,
        min_driver=reach.driver_changes(sides, compared),
        min_rocm=[] if "image needs" in lacking else reach.rocm_changes(sides, compared),
        size=reach.size_change(sides),
        paths=NameChanges(_only_in(files.new, sides.new, sides.old), _only_in(files.old, *sides)),
        kernels=replace(kernels.changes, code_changed=code.kernels),
        data_changed=code.data,
        functions_changed=code.functions,
        symbols=code.symbols,
        builds=code.builds,
        code_not_compared=code.not_compared,
        copies_changed=kernels.copies_changed,
        gates=list(dict.fromkeys(gate.text for gate in gates)),
        passed=None,
        violations=[],
        limitations=[
            *(limitation("kernel-coverage-unknown", text) for text in unread),
            *(limitation("selector-unmatched", text) for text in unmatched),
            *_remarks(kernels, saved),
            *_code_not_compared(code.not_compared, before, after),
            *unrecorded.notes(lacking, is_gated=any(x.name in _NEWER_GATES for x in gates)),
        ],
        old=side_of(before, sides.old, kernels.old_count),
        new=side_of(after, sides.new, kernels.new_count),
    )
    if gates:
        changes.violations += [Violation("unreadable", text) for text in unread]
        changes.violations += [Violation("no-kernels", text) for text in unmatched]
        _apply(gates, Judge(changes, sides, kernels, code, scope, asked, demangler), doubts)
    return changes


def _apply(gates: Sequence[Gate], judge: Judge, doubts: list[Violation]) -> None:
    changes = judge.changes
    found = [violation for gate in gates for violation in judge.violations(gate)]
    found += [each for each in doubts if any(each.gate == gate.name for gate in gates)]
    for gate in () if changes.violations else gates:
        if not judge.kernels.old_count and gate.name != "size":
            name = gate.text if gate.is_lenient else gate.name
            changes.violations.append(Violation(name, "nothing was compared: OLD has no kernel"))
        elif (why := judge.why_nothing_compared(gate)) and gate.is_lenient:
            changes.passed_over.append(gate.name)
        elif why:
            changes.violations.append(Violation(gate.name, f"nothing was compared: {why}"))
    for field, count in sorted(judge.kernels.unknown.items()):
        if field not in changes.passed_over:
            text = f"kernels not checked for {field}, which neither side records: {count:,}"
            changes.limitations.append(limitation("not-recorded", text))
    if (count := judge.harms.features["unknown"]) and "stubs" not in judge.asked.left_out:
        text = (
            f"changed kernels not checked for features: {count:,}; AMD's need llvm-objdump, and"
            " NVIDIA's are read from sm_70 on"
        )
        changes.limitations.append(limitation("not-recorded", text))
    changes.violations = [*dict.fromkeys(changes.violations), *found]
    changes.passed = not changes.violations


def side_of(opened: Opened, files: Files, kernel_count: int) -> Side:
    complete = not any(file.gaps for file in files.values())
    return Side(opened.form, kernel_count, complete, opened.files, opened.counts)


def _only_in(paths: list[str], ours: Files, theirs: Files) -> list[str]:
    if reach.is_blind(theirs.values()):
        return []
    return [at for at in paths if ours[at].stored]


def unread_parts(side: str, files: Files) -> Iterator[str]:
    codes = {path: {gap.code for gap in files[path].gaps} for path in sorted(files)}
    if any(NOT_DECODED in found for found in codes.values()):
        yield f"{side} is a report that lacks kernels; make it with {option('analysis', 'kernels')}"
    damaged = [
        f"{path} ({', '.join(sorted(rest))})"
        for path, found in codes.items()
        if (rest := found - {NOT_DECODED})
    ]
    if damaged:
        yield f"{side} could not be read whole: {listed(damaged, _MOST_GAPS)}"


def unmatched_targets(selectors: Sequence[str], *snapshots: Snapshot) -> list[str]:
    slots = {slot for each in snapshots for file in each.files.values() for slot in file.stored}
    return unmatched_messages(selectors, {(s.target, s.kind) for s in slots if s.target})


def _unmatched_kernels(kernels: KernelComparison, gpus: Sequence[Gpu], new: Files) -> Iterator[str]:
    if any(file.gaps for file in new.values()):
        return
    if not kernels.new_count:
        yield f"{'NEW has no' if kernels.old_count else 'neither side has a'} kernel to compare"
        return
    for gpu in gpus:
        if not any(loaded_slots(gpu, kernel) for kernel in kernels.new_kernels):
            yield f"NEW has no kernel that {gpu.name} would load"


def _remarks(kernels: KernelComparison, saved: list[Filter]) -> Iterator[Limitation]:
    if kernels.unsure:
        yield limitation(
            "kernel-coverage-unknown",
            f"kernels that may be in the unread part, and so are not listed: {kernels.unsure:,}",
        )
    for each in dict.fromkeys(saved):
        parts = [*each.targets, *each.kinds]
        if each.name:
            parts.append(f"names matching {each.name}")
        if parts:
            yield limitation("not-recorded", f"the baseline covers only {', '.join(parts)}")


def _code_not_compared(count: int, *sides: Opened) -> Iterator[Limitation]:
    if any("code" in side.snapshot.lacks for side in sides):
        why = unrecorded.NO_CODE
    elif any(side.form == "report" for side in sides):
        why = "a report does not record it; compare the binary or a baseline"
    else:
        why = "it could not be read, or the baseline was made from a report"
    if count:
        kernels = counted(count, "kernel")
        yield limitation("not-recorded", f"the code of {kernels} was not compared: {why}")
