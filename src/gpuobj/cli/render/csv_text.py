"""CSV in which no value can start a formula or send a control character."""

import csv
from collections.abc import Iterable
from functools import lru_cache
from io import StringIO
from typing import Any

import msgspec

from gpuobj.cli.render.text import escape_controls

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    # A line that is one empty value would read as no row at all.
    return "".join([(",".join(map(_cell, row)) or '""') + "\n" for row in rows])


def _cell(value: Any) -> str:
    if type(value) is int:
        return repr(value)
    if value is None:
        return ""
    if isinstance(value, str):
        return value and _quoted(value)
    encoded = msgspec.json.encode(value).decode()
    return encoded if isinstance(value, float) else _quoted(encoded)


@lru_cache(4096)  # `csv` is slow on long names, and a kernel's comes once for each target.
def _quoted(value: str) -> str:
    text, cell = escape_controls(value), StringIO()
    if text.lstrip().startswith(_FORMULA_STARTS):
        text = f"'{text}"
    csv.writer(cell, lineterminator="").writerow([text])
    return cell.getvalue()
