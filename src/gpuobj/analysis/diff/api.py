"""`diff` and `save_baseline`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Annotated, Unpack

from msgspec.structs import replace

from gpuobj.analysis.diff.answer import Diff, SavedBaseline
from gpuobj.analysis.diff.baseline import MAGIC, baseline_lines
from gpuobj.analysis.diff.comparison import (
    DiffQuestion,
    Files,
    compare,
    side_of,
    unmatched_targets,
    unread_parts,
)
from gpuobj.analysis.diff.gates import GATES, parse_gates
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.sides import (
    Opened,
    open_side,
    request_for,
    require_one_standard_input,
)
from gpuobj.analysis.diff.snapshot import Filter, Snapshot
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input, Inputs, as_list
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.launching import GivenLaunch
from gpuobj.gpus.occupancy import check_launch
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import selection_of
from gpuobj.inventory.keywords import (
    GPU_NAMES,
    BlockSize,
    Driver,
    DynamicShared,
    KernelPattern,
    Kinds,
    Relocatable,
    Rocm,
    Targets,
)
from gpuobj.model.amounts import amount_of
from gpuobj.model.errors import MalformedError, NotFoundError, RequestError
from gpuobj.model.limitations import limitation
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Option, Words, option
from gpuobj.system.demangle import Demangler
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import require_writable, standard_stream, written_whole


def diff(
    old: Inputs,
    new: Inputs,
    *,
    fail_on: Annotated[
        Words,
        Option(
            "Fail on these gates, some with a threshold as in registers:8 or size:10%; regressions"
            f" is the recommended set. They are {', '.join(GATES)}.",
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
    driver: Driver = None,
    block_size: BlockSize = None,
    dynamic_shared: DynamicShared = 0,
    **options: Unpack[ReadOptions],
) -> Diff:
    """What changed from `old` to `new`. Each is any input, a saved report or a baseline.

    With `fail_on`, the answer is true if it has `passed`; what fails is in `violations`.
    """
    selection, software = selection_of(targets, kinds), Software.of(driver, rocm)
    launch = GivenLaunch(block_size, amount_of(dynamic_shared, option("dynamic_shared")))
    check_launch(*launch)
    wanted = Filter(selection.targets, selection.kinds, name)
    question = DiffQuestion(
        parse_gates(fail_on), software, lambda _: launch, wanted, _gpus(gpus), include_relocatable
    )
    name_pattern(name)
    require_one_standard_input(old, new)
    request = request_for(selection, features=question.needs_features)
    before, after = (
        open_side(as_list(each), request, options, include_relocatable=include_relocatable)
        for each in (old, new)
    )
    return compare(before, after, question)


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
    name_pattern(name)
    inputs = as_list(inputs)
    overwriting = baseline_overwriting(path, inputs, force=force)
    request = request_for(selection, features=True)
    side = open_side(inputs, request, options, include_relocatable=include_relocatable)
    return write_baseline(side, wanted, path, overwriting, force=force)


def baseline_overwriting(
    path: str | os.PathLike[str], inputs: list[Input], *, force: bool
) -> Overwriting:
    overwriting = Overwriting(inputs, force=force, is_own=lambda start: start.startswith(MAGIC))
    require_writable(path, overwriting)
    return overwriting


def write_baseline(
    side: Opened,
    wanted: Filter,
    path: str | os.PathLike[str],
    overwriting: Overwriting,
    *,
    force: bool,
) -> SavedBaseline:
    include_relocatable = side.snapshot.has_relocatable
    scope = Scope([wanted], (), include_relocatable=include_relocatable)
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
        lines = baseline_lines(Snapshot(files, wanted, include_relocatable, side.snapshot.lacks))
        output.writelines(f"{line}\n".encode() for line in lines)
    unmatched = unmatched_targets(wanted.targets, side.snapshot)
    if not names:
        unmatched.append("the baseline holds no kernel")
    return SavedBaseline(
        shown_path(os.fspath(path)),
        len(files),
        side_of(side, files, sum(len(file.kernels) for file in files.values())),
        [limitation("kernel-coverage-unknown", text) for text in unread_parts("the input", files)]
        + [limitation("selector-unmatched", text) for text in unmatched],
    )


def _keep_a_better_baseline(path: str, files: Files, *, has_kernels: bool) -> None:
    """A broken build must not become what later ones are held to."""
    if not os.path.isfile(path) or not os.path.getsize(path) or standard_stream(path):
        return
    kept = (
        f"so {shown_path(path)} is left as it was; use {option('force')} to save this all the same"
    )
    if unread := next(unread_parts("the input", files), None):
        raise MalformedError(f"{unread}, {kept}")
    if not has_kernels:
        raise NotFoundError(f"no kernel is selected, {kept}")


def _gpus(values: Words) -> Sequence[Gpu]:
    if not (names := split_list(values)):
        return ()
    from gpuobj.gpus.detect import select_gpus

    return select_gpus(names).gpus
