"""The answer of `check`, for people and as flat rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuobj.analysis.check.answer import (
    CheckAnswer,
    Expectation,
    FileVerdict,
    GpuVerdict,
    Judgement,
)
from gpuobj.cli.output import Output
from gpuobj.cli.render.expectation_page import differing, print_expectation
from gpuobj.cli.render.name_labels import shorten_apart
from gpuobj.cli.render.table import Column, drop_column, numeric, table_lines
from gpuobj.cli.render.text import cut_end, cut_start, escape_controls, shown
from gpuobj.gpus.fit import SERVING
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted, listed

_COLOURS = {
    "native": "green",
    "jit": "green",
    "partial": "yellow",
    "unknown": "yellow",
    "no": "red",
}
_FILE_ROWS = 10
"""Shared among the GPUs that need explaining."""
_MOST_EXPLAINED = 3
_INDENT = "  "


class _Row(NamedTuple):
    gpu: str
    target: str
    gpu_verdict: str
    path: str | None = None
    package: str | None = None
    verdict: str | None = None
    min_driver: int | None = None
    share: float | None = None
    reason: str | None = None
    min_rocm: str | None = None


def print_answer(out: Output, answer: CheckAnswer, *, all_files: bool) -> None:
    if out.format == "json":
        out.json(answer)
    elif out.format != "table" and not answer.verdicts:
        out.rows(Expectation.__struct_fields__, answer.expectation or [])
    elif out.format != "table":
        out.rows(_Row._fields, [row for verdict in answer.verdicts for row in _rows(verdict)])
        for verdict in answer.verdicts:
            if verdict.gate_reason:
                out.note(f"{verdict.gpu} did not pass: {verdict.gate_reason}")
        for each in differing(answer):
            facts = [f"missing {each.missing}", f"extra {each.extra}", *each.reasons]
            out.note(f"{shown(each.path)}: {', '.join(facts)}")
    else:
        _print_page(out, answer, all_files=all_files)
        print_expectation(out, answer, all_files=all_files)


def _rows(verdict: GpuVerdict) -> list[_Row]:
    start = verdict.gpu, verdict.target, verdict.verdict
    return [
        _Row(
            *start,
            file.path,
            file.package,
            file.verdict,
            file.min_driver,
            file.share,
            file.reason,
            file.min_rocm,
        )
        for file in verdict.files
    ] or [_Row(*start, reason=verdict.reason)]


def _print_page(out: Output, answer: CheckAnswer, *, all_files: bool) -> None:
    verdicts = answer.verdicts
    explained = verdicts
    if len(verdicts) > 1:
        _print_matrix(out, verdicts)
        failed = [each for each in verdicts if answer.passed is not None and not each.passed]
        explained = verdicts if all_files else failed
    kept = explained if all_files else explained[:_MOST_EXPLAINED]
    for verdict in kept:
        if len(verdicts) > 1:
            out.line()
        rows = None if all_files else max(2, _FILE_ROWS // len(kept) - len(kept) + 1)
        _explain(out, verdict, rows, brief=len(kept) > 1 and not all_files)
    notes = list(_notes(answer, unexplained=len(explained) - len(kept)))
    if notes:
        out.line()
    for note in notes:
        _paragraph(out, note, "")


def _print_matrix(out: Output, verdicts: Sequence[GpuVerdict]) -> None:
    columns = [Column("GPU", shorten=cut_end), Column("TARGET"), Column("VERDICT")]
    columns += [*numeric("COVERED", "DRIVER"), Column("DETAIL", shorten=cut_end)]
    rows = [
        [each.gpu, each.target, each.verdict, _percent(each.share), _driver(each), _detail(each)]
        for each in verdicts
    ]
    out.table(columns, rows)


def _driver(verdict: GpuVerdict) -> str:
    if verdict.min_driver:
        return f">= {verdict.min_driver}"
    if verdict.min_rocm:
        return f"ROCm >= {verdict.min_rocm}"
    return "?" if verdict.min_driver_reason else "-"


def _detail(verdict: GpuVerdict) -> str:
    if verdict.verdict in SERVING:
        conditions = "".join(f", if {condition}" for condition in verdict.conditions)
        return listed(verdict.served_by, 3) + conditions
    if len(verdict.files) > 1 and verdict.verdict != "no":
        return _file_counts(verdict.files)
    return verdict.reason


def _file_counts(files: Sequence[FileVerdict]) -> str:
    counts = Counter(file.verdict for file in files)
    return f"{counted(len(files), 'file')}: " + ", ".join(f"{n:,} {v}" for v, n in counts.items())


def _explain(out: Output, verdict: GpuVerdict, rows: int | None, *, brief: bool) -> None:
    name = verdict.gpu if verdict.gpu == verdict.target else f"{verdict.gpu} ({verdict.target})"
    word = out.styled(verdict.verdict, _COLOURS[verdict.verdict])
    out.lines([f"{out.styled(escape_controls(name), 'bold')}: {word}"])
    _paragraph(out, _summary(verdict))
    if len(verdict.files) > 1:
        _print_files(out, verdict, rows)
    elif verdict.files and not brief:
        (file,) = verdict.files
        package = f" ({file.package})" if file.package else ""
        _fact(out, "File", cut_start(escape_controls(shown(file.path)) + package, out.width - 14))
    for label, text in _facts(verdict, out.width):
        if not brief or label in ("Missing", "Blocked", "Unread", "Failed", "Remedy"):
            _fact(out, label, text)


def _leads_with_cause(verdict: GpuVerdict) -> bool:
    is_partial = verdict.verdict == "partial"
    return verdict.verdict in ("no", "unknown") or (
        is_partial and bool(verdict.served_by) and not verdict.kernels.total
    )


def _summary(verdict: GpuVerdict) -> str:
    kernels = verdict.kernels
    every = (
        "Every fatbin, bundle or set of loose code" if verdict.uncounted_units else "Every kernel"
    )
    if verdict.passed and not verdict.files:
        return "There are no GPU kernels, which --allow-empty passes."
    if verdict.verdict == "native":
        return f"{every} has machine code for this GPU."
    if verdict.verdict == "jit":
        return f"{every} is covered, but some code is compiled at load."
    if _leads_with_cause(verdict):
        return f"Cause: {verdict.reason}."
    if not verdict.served_by:
        return (
            "Nothing is known to serve this GPU. The verdict is partial, and not no, because some"
            " code is unreadable or might serve."
        )
    text = f"{_percent(verdict.share)} of {counted(kernels.total, 'kernel')} are covered; "
    if verdict.best is None or verdict.best.share == verdict.share:
        text += "no well-known GPU has more."
    elif verdict.best.gpu == verdict.gpu:
        text += f"{_with_update(verdict)}, {_percent(verdict.best.share)}."
    else:
        text += f"the best-covered GPU, {verdict.best.gpu}, has {_percent(verdict.best.share)}."
    if unserved := sum(file.verdict == "no" for file in verdict.files):
        text += f" Nothing serves it in {counted(unserved, 'file')}."
    return text


def _facts(verdict: GpuVerdict, width: int) -> Iterator[tuple[str, str]]:
    several = len(verdict.files) > 1
    gaps = [file for file in verdict.files if file.units.missing]
    if gaps:
        yield from _gap_facts(verdict, gaps[0], width)
    if unread := next((file for file in verdict.files if file.problems), None):
        yield "Unread", f"{_base_name(unread.path)}: {cut_end(unread.problems[0], 2 * width)}"
    if verdict.served_by and not several:
        yield "Served by", listed(verdict.served_by, 5)
    for condition in verdict.conditions:
        yield "Only if", condition
    if verdict.min_driver:
        yield "Driver", f"{verdict.min_driver} or later, for {verdict.min_driver_reason}"
    elif verdict.min_driver_reason:
        yield "Driver", f"the minimum is not known, because of {verdict.min_driver_reason}"
    if verdict.min_rocm:
        yield "ROCm", f"{verdict.min_rocm} or later, for {verdict.min_rocm_reason}"
    for remark in verdict.remarks:
        yield "Remark", remark
    if verdict.gate_reason:
        yield "Failed", verdict.gate_reason
    for remedy in verdict.remedies:
        yield "Remedy", remedy


def _gap_facts(verdict: GpuVerdict, file: FileVerdict, width: int) -> Iterator[tuple[str, str]]:
    where = f" in {_base_name(file.path)}" if len(verdict.files) > 1 else ""
    if file.only_driver_too_old:
        yield "Blocked", f"the driver is too old for {_amount_missing(file)}{where}"
    else:
        yield "Missing", _missing(file, where, width)
    if not _leads_with_cause(verdict):
        yield "Cause", file.reason
    if not file.only_driver_too_old:
        yield "Built for", listed(file.built_for, 12)


def _amount_missing(file: FileVerdict) -> str:
    if not file.kernels.missing:
        return "code whose kernels could not be counted"
    return ("at least " if file.uncounted_units else "") + counted(file.kernels.missing, "kernel")


def _missing(file: FileVerdict, where: str, width: int) -> str:
    text = _amount_missing(file) + where
    if not file.kernels.missing:
        return text
    text += ": " if len(file.missing_examples) == file.kernels.missing else ", such as "
    room = max(30, width - 14 - len(text))
    names = list(shorten_apart(file.missing_examples, room, brief=True).values())
    while len(names) > 1 and len(", ".join(names)) > room:
        names.pop()
        if text.endswith(": "):
            text = text.replace(": ", ", such as ")
    return text + ", ".join(names)


def _print_files(out: Output, verdict: GpuVerdict, most: int | None) -> None:
    files = verdict.files
    groups = [[file] for file in files]
    if most is not None and len(files) > most:
        # One row for each package and verdict, so that one package cannot fill the screen.
        alike: dict[tuple[str | None, str], list[FileVerdict]] = {}
        for file in files:
            alike.setdefault((file.package or file.path, file.verdict), []).append(file)
        groups = list(alike.values())[:most]
    columns = [Column("VERDICT"), Column("FILE", shorten=cut_start)]
    columns += [Column("PACKAGE", shorten=cut_end), *numeric("COVERED")]
    columns += [Column("BEST COVERED"), Column("SERVED BY", shorten=cut_end)]
    rows = []
    for file, *others in groups:
        path = _base_name(file.path) if file.package and most else shown(file.path)
        rows.append(
            [
                file.verdict,
                path + (f" +{len(others):,}" if others else ""),
                (file.package or "").partition("==")[0],
                _percent(file.share),
                _best(file, verdict.gpu),
                file.served_by[0] if file.served_by else "-",
            ]
        )
    if not any(group[0].package for group in groups):
        drop_column("PACKAGE", columns, rows)
    header, *body = (_INDENT + line for line in table_lines(columns, rows, out.width - 2))
    out.lines([out.styled(header, "bold"), *body])
    if len(groups) < len(files):
        merged = " +N: others of the package." if any(group[1:] for group in groups) else ""
        _paragraph(out, f"{_file_counts(files)}.{merged} --all-files lists all.")


def _best(judgement: Judgement, gpu: str) -> str:
    best = judgement.best
    if best is None or judgement.verdict in SERVING:
        return "-"
    if best.share == judgement.share:
        return "this GPU"
    return f"{_percent(best.share)} {_with_update(judgement) if best.gpu == gpu else best.gpu}"


def _with_update(judgement: Judgement) -> str:
    return "with a newer driver" if judgement.min_driver_reason else "with a newer ROCm"


def _notes(answer: CheckAnswer, unexplained: int) -> Iterator[str]:
    verdicts = answer.verdicts
    if len(verdicts) > 1 and answer.passed is not None:
        passed = (each for each in verdicts if each.passed)
        yield from (f"{each.gpu}: {remark}." for each in passed for remark in each.remarks)
    if unexplained:
        yield f"{counted(unexplained, 'more GPU')} did not pass; --all-files explains each."
    # Reassurance would mislead about a GPU that is far behind the best.
    near_best = [
        each.best.share
        for each in verdicts
        if each.verdict == "partial"
        and each.best
        and 2 * (each.share or 0) >= each.best.share
        and all(file.verdict != "no" for file in each.files)
    ]
    if near_best and min(near_best) < 1:
        yield (
            "Partial need not mean broken: no well-known GPU has all of this code, and a library"
            " loads only what suits the GPU. Look for files far below their best-covered GPU."
        )
    elif near_best:
        yield "Partial need not mean broken: the program may never use the missing kernels."
    if any(each.uncounted_units and each.verdict == "partial" for each in verdicts):
        yield "The shares leave out code whose kernels could not be counted."
    left_out = [
        (
            max((each.link_only_files for each in verdicts), default=0),
            "with only input to a linker",
        ),
        (answer.ignored_files, "ignored"),
    ]
    if parts := [f"{counted(count, 'file')} {why}" for count, why in left_out if count]:
        yield f"Left out: {'; '.join(parts)}."
    if answer.driver:
        yield f"Judged for NVIDIA driver {answer.driver}."
    if answer.rocm:
        yield f"Judged for ROCm {answer.rocm}."
    if answer.passed is None:
        yield "--gpu NAME explains a verdict."


def _percent(share: float | None) -> str:
    """Never rounded to all or nothing."""
    if share is None:
        return "-"
    if 0 < share < 0.01:
        return "<1%"
    return f"{share if share == 1 else min(share, 0.99):.0%}"


def _base_name(path: str | None) -> str:
    return last_name(shown(path))


def _fact(out: Output, label: str, text: str) -> None:
    _paragraph(out, text, f"{_INDENT}{label + ':':<11}")


def _paragraph(out: Output, text: str, start: str = _INDENT) -> None:
    out.paragraph(text, start, narrowest=40, break_long_words=False)
