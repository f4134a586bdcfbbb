"""The answer of `doctor`, for people and as flat rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

from msgspec.structs import asdict

from gpuobj.analysis.doctor.answer import DoctorAnswer, GpuDiagnosis, PackageDiagnosis
from gpuobj.cli.output import Output
from gpuobj.cli.render.text import cut_start, escape_controls, wrapped
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import parse_target
from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.wording import counted, listed

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_COUNTED = {"fail": "fail", "warn": "with a warning", "ok": "ok"}
_MOST_ROWS = 16
_MOST_NAMES = 20
_WIDEST_NAME = 34
_STATUS_WIDTH = 6


def print_answer(out: Output, answer: DoctorAnswer, *, all_packages: bool) -> None:
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        _print_page(out, answer, all_packages=all_packages)
    else:
        rows = [
            SimpleNamespace(gpu=gpu.gpu, target=gpu.target, **asdict(package))
            for gpu in answer.gpus
            for package in gpu.packages
        ]
        out.rows(["gpu", "target", *PackageDiagnosis.__struct_fields__], rows)


def _print_page(out: Output, answer: DoctorAnswer, *, all_packages: bool) -> None:
    if answer.environment:
        out.line(f"Examined the active environment, {answer.environment}")
    for number, gpu in enumerate(answer.gpus):
        if number:
            out.line()
        _print_heading(out, gpu, answer)
        rows = [each for each in gpu.packages if all_packages or not each.pulled_in_by]
        fine = [each for each in rows if each.status == "ok"]
        is_crowded = len(rows) * len(answer.gpus) > _MOST_ROWS and not all_packages
        kept = [each for each in rows if each.status != "ok"] if is_crowded else rows
        width = min(_WIDEST_NAME, max((len(_label(each)) for each in kept), default=0))
        for row in kept:
            _print_row(out, row, gpu.packages if not all_packages else (), width)
        if is_crowded and fine:
            names = listed((each.name for each in fine), _MOST_NAMES)
            _print_wrapped(out, "ok", "", [f"{names}; --all-packages says more"])


def _print_heading(out: Output, gpu: GpuDiagnosis, answer: DoctorAnswer) -> None:
    name = gpu.gpu if gpu.gpu == gpu.target else f"{gpu.gpu} ({gpu.target})"
    target = parse_target(gpu.target)
    if target and (
        software := VENDORS[target.maker].named(Software.of(answer.driver, answer.rocm))
    ):
        name += f" with {software}"
    counts = Counter(each.status for each in gpu.packages)
    tally = ", ".join(f"{count:,} {_COUNTED[status]}" for status, count in counts.items())
    summary = f"{counted(len(gpu.packages), 'package')} with GPU code: {tally}"
    if not counts:
        is_whole = not answer.counts.unreadable and all(
            file.coverage.discovery == "complete" for file in answer.files
        )
        summary = f"no package {'' if is_whole else 'that could be read '}has CUDA or HIP kernels"
    status = out.styled(gpu.status, _COLOURS[gpu.status])
    out.lines([f"{out.styled(escape_controls(name), 'bold')}: {status}; {summary}"])


def _label(row: PackageDiagnosis) -> str:
    return escape_controls(f"{row.name} {row.version}" if row.version else row.name)


def _print_row(
    out: Output, row: PackageDiagnosis, others: Sequence[PackageDiagnosis], width: int
) -> None:
    label = _label(row)
    if len(label) > width:
        label = cut_start(escape_controls(row.name), width)
    _print_wrapped(out, row.status, f"{label:{width}}  ", list(_sentences(row, others)))


def _sentences(row: PackageDiagnosis, others: Sequence[PackageDiagnosis]) -> Iterator[str]:
    yield row.reason
    if pulled_in := [each.name for each in others if each.pulled_in_by == row.name]:
        yield f"Likewise what it pulls in: {listed(pulled_in, _MOST_NAMES)}"
    if row.remedy:
        yield f"Remedy: {row.remedy}"


def _print_wrapped(out: Output, status: str, label: str, sentences: Sequence[str]) -> None:
    indent = _STATUS_WIDTH + len(label)
    room = max(out.width - indent, 30)
    first, *rest = (line for text in sentences for line in wrapped(text, room))
    start = out.styled(f"{status:{_STATUS_WIDTH}}", _COLOURS[status])
    out.lines([start + label + first, *(" " * indent + line for line in rest)])
