"""`check`: reads the records of the inputs, and judges them."""

from collections.abc import Iterable
from typing import Unpack

from gpuobj.analysis.check.answer import CheckAnswer
from gpuobj.analysis.check.expectation import expectations, is_met
from gpuobj.analysis.check.gate import warnings
from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.check.judging import judge_files
from gpuobj.analysis.check.kernel_names import add_readable_names
from gpuobj.analysis.check.question import Gate, Question
from gpuobj.analysis.index.opening import named_paths, open_inventory
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.gpus.build_lists import built_targets
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.inventory.answers import Words, file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import code_files, with_moved_code_found
from gpuobj.inventory.scope import Survey, code_of_vendors
from gpuobj.inventory.system_rocm import with_system_rocm


def check(
    inputs: Inputs,
    *,
    gpus: Words | None = None,
    driver: int | str | None = None,
    ignore: str | Iterable[str] = (),
    require_native: bool = False,
    allow_partial: bool = False,
    deep: bool = False,
    rocm: str | None = None,
    forward_compat: bool = False,
    allow_empty: bool = False,
    min_share: float | None = None,
    expect: Words | None = None,
    **options: Unpack[ReadOptions],
) -> CheckAnswer:
    """Whether the GPU code in `inputs` runs on each of `gpus`, by default the well-known ones.

    `driver` and `rocm` are versions; `gpus="auto"` detects the driver. `deep` decodes all the
    code, and names stubs and unregistered kernels. `ignore` takes globs of files to leave out.
    `require_native`, `allow_partial`, `allow_empty` and `min_share` (a percentage) move the line
    that `passed` draws. With `expect`, every kernel must ship for exactly those targets. An index
    may take the place of the inputs.
    """
    expected = None if expect is None else built_targets(expect)
    software = Software.of(driver, rocm, forward_compat=forward_compat)
    gate = Gate(require_native, allow_partial, allow_empty, min_share)
    question = Question.of(gpus, software, gate, has_expectation=expected is not None)
    inputs = as_list(inputs)
    ignored = Ignored(ignore, named_paths(inputs))
    serving = Candidates(question.gpus, question.software, witnesses=False)
    survey = Survey(
        "kernels",
        code_of_vendors(() if expected else (gpu.vendor for gpu in question.gpus)),
        "of-gpu-code",
        deep,
        whole=None if deep or expected or question.ptx else serving,
        is_for_verdict=True,
    )
    with open_inventory(inputs, survey, options, ignored.keeps) as (records, tracker):
        files, deletions = code_files(records)
    raise_if_nothing_read(tracker)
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
            *warnings(verdicts, gate),
        ],
        rocm=spelled(software.rocm) if software.rocm else None,
        deep=deep,
        expectation=expectation,
    )
