"""CSV in which no value can start a formula or send a control character."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import msgspec

from gpuobj.cli.render.text import escape_controls

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str | int | None:
    if value is None or type(value) is int:
        return value
    if not isinstance(value, str):
        return escape_controls(msgspec.json.encode(value).decode())
    text = escape_controls(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
