"""`check`: reads the records of the inputs, and judges them."""

from collections.abc import Iterable
from typing import Unpack

from gpuobj.analysis.check.answer import CheckAnswer
from gpuobj.analysis.check.judging import judge_records
from gpuobj.analysis.check.question import Ignored, Question
from gpuobj.analysis.index.opening import reading_for
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.inventory.answers import Words, file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.reading import file_records, sampling_request


def check(
    inputs: Inputs,
    *,
    gpus: Words | None = None,
    driver: int | str | None = None,
    ignore: str | Iterable[str] = (),
    require_native: bool = False,
    allow_partial: bool = False,
    **options: Unpack[ReadOptions],
) -> CheckAnswer:
    """Whether the GPU code in `inputs` runs on each of `gpus`, by default the well-known ones.

    `driver` is an NVIDIA driver version; `gpus="auto"` detects it. `ignore` takes globs of files to
    leave out. `require_native` and `allow_partial` move the line that `passed` draws. An index
    may take the place of the inputs.
    """
    question = Question.of(gpus, driver, require_native=require_native, allow_partial=allow_partial)
    ignored = Ignored(ignore)
    inputs = as_list(inputs)
    with reading_for(inputs, sampling_request(question.gpus), options) as reading:
        sources = [source for source in reading.find(inputs) if ignored.keeps(source.shown)]
        records = (each for each in file_records(reading, sources) if ignored.keeps(each.path))
        verdicts = judge_records(records, question)
    raise_if_nothing_read(reading.tracker)
    return CheckAnswer(
        verdicts=verdicts,
        passed=all(each.passed for each in verdicts) if question.is_gate else None,
        driver=question.driver,
        files=[file for file in file_statuses(reading.tracker) if ignored.keeps(file.path)],
        counts=file_counts(reading.tracker),
        ignored_files=len(ignored.paths),
        limitations=ignored.unmatched(),
    )
