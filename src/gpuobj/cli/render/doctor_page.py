"""The answer of `doctor`, for people and as flat rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace

from msgspec.structs import asdict

from gpuobj.analysis.doctor.answer import WORST_FIRST, DoctorAnswer, GpuDiagnosis, PackageDiagnosis
from gpuobj.cli.output import Output
from gpuobj.cli.render.text import cut_start, escape_controls, wrapped
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import parse_target
from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.wording import counted, listed
from gpuobj.remote.addresses import shown_address

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_COUNTED = {"fail": "fail", "warn": "with a warning", "ok": "ok"}
_MOST_ROWS = 16
_MOST_NAMES = 20
_WIDEST_NAME = 34
_STATUS_WIDTH = 6


def print_answer(
    out: Output, answer: DoctorAnswer, named: Sequence[str], *, all_packages: bool
) -> None:
    if out.format == "json":
        out.json(answer)
    elif out.format == "table":
        _print_page(out, answer, named, all_packages=all_packages)
    else:
        rows = [
            SimpleNamespace(gpu=gpu.gpu, target=gpu.target, **asdict(package))
            for gpu in answer.gpus
            for package in gpu.packages
        ]
        fields = [each for each in PackageDiagnosis.__struct_fields__ if each != "findings"]
        nested = [] if out.format == "csv" else ["findings"]
        out.rows(["gpu", "target", *fields, *nested], rows)


def _print_page(
    out: Output, answer: DoctorAnswer, named: Sequence[str], *, all_packages: bool
) -> None:
    others = [each for each in answer.examined if each != answer.environment]
    if answer.environment:
        also = f", and {listed(others)}" if others else ""
        out.line(f"Examined the environment {answer.environment}{also}")
    elif set(others) - set(map(shown_address, named)):
        out.line(f"Examined {listed(others)}")
    in_full = all_packages or bool(answer.supports)
    for number, gpu in enumerate(answer.gpus):
        if number:
            out.line()
        _print_heading(out, gpu, answer)
        under = {} if all_packages else _under_leaders(gpu.packages)
        rows = under.get(None, gpu.packages)
        fine = [each for each in rows if each.status == "ok"]
        is_crowded = len(rows) * len(answer.gpus) > _MOST_ROWS and not all_packages
        kept = [each for each in rows if each.status != "ok"] if is_crowded else rows
        width = min(_WIDEST_NAME, max((len(_label(each)) for each in kept), default=0))
        for row in kept:
            _print_row(out, row, under.get(row.name, ()), width, in_full=in_full)
        if is_crowded and fine:
            names = listed((each.name for each in fine), _MOST_NAMES)
            _print_wrapped(out, "ok", "", [f"{names}; --all-packages says more"])
    if answer.supports:
        out.line()
        _print_supports(out, answer.supports)


def _under_leaders(rows: Sequence[PackageDiagnosis]) -> dict[str | None, list[PackageDiagnosis]]:
    """Those that get a row of their own stand under None."""
    counts = Counter(each.name for each in rows)
    # A name that several environments have does not say which of them is meant.
    by_name = {each.name: each for each in rows if counts[each.name] == 1}
    found: dict[str | None, list[PackageDiagnosis]] = {}
    for each in rows:
        found.setdefault(_leader_of(each, by_name), []).append(each)
    return found


def _leader_of(row: PackageDiagnosis, rows: Mapping[str, PackageDiagnosis]) -> str | None:
    """The package under which it is mentioned. That may in turn stand under another."""
    passed = [row.name]
    while (leader := row.pulled_in_by or row.caused_by or "") in rows and leader not in passed:
        passed.append(leader)
        row = rows[leader]
    return None if leader in passed or len(passed) == 1 else passed[-1]


def _needed_software(gpu: GpuDiagnosis) -> str | None:
    target = parse_target(gpu.target)
    return (
        VENDORS[target.maker].named(Software.of(gpu.min_driver, gpu.min_rocm)) if target else None
    )


def _print_supports(out: Output, gpus: Sequence[GpuDiagnosis]) -> None:
    alike: dict[tuple[str, str], list[str]] = {}
    for gpu in sorted(gpus, key=lambda each: -WORST_FIRST.index(each.status)):
        need = _needed_software(gpu)
        how: str = gpu.packages[0].code if gpu.packages else "no-code"
        how += f", from {need}" if need and gpu.status != "fail" else ""
        alike.setdefault((gpu.status, how), []).append(gpu.gpu)
    out.line("On other GPUs:")
    for (status, how), names in alike.items():
        _print_wrapped(out, status, "", [f"{', '.join(names)}: {how}"])


def _print_heading(out: Output, gpu: GpuDiagnosis, answer: DoctorAnswer) -> None:
    name = gpu.gpu if gpu.gpu == gpu.target else f"{gpu.gpu} ({gpu.target})"
    target = parse_target(gpu.target)
    if target and (
        software := VENDORS[target.maker].named(Software.of(answer.driver, answer.rocm))
    ):
        name += f" with {software}"
    counts = Counter(each.status for each in gpu.packages)
    tally = ", ".join(f"{count:,} {_COUNTED[status]}" for status, count in counts.items())
    summary = f"{counted(len(gpu.packages), 'package')}: {tally}"
    if gpu.reason:
        is_whole = not answer.counts.unreadable and all(
            file.coverage.discovery == "complete" for file in answer.files
        )
        summary = escape_controls(gpu.reason) + ("" if is_whole else ", as far as could be read")
    elif need := _needed_software(gpu):
        summary += f"; needs {need}"
    status = out.styled(gpu.status, _COLOURS[gpu.status])
    out.lines([f"{out.styled(escape_controls(name), 'bold')}: {status}; {summary}"])


def _label(row: PackageDiagnosis) -> str:
    return escape_controls(f"{row.name} {row.version}" if row.version else row.name)


def _print_row(
    out: Output,
    row: PackageDiagnosis,
    followers: Sequence[PackageDiagnosis],
    width: int,
    *,
    in_full: bool,
) -> None:
    label = _label(row)
    if len(label) > width:
        label = cut_start(escape_controls(row.name), width)
    _print_wrapped(out, row.status, f"{label:{width}}  ", list(_sentences(row, followers)))
    _print_command(out, row.command)
    indent = " " * (width + 2)
    for finding in row.findings[1:]:
        sentences = [f"Also: {finding.reason}"]
        if in_full and finding.remedy not in (None, row.remedy):
            sentences.append(f"Remedy: {finding.remedy}")
        _print_wrapped(out, "", indent, sentences)
        _print_command(out, finding.command if finding.command != row.command else None)


def _print_command(out: Output, command: str | None) -> None:
    """On one line however long, so that it can be copied."""
    if command:
        out.line(f"{'':{_STATUS_WIDTH}}$ {command}")


def _sentences(row: PackageDiagnosis, followers: Sequence[PackageDiagnosis]) -> Iterator[str]:
    yield row.reason
    if pulled_in := [each.name for each in followers if each.pulled_in_by]:
        yield f"Likewise what it pulls in: {listed(pulled_in, _MOST_NAMES)}"
    if users := [each.name for each in followers if not each.pulled_in_by]:
        yield f"For that reason, {listed(users, _MOST_NAMES)} will not load"
    if row.remedy:
        yield f"Remedy: {row.remedy}"


def _print_wrapped(out: Output, status: str, label: str, sentences: Sequence[str]) -> None:
    indent = _STATUS_WIDTH + len(label)
    room = max(out.width - indent, 30)
    first, *rest = (line for text in sentences for line in wrapped(text, room))
    start = out.styled(f"{status:{_STATUS_WIDTH}}", _COLOURS.get(status, "bold"))
    out.lines([start + label + first, *(" " * indent + line for line in rest)])
