"""Pages of a report's collections, and of any list in the other answers."""

import re
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from gpuobj.analysis.report.answer import Page, View
from gpuobj.analysis.report.storage import json_pieces, require_fit
from gpuobj.analysis.report.views import summarize
from gpuobj.mcp.arguments import PageRequest
from gpuobj.mcp.trimming import SMALL_BYTES, Trimmer, json_size, small, with_cuts
from gpuobj.model.errors import CapacityError, RequestError
from gpuobj.model.limits import Limits
from gpuobj.model.report import Report

_VIEW_BYTES = 64_000
"""Room for the 32 whole kernels of a default view, unless their names are long."""
_MOST_VIEW_ROWS = 20_000
"""A view's rows are built before they can be measured. So many whole kernels pass 16 MiB."""
_STEP = re.compile(r"\[(\d{1,12})\]|([^.\[]+|\[)")


class ListPage(Struct):
    """Part of one list. `next_offset` is null on the last page."""

    at: str
    total: int
    offset: int
    next_offset: int | None
    rows: list[Any]


class PageReply(Struct):
    """The reply to a call with `page`."""

    page: ListPage


def summary_reply(report: Report, view: View | None, limits: Limits) -> dict[str, Any]:
    if view and view.limit and view.collection != "ptx":
        view = replace(view, limit=min(view.limit, _MOST_VIEW_ROWS))
    summary = summarize(report, view)
    reply = small(replace(summary, page=None), favoured=("targets",))
    if view and summary.page:
        trimmer = Trimmer()
        page = summary.page if view.limit else _default_page(summary.page, trimmer)
        require_fit(replace(summary, targets=reply["targets"], page=page), limits, report)
        reply = with_cuts(reply | {"page": msgspec.to_builtins(page)}, trimmer.cuts)
    return reply


def _default_page(page: Page, trimmer: Trimmer) -> Page:
    """Large rows end the page early. Only one that is too large for any page is cut."""
    if page.rows is UNSET or json_size(page.rows) <= _VIEW_BYTES:
        return page
    rows, room = [], _VIEW_BYTES
    for row in page.rows:
        room -= json_size(row) + 1
        if room < 0:
            break
        rows.append(row)
    rows = rows or [trimmer.trim(page.rows[0], "page.rows[0]")]
    end = page.offset + len(rows)
    return replace(page, rows=rows, next_offset=end if end < page.total else None)


def page_reply(
    answer: Struct, request: PageRequest, limits: Limits, favoured: Collection[str]
) -> dict[str, Any]:
    items = _list_at(answer, request.at)
    trimmer = Trimmer(favoured=favoured)
    if request.limit:
        rows = items[request.offset : request.offset + request.limit]
    else:
        rows = trimmer.rows(items, request.at, request.offset, SMALL_BYTES - 1_000)
    end = request.offset + len(rows)
    page = ListPage(request.at, len(items), request.offset, end if end < len(items) else None, rows)
    size = 0
    for piece in json_pieces(page):
        size += len(piece)
        require_within(size, limits)
    return with_cuts(msgspec.to_builtins(PageReply(page)), trimmer.cuts)


def require_within(size: int, limits: Limits) -> None:
    if limits.report_bytes is not None and size > limits.report_bytes:
        raise CapacityError(
            f"the reply exceeds the limit report_bytes={limits.report_bytes}; ask for a page with"
            " a lower `limit`"
        )


def _list_at(answer: Struct, at: str) -> list[Any]:
    value: Any = answer
    for index, field in _STEP.findall(at):
        if index and isinstance(value, list) and int(index) < len(value):
            value = value[int(index)]
        elif isinstance(value, Struct) and field in value.__struct_fields__:
            value = getattr(value, field)
        else:
            value = None
    if not isinstance(value, list):
        raise RequestError(f"`page.at`: the answer has no list at `{at}`; take one from `cut`")
    return value
