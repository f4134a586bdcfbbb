"""CSV in which no value can start a formula or send a control character."""

from collections.abc import Iterable
from typing import Any

import msgspec

from gpuobj.cli.render.text import escape_controls

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """The `csv` module looks at each character in turn, which takes a third of a long listing."""
    # A line that is one empty value would read as no row at all.
    return "".join([(",".join(map(_cell, row)) or '""') + "\n" for row in rows])


def _cell(value: Any) -> str:
    if type(value) is int:
        return repr(value)
    if value is None:
        return ""
    if isinstance(value, str):
        text = escape_controls(value)
        text = f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    else:
        text = escape_controls(msgspec.json.encode(value).decode())
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
