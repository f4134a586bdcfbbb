"""`check`: reads the records of the inputs, and judges them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Unpack

from gpuobj.analysis.check.answer import CheckAnswer
from gpuobj.analysis.check.expectation import expectations, is_met
from gpuobj.analysis.check.gate import warnings
from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.check.judging import judge_files
from gpuobj.analysis.check.kernel_names import add_readable_names
from gpuobj.analysis.check.question import Question, Tolerance
from gpuobj.analysis.index.opening import named_paths, open_inventory
from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.gpus.build_lists import built_targets
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.inventory.answers import file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import CodeFile, code_files, with_moved_code_found
from gpuobj.inventory.cuts import Deletion
from gpuobj.inventory.keywords import GPU_NAMES, Driver, ForwardCompat, Ignore, Rocm
from gpuobj.inventory.scope import RecordScope, code_of_vendors
from gpuobj.inventory.system_rocm import with_system_rocm
from gpuobj.model.amounts import percentage_of
from gpuobj.model.options import Option, Words, option


def check(
    inputs: Inputs,
    *,
    gpus: Annotated[
        Words | None, Option(f"The GPUs, {GPU_NAMES}. By default, the common ones.", "NAME")
    ] = None,
    driver: Driver = None,
    ignore: Ignore = (),
    require_native: Annotated[bool, Option("Fail if anything is compiled at load.")] = False,
    allow_partial: Annotated[bool, Option("Pass if some kernels are missing.")] = False,
    deep: Annotated[
        bool, Option("Decode all the code, and name stubs and unregistered kernels.")
    ] = False,
    rocm: Rocm = None,
    forward_compat: ForwardCompat = False,
    allow_empty: Annotated[bool, Option("Pass if there is no GPU code at all.")] = False,
    min_share: Annotated[
        float | str | None,
        Option("Pass if at least this percentage of the kernels is covered.", "PERCENT"),
    ] = None,
    expect: Annotated[
        Words | None,
        Option(
            "Fail unless each file ships exactly these targets, such as 8.0;9.0+PTX or gfx942.",
            "LIST",
        ),
    ] = None,
    **options: Unpack[ReadOptions],
) -> CheckAnswer:
    """Whether the GPU code in `inputs` runs on each of `gpus`. An index may take their place.

    The answer is true if it has `passed`.
    """
    expected = None if expect is None else built_targets(expect)
    software = Software.of(driver, rocm, forward_compat=forward_compat)
    share = None if min_share is None else percentage_of(min_share, option("min_share"))
    gate = Tolerance(require_native, allow_partial, allow_empty, share)
    question = Question.of(gpus, software, gate, has_expectation=expected is not None)
    inputs = as_list(inputs)
    ignored = Ignored(ignore, named_paths(inputs))
    serving = Candidates(question.gpus, question.software, witnesses=False)
    scope = RecordScope(
        "kernels",
        code_of_vendors(() if expected else (gpu.vendor for gpu in question.gpus)),
        "of-gpu-code",
        deep,
        whole=None if deep or expected or question.ptx else serving,
        is_for_verdict=True,
    )
    with open_inventory(inputs, scope, options, ignored.keeps) as (records, tracker):
        files, deletions = code_files(records)
    raise_if_nothing_read(tracker)
    return answer_of(files, deletions, tracker, question, expected, ignored, deep=deep)


def answer_of(
    files: list[CodeFile],
    deletions: Sequence[Deletion],
    tracker: CoverageTracker,
    question: Question,
    expected: Sequence[str] | None,
    ignored: Ignored,
    *,
    deep: bool = False,
) -> CheckAnswer:
    software = with_system_rocm(question.software, files, tracker)
    named = frozenset(file.info.path for file in tracker.files if file.info.named)
    question = question._replace(software=software, named=named)
    verdicts = judge_files(files, deletions, question)
    expectation = None if expected is None else expectations(files, expected, question)
    add_readable_names(verdicts, expectation or [])
    passed = all(each.passed for each in verdicts) and is_met(expectation, files)
    statuses = [file for file in file_statuses(tracker) if ignored.keeps(file.path)]
    return CheckAnswer(
        verdicts=verdicts,
        passed=passed if question.is_gate else None,
        driver=question.software.driver,
        files=with_moved_code_found(statuses, files),
        counts=file_counts(tracker),
        ignored_files=len(ignored.paths),
        limitations=[
            *ignored.unmatched(),
            *question.notes,
            *tracker.notes,
            *warnings(verdicts, question.gate),
        ],
        rocm=spelled(software.rocm) if software.rocm else None,
        deep=deep,
        expectation=expectation,
    )
