"""A comparison as sections of text, for the terminal and Markdown forms to lay out."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from gpuobj.analysis.diff.answer import (
    Amounts,
    BuildChange,
    Diff,
    KernelName,
    Rename,
    ResourceChange,
    SignatureChange,
    Violation,
)
from gpuobj.analysis.diff.violations import describe
from gpuobj.cli.render.name_labels import name_column
from gpuobj.cli.render.table import Column, drop_column
from gpuobj.cli.render.text import cut_end, cut_start, human_size
from gpuobj.gpus.gpu_names import listed_gpus
from gpuobj.model.names import parameter_types, split_signature
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted, listed

_MOST_LISTED = 6
_MOST_NAMES = 24
_MOST_BUILDS = 8
_BUILD_LABELS = {
    "options": "Compiler options",
    "debug": "Debug level",
    "source": "Sources",
    "toolkit": "Toolkit",
    "ptx_version": "PTX version",
    "compression": "Compression",
    "code_object_version": "Object version",
    "generic_version": "Generic version",
    "ccob_version": "Bundle version",
}
_DEBUG_LEVELS = {"lines": "line information", "full": "full debug information"}


class Section(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[list[str]]


_KERNEL = name_column("KERNEL")
_TARGETS = Column("TARGETS", shorten=cut_end)
_FILE = Column("FILE", shorten=cut_start)


def headline(answer: Diff) -> list[tuple[str, str]]:
    """What matters most, as labels and values."""
    facts = [
        ("GPUs lost", listed_gpus(answer.gpus.lost)),
        ("GPUs gained", listed_gpus(answer.gpus.gained)),
    ]
    for each in answer.min_driver:
        old, new = each.old or "unknown", each.new or "unknown"
        facts.append(("Minimum driver", f"{old} -> {new} for {listed_gpus(each.gpus)}"))
    for rocm in answer.min_rocm:
        change = f"{rocm.old or 'any'} -> {rocm.new or 'any'}"
        facts.append(("Minimum ROCm", f"{change} for {listed_gpus(rocm.gpus)}"))
    facts += [
        ("GPU code", _size(answer.size.code_bytes)),
        ("File size", _size(answer.size.file_bytes)),
        ("Targets removed", listed(answer.targets.removed, _MOST_NAMES)),
        ("Targets added", listed(answer.targets.added, _MOST_NAMES)),
        ("Files removed", listed(map(last_name, answer.paths.removed), _MOST_LISTED)),
        ("Files added", listed(map(last_name, answer.paths.added), _MOST_LISTED)),
        *_build_changes(answer),
        ("Kernels", _kernel_counts(answer)),
        ("Symbols removed", listed(answer.symbols.removed, _MOST_LISTED)),
        ("Symbols added", listed(answer.symbols.added, _MOST_LISTED)),
    ]
    return [(label, value) for label, value in facts if value]


def _build_changes(answer: Diff) -> Iterator[tuple[str, str]]:
    several = len({path for each in answer.builds for path in each.paths}) > 1
    for each in answer.builds[:_MOST_BUILDS]:
        where = listed(each.targets, _MOST_LISTED)
        if several:
            where += f" of {_files(each.paths)}"
        yield _BUILD_LABELS[each.field], f"{_build_change(each)} ({where})"
    if len(answer.builds) > _MOST_BUILDS:
        yield "Builds", f"{len(answer.builds) - _MOST_BUILDS:,} more changes; see --json"


def _build_change(change: BuildChange) -> str:
    words = _DEBUG_LEVELS if change.field == "debug" else {}
    removed, added = (
        listed([words.get(value, value) for value in values], _MOST_LISTED)
        for values in (change.removed, change.added)
    )
    if change.field != "options" and removed and added:
        return f"{removed} -> {added}"
    parts = (("added", added), ("removed", removed))
    return "; ".join(f"{verb} {values}" for verb, values in parts if values)


def _size(size: Amounts) -> str:
    if size.old == size.new:
        return ""
    text = f"{human_size(size.old)} -> {human_size(size.new)}"
    if size.old is None or size.new is None:
        return text
    growth = size.new - size.old
    share = f", {growth / size.old:+.1%}" if size.old else ""
    sign = "+" if growth > 0 else ""
    return f"{text} ({sign}{human_size(growth)}{share})"


def _kernel_counts(answer: Diff) -> str:
    kernels = answer.kernels
    counts = {
        "removed": len(kernels.removed),
        "added": len(kernels.added),
        "renamed": len(kernels.renamed),
        "with changed code": len(kernels.code_changed),
        "with a changed signature or layout": len(kernels.signature_changed),
        "with changed resources": len({change.name for change in kernels.changed}),
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def conclusion(answer: Diff) -> str | None:
    """For an empty answer, which must not say "no changes" of what it could not read."""
    if not answer.old.complete or not answer.new.complete:
        return "No changes in the part that could be read." if answer.is_empty else None
    if not answer.is_empty:
        return None
    if not answer.new.kernel_count:
        return "No kernels to compare."
    kernels = counted(answer.new.kernel_count, "kernel")
    if answer.code_not_compared:
        return f"Targets, GPUs and the resources of {kernels} are the same; code was not compared."
    if any(each.old != each.new for each in (answer.size.code_bytes, answer.size.file_bytes)):
        return f"Only sizes differ; targets, GPUs and {kernels} are the same."
    return f"No changes in targets, GPUs or {kernels}."


def verdict(answer: Diff) -> str | None:
    if not answer.gates:
        return None
    if not answer.violations:
        skipped = ", ".join(answer.passed_over)
        return f"Passed: {', '.join(answer.gates)}" + (
            skipped and f"; nothing to compare for {skipped}"
        )
    return f"Failed: {', '.join(dict.fromkeys(each.gate for each in answer.violations))}"


def sections(answer: Diff, *, with_files: bool = False) -> Iterator[Section]:
    kernels = answer.kernels
    code = [*kernels.code_changed, *answer.functions_changed, *answer.data_changed]
    paths = {path for each in (*kernels.added, *code) for path in each.paths}
    paths |= {path for each in kernels.signature_changed for path in each.paths}
    paths |= {change.path for change in kernels.changed}
    several = (
        with_files or len(paths) > 1 or len({p for each in kernels.removed for p in each.paths}) > 1
    )

    def section(title: str, columns: list[Column], rows: list[list[str]]) -> Section:
        """Each row ends in its files, which are shown only if there are several."""
        if several:
            return Section(title, [*columns, _FILE], rows)
        return Section(title, columns, [row[:-1] for row in rows])

    def names(title: str, listed: list[KernelName]) -> Section:
        columns, rows = [_KERNEL, Column("NOTE")], list(map(_name_row, listed))
        if not any(each.namesakes for each in listed):
            drop_column("NOTE", columns, rows)
        return section(title, columns, rows)

    change = Column("CHANGE", shorten=cut_end)
    found = [
        names("Removed kernels", kernels.removed),
        names("Added kernels", kernels.added),
        section(
            "Renamed kernels",
            [_KERNEL, name_column("WAS")],
            list(map(_rename_row, kernels.renamed)),
        ),
        section(
            "Changed signatures and layouts",
            [_KERNEL, change],
            list(map(_signature_row, kernels.signature_changed)),
        ),
        section(
            "Changed resources, worst first",
            [_KERNEL, _TARGETS, change],
            _merged([_resource_row(each) for each in kernels.changed], 1),
        ),
        *(
            section(title, [name_column(what), _TARGETS], list(map(_targets_row, rows)))
            for title, what, rows in (
                ("Changed code", "KERNEL", kernels.code_changed),
                ("Changed device functions", "FUNCTION", answer.functions_changed),
                ("Changed data", "VARIABLE", answer.data_changed),
                ("More or fewer equal copies", "KERNEL", answer.copies_changed),
            )
        ),
    ]
    return (each for each in found if each.rows)


def violations(answer: Diff, *, with_files: bool = False) -> Section:
    """The gates take turns, so that a cut list still shows each one."""
    rows = _merged([_violation_row(each) for each in answer.violations if each.name], 2)
    ranked = [
        (rank, row) for _, same in groupby(rows, lambda r: r[0]) for rank, row in enumerate(same)
    ]
    ranked.sort(key=lambda each: each[0] // 3)
    columns = [Column("GATE"), _KERNEL, _TARGETS, _FILE, Column("WHY", wrap=True)]
    rows = [row for _, row in ranked]
    if not with_files and len({row[3] for row in rows}) < 2:
        drop_column("FILE", columns, rows)
    return Section("Violations", columns, rows)


def general_violations(answer: Diff) -> list[tuple[str, str]]:
    """Those that concern no single kernel."""
    return [(each.gate, each.message) for each in answer.violations if each.name is None]


def _merged(rows: list[list[str]], targets: int) -> list[list[str]]:
    """Rows that differ only in their target become one."""
    groups: dict[tuple[str, ...], dict[str, None]] = {}
    for row in rows:
        groups.setdefault((*row[:targets], *row[targets + 1 :]), {})[row[targets]] = None
    return [[*key[:targets], " ".join(found), *key[targets:]] for key, found in groups.items()]


def _name(each: KernelName | Rename | SignatureChange | ResourceChange | Violation) -> str:
    return (each.demangled_name or each.name or "").removeprefix("void ")


def _files(paths: Sequence[str]) -> str:
    return last_name(paths[0]) if len(paths) == 1 else counted(len(paths), "file")


def _name_row(each: KernelName) -> list[str]:
    others = f"beside {each.namesakes:,} of this name" if each.namesakes else ""
    return [_name(each), others, _files(each.paths)]


def _targets_row(each: KernelName) -> list[str]:
    return [_name(each), " ".join(each.targets), _files(each.paths)]


def _rename_row(each: Rename) -> list[str]:
    was = (each.old_demangled_name or each.old_name).removeprefix("void ")
    return [_name(each), was, _files(each.paths)]


def _violation_row(each: Violation) -> list[str]:
    return [each.gate, _name(each), each.target or "", last_name(each.path or ""), each.message]


def _resource_row(each: ResourceChange) -> list[str]:
    moved = each.new_target not in (None, each.target)
    where = (each.gpu or each.target) + (f"(now {each.new_target})" if moved else "")
    what = ", ".join(map(describe, each.changes)) or "no code for this target any more"
    return [_name(each), where, what, last_name(each.path)]


def _signature_row(each: SignatureChange) -> list[str]:
    old, new = (
        split_signature(name or "").parameters
        for name in (each.old_demangled_name, each.demangled_name)
    )
    if old is not None and new is not None and old != new:
        what = _edit(parameter_types(old), parameter_types(new), "argument", _brief_type)
    elif each.old_layout and each.new_layout and each.old_layout != each.new_layout:
        what = _edit(
            each.old_layout.split(","), each.new_layout.split(","), "layout from argument", str
        )
    else:
        what = f"was {each.old_demangled_name or each.old_name}"
    return [_name(each), what, _files(each.paths)]


def _brief_type(text: str) -> str:
    return text if len(text) <= _MOST_NAMES or "<" in text else text.rpartition("::")[2]


def _edit(old: list[str], new: list[str], noun: str, brief: Callable[[str], str]) -> str:
    """Only the stretch that differs, with the number of its first argument."""
    shortest = min(len(old), len(new))
    start = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    rest = shortest - start
    same = next((at for at in range(rest) if old[-1 - at] != new[-1 - at]), rest)
    parts = [each[start : len(each) - same] for each in (old, new)]
    was, now = (", ".join(map(brief, part)) for part in parts)
    if was == now:
        was, now = map(", ".join, parts)
    what = f"{was} -> {now}" if was and now else f"added {now}" if now else f"removed {was}"
    return f"{noun} {start + 1}: {what}"
