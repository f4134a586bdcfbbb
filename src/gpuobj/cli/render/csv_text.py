"""CSV in which no value can start a formula or send a control character."""

from collections.abc import Sequence
from typing import Any

import msgspec

from gpuobj.binary.search import consists_of
from gpuobj.cli.render.text import escape_controls

_HARMLESS = bytes(c for c in range(128) if chr(c).isalnum()) + b"_.$:/!"
_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(rows: Sequence[Sequence[Any]]) -> str:
    return csv_of_columns(list(zip(*rows, strict=True)))


def csv_of_columns(values: Sequence[Sequence[Any]]) -> str:
    """Most columns need no quoting, which one pass over all their text can tell."""
    if not values or not values[0]:
        return ""
    columns = list(map(_column, values))
    # A line that is one empty value would read as no row at all.
    lines = map(",".join, zip(*columns, strict=True)) if len(columns) > 1 else _filled(columns[0])
    return "\n".join([*lines, ""])


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell or '""' for cell in cells]


def _column(values: Sequence[Any]) -> Sequence[str]:
    types = set(map(type, values))
    if types == {int}:
        return list(map(repr, values))
    if types == {str} and consists_of("".join(values).encode(), _HARMLESS):
        return values
    return list(map(_cell, values))


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        text = escape_controls(value)
        text = f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    else:
        text = escape_controls(msgspec.json.encode(value).decode())
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
