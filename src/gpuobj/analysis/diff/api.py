"""`diff` and `save_baseline`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Unpack

from msgspec.structs import replace

from gpuobj.analysis.diff import reach, unrecorded
from gpuobj.analysis.diff.answer import Diff, NameChanges, SavedBaseline, Side, Violation
from gpuobj.analysis.diff.baseline import MAGIC, baseline_lines
from gpuobj.analysis.diff.code_changes import CodeComparison
from gpuobj.analysis.diff.gates import GATES, Judge, parse_gates
from gpuobj.analysis.diff.kernels import KernelComparison
from gpuobj.analysis.diff.losses import Asked, gpu_changes
from gpuobj.analysis.diff.pairing import Sides, pair_files
from gpuobj.analysis.diff.scope import Scope, loaded_slots
from gpuobj.analysis.diff.sides import (
    Opened,
    open_side,
    require_one_standard_input,
)
from gpuobj.analysis.diff.snapshot import FileFacts, Filter, Snapshot
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import name_pattern, selection_of, unmatched_messages
from gpuobj.inventory.keywords import GPU_NAMES, KernelPattern, Kinds, Relocatable, Rocm, Targets
from gpuobj.inventory.records import NOT_DECODED
from gpuobj.model.errors import MalformedError, NotFoundError, RequestError
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.options import Option, Words, option
from gpuobj.model.wording import counted, listed
from gpuobj.system.demangle import Demangler
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import require_writable, standard_stream, written_whole

_Files = Mapping[str, FileFacts]
_MOST_GAPS = 3


def diff(
    old: Inputs,
    new: Inputs,
    *,
    fail_on: Annotated[
        Words,
        Option(
            "Fail on these gates, some with a threshold as in registers:8 or size:10%."
            f" They are {', '.join(GATES)}.",
            "GATE",
        ),
    ] = (),
    targets: Targets = (),
    kinds: Kinds = (),
    name: KernelPattern = None,
    gpus: Annotated[
        Words, Option(f"Compare the code that these GPUs load, {GPU_NAMES}.", "NAME")
    ] = (),
    include_relocatable: Relocatable = False,
    rocm: Rocm = None,
    **options: Unpack[ReadOptions],
) -> Diff:
    """What changed from `old` to `new`. Each is any input, a saved report or a baseline.

    With `fail_on`, the answer is true if it has `passed`; what fails is in `violations`.
    """
    gates, selection, devices = parse_gates(fail_on), selection_of(targets, kinds), _gpus(gpus)
    software = Software.of(None, rocm)
    name_pattern(name)
    require_one_standard_input(old, new)
    before, after = (
        open_side(as_list(each), selection, options, include_relocatable=include_relocatable)
        for each in (old, new)
    )
    saved = [side.snapshot.filter for side in (before, after)]
    filters = [Filter(selection.targets, selection.kinds, name), *saved]
    scope = Scope(filters, devices, include_relocatable=include_relocatable)
    demangler = Demangler()
    lacking = before.snapshot.lacks | after.snapshot.lacks
    one_sided = before.snapshot.lacks ^ after.snapshot.lacks
    doubts: list[Violation] = []
    if "dynamic stacks" in one_sided:
        doubts += unrecorded.stack_doubts(after.snapshot, scope, demangler)
        unrecorded.forget_dynamic_stacks(before.snapshot, after.snapshot)
    sides = Sides(scope.narrow(before.snapshot), scope.narrow(after.snapshot))
    files = pair_files(*sides)
    compared = reach.gpus_to_compare(devices)
    size = reach.size_change(sides)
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
    judge = Judge(served, size, kernels, code, demangler, whole_files=not scope.selects_code)
    violations = [violation for gate in gates for violation in judge.violations(gate)]
    violations += [each for each in doubts if any(each.gate == gate.name for gate in gates)]
    unread = [*_unread("OLD", sides.old), *_unread("NEW", sides.new)]
    unmatched = [
        *_unmatched_targets(selection.targets, before.snapshot, after.snapshot),
        *_unmatched_kernels(kernels, devices, sides.new),
    ]
    closed = [Violation("unreadable", text) for text in unread]
    closed += [Violation("no-kernels", text) for text in unmatched]
    closed = closed or [each for gate in gates for each in judge.emptiness(gate)]
    limitations = [
        *(limitation("kernel-coverage-unknown", text) for text in unread),
        *(limitation("selector-unmatched", text) for text in unmatched),
        *_remarks(kernels, saved),
        *_code_not_compared(code.not_compared, before, after),
    ]
    if lacking:
        limitations.append(unrecorded.NOTE)
    return Diff(
        targets=reach.target_changes(sides),
        gpus=served,
        min_driver=reach.driver_changes(sides, compared),
        min_rocm=[] if "image needs" in lacking else reach.rocm_changes(sides, compared),
        size=size,
        paths=NameChanges(_only_in(files.new, sides.new, sides.old), _only_in(files.old, *sides)),
        kernels=replace(kernels.changes, code_changed=code.kernels),
        data_changed=code.data,
        functions_changed=code.functions,
        symbols=code.symbols,
        builds=code.builds,
        code_not_compared=code.not_compared,
        gates=[gate.text for gate in gates],
        passed=not (closed or violations) if gates else None,
        violations=closed + violations if gates else [],
        limitations=limitations,
        old=_side(before, sides.old, kernels.old_count),
        new=_side(after, sides.new, kernels.new_count),
    )


def save_baseline(
    inputs: Inputs,
    path: str | os.PathLike[str],
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    name: KernelPattern = None,
    include_relocatable: Relocatable = False,
    force: Annotated[bool, Option("Let the baseline replace any file but an input.")] = False,
    **options: Unpack[ReadOptions],
) -> SavedBaseline:
    """Write all that `diff` needs to know of `inputs`. The file appears whole or not at all.

    The filters are saved with it, and apply to whatever it is compared with. An existing baseline
    is not replaced by one that is empty or could not be read whole, unless `force` is given.
    """
    selection = selection_of(targets, kinds)
    wanted = Filter(selection.targets, selection.kinds, name)
    scope = Scope([wanted], (), include_relocatable=include_relocatable)
    inputs = as_list(inputs)
    overwriting = Overwriting(inputs, force=force, is_own=lambda start: start.startswith(MAGIC))
    require_writable(path, overwriting)
    side = open_side(inputs, selection, options, include_relocatable=include_relocatable)
    if side.form == "baseline":
        raise RequestError("the input is a baseline already; the file to write comes first")
    for file in side.files:
        if file.named and file.error:
            raise file.error.as_error(file.path)
    files = dict(scope.narrow(side.snapshot))
    demangler = Demangler()
    names = scope.matching((n for file in files.values() for n in file.kernels), demangler)
    others = scope.matching((k.name for file in files.values() for k in file.symbols), demangler)
    for at, facts in files.items():
        files[at] = replace(
            facts,
            kernels={n: k for n, k in facts.kernels.items() if n in names},
            symbols={key: code for key, code in facts.symbols.items() if key.name in others},
        )
    if not force:
        _keep_a_better_baseline(os.fspath(path), files, has_kernels=bool(names))
    with written_whole(path, overwriting) as output:
        lines = baseline_lines(Snapshot(files, wanted, include_relocatable))
        output.writelines(f"{line}\n".encode() for line in lines)
    unmatched = _unmatched_targets(selection.targets, side.snapshot)
    if not names:
        unmatched.append("the baseline holds no kernel")
    return SavedBaseline(
        shown_path(os.fspath(path)),
        len(files),
        _side(side, files, sum(len(file.kernels) for file in files.values())),
        [limitation("kernel-coverage-unknown", text) for text in _unread("the input", files)]
        + [limitation("selector-unmatched", text) for text in unmatched],
    )


def _keep_a_better_baseline(path: str, files: _Files, *, has_kernels: bool) -> None:
    """A broken build must not become what later ones are held to."""
    if not os.path.isfile(path) or not os.path.getsize(path) or standard_stream(path):
        return
    kept = (
        f"so {shown_path(path)} is left as it was; use {option('force')} to save this all the same"
    )
    if unread := next(_unread("the input", files), None):
        raise MalformedError(f"{unread}, {kept}")
    if not has_kernels:
        raise NotFoundError(f"no kernel is selected, {kept}")


def _gpus(values: Words) -> Sequence[Gpu]:
    if not (names := split_list(values)):
        return ()
    from gpuobj.gpus.detect import select_gpus

    return select_gpus(names).gpus


def _side(opened: Opened, files: _Files, kernel_count: int) -> Side:
    complete = not any(file.gaps for file in files.values())
    return Side(opened.form, kernel_count, complete, opened.files, opened.counts)


def _only_in(paths: list[str], ours: _Files, theirs: _Files) -> list[str]:
    if reach.is_blind(theirs.values()):
        return []
    return [at for at in paths if ours[at].stored]


def _unread(side: str, files: _Files) -> Iterator[str]:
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


def _unmatched_targets(selectors: Sequence[str], *snapshots: Snapshot) -> list[str]:
    slots = {slot for each in snapshots for file in each.files.values() for slot in file.stored}
    return unmatched_messages(selectors, {(s.target, s.kind) for s in slots if s.target})


def _unmatched_kernels(
    kernels: KernelComparison, gpus: Sequence[Gpu], new: _Files
) -> Iterator[str]:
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
    for field, count in sorted(kernels.unknown.items()):
        text = f"kernels not checked for {field}, which neither side records: {count:,}"
        yield limitation("not-recorded", text)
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
