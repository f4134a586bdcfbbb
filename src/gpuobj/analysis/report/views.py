"""A report's summary, and pages of its collections."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from gpuobj.analysis.report.answer import Counts, Page, Summary, View
from gpuobj.analysis.rows.targets import TargetRow, target_rows
from gpuobj.gpus.targets import selects, split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import Kernel
from gpuobj.model.report import GpuObject, Report

_ROW_TYPES: dict[str, type[Struct]] = {
    "objects": GpuObject,
    "kernels": Kernel,
    "targets": TargetRow,
}
_ROW_KEYS = ("ids", "targets", "fields")
_KEYS = {
    "objects": _ROW_KEYS,
    "targets": _ROW_KEYS,
    "kernels": (*_ROW_KEYS, "object_ids", "names"),
    "ptx": ("object_id",),
}
_DEFAULT_ROWS = 32
_DEFAULT_TEXT_BYTES = 4096


def checked_view(view: View | Mapping[str, Any]) -> View:
    """Refuses, by name, a key or a field that the collection does not have."""
    try:
        # Converting anew also checks a `View`, whose constructor checks nothing.
        given = msgspec.structs.asdict(view) if isinstance(view, View) else view
        checked = msgspec.convert(given, View)
    except msgspec.ValidationError as error:
        raise RequestError(f"view: {error}") from error
    collection = checked.collection
    for key in {*_KEYS["kernels"], *_KEYS["ptx"]}.difference(_KEYS[collection]):
        if getattr(checked, key) is not None:
            raise RequestError(f"view: the collection {collection} takes no `{key}`")
    if collection == "ptx" and checked.object_id is None:
        raise RequestError("view: the collection ptx needs `object_id`")
    for field in checked.fields or ():
        known = _ROW_TYPES[collection].__struct_fields__
        if field not in known:
            raise RequestError(f"view: unknown field `{field}`; use {', '.join(known)}")
    return checked


def summarize(report: Report, view: View | Mapping[str, Any] | None = None) -> Summary:
    """The report's counts and targets, with the page that `view` asks for."""
    kernels = Counter(kernel.object_id for kernel in report.kernels)
    targets = target_rows(report.artifact.path, ((row, kernels[row.id]) for row in report.objects))
    return Summary(
        report.schema_version,
        report.artifact,
        report.format,
        report.analysis,
        report.coverage,
        report.limitations,
        Counts(len(report.objects), len(report.kernels), len(report.ptx_artifacts)),
        targets,
        None if view is None else _page(report, targets, checked_view(view)),
    )


def _page(report: Report, targets: list[TargetRow], view: View) -> Page:
    if view.collection == "ptx":
        return _text_page(report, view)
    rows: Sequence[GpuObject | Kernel | TargetRow] = targets
    if view.collection == "objects":
        rows = report.objects
    elif view.collection == "kernels":
        if report.analysis == "inventory":
            raise RequestError("view: an inventory reads no kernels; use the analysis `kernels`")
        rows = _narrowed_kernels(report.kernels, view)
    if view.ids is not None:
        ids = set(view.ids)
        rows = [row for row in rows if row.id in ids]
    if view.targets is not None:
        selectors = split_list(view.targets)
        rows = [row for row in rows if any(selects(s, row.target, _kind(row)) for s in selectors)]
    end = view.offset + (view.limit or _DEFAULT_ROWS)
    shown = msgspec.to_builtins(rows[view.offset : end])
    if view.fields:
        shown = [{field: row[field] for field in view.fields} for row in shown]
    return Page(len(rows), view.offset, end if end < len(rows) else None, rows=shown)


def _narrowed_kernels(kernels: list[Kernel], view: View) -> list[Kernel]:
    if view.object_ids is not None:
        owners = set(view.object_ids)
        kernels = [kernel for kernel in kernels if kernel.object_id in owners]
    if view.names is not None:
        names = set(view.names)
        kernels = [each for each in kernels if each.name in names or each.demangled_name in names]
    return kernels


def _kind(row: GpuObject | Kernel | TargetRow) -> str:
    """As far as a `compute_` selector needs to know."""
    if isinstance(row, GpuObject):
        return row.kind
    is_ptx = (
        row.representation == "ptx-declarations" if isinstance(row, Kernel) else row.by_kind.ptx
    )
    return "ptx" if is_ptx else ""


def _text_page(report: Report, view: View) -> Page:
    found = next((each for each in report.ptx_artifacts if each.object_id == view.object_id), None)
    if found is None:
        raise RequestError(
            f"view: no PTX text of `{view.object_id}` was decoded; `object_id` must name a ptx"
            " object that the analysis `kernels` selects"
        )
    text, start = found.text.encode(), view.offset

    def splits_character(offset: int) -> bool:
        return offset < len(text) and text[offset] & 0xC0 == 0x80

    if splits_character(start):
        raise RequestError(f"view: `offset` {start} is inside a character; use `next_offset`")
    end = start + (view.limit or _DEFAULT_TEXT_BYTES)
    while splits_character(end):
        end -= 1
    # A limit below one character's length must still make progress.
    while end == start or splits_character(end):
        end += 1
    return Page(len(text), start, end if end < len(text) else None, text=text[start:end].decode())
