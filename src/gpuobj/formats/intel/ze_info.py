"""A zebin's metadata. It is YAML, which LLVM writes so evenly that patterns can read it.

A general parser manages under 2 MB a second, and one library has 20 MB of it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.binary.region import text_of
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Parameter
from gpuobj.model.limits import RecordBudget

_TOP_LEVEL = re.compile(rb"^(?:(\w+):|\.\.\.)", re.MULTILINE)
_ENTRY = re.compile(rb"^  - name: +(.*)", re.MULTILINE)
_GROUP = re.compile(rb"^    (\w+):\n((?:      .*\n)*+)", re.MULTILINE)
_PAIR = re.compile(rb"(\w+): +(.*)")
_NUMBER = re.compile(r"\d{1,15}")
_OF_THE_CALLER = ("arg_byvalue", "arg_bypointer")
Fields = dict[str, str]


class Entry(NamedTuple):
    offset: int
    text: bytes

    def rows(self, group: str, budget: RecordBudget) -> list[Fields]:
        """A group that is no list is one row."""
        body = next((x[2] for x in _GROUP.finditer(self.text) if x[1] == group.encode()), b"")
        budget.spend(len(body) >> 8)
        return [
            {key.decode(): _scalar(value) for key, value in _PAIR.findall(row)}
            for row in body.split(b"      - ")
            if row
        ]


def _scalar(raw: bytes) -> str:
    text = text_of(raw).strip()
    return text[1:-1].replace("''", "'") if text[:1] in ("'", '"') else text


def entries(data: bytes, key: str) -> Iterator[tuple[str, Entry]]:
    """The kernels under a key of the top level, each with its name."""
    keys = list(_TOP_LEVEL.finditer(data))
    for found, end in zip(keys, [*(each.start() for each in keys[1:]), len(data)], strict=False):
        if found[1] == key.encode():
            starts = list(_ENTRY.finditer(data, found.end(), end))
            for each, last in zip(starts, [*(x.start() for x in starts[1:]), end], strict=False):
                yield _scalar(each[1]), Entry(each.start(), data[each.start() : last])


def numbers(fields: Fields, key: str) -> list[int]:
    found = list(map(int, _NUMBER.findall(fields.get(key, ""))))
    if key in fields and not found:
        raise MalformedError(f"the zebin's {key} is not a number")
    return found


def number(fields: Fields, key: str) -> int | None:
    return next(iter(numbers(fields, key)), None)


def parameters(payload: list[Fields], described: list[Fields]) -> list[Parameter]:
    """In the source's order. One that the compiler dropped or split has no offset."""
    pieces: dict[int, list[Fields]] = {}
    for row in (each for each in payload if each.get("arg_type") in _OF_THE_CALLER):
        pieces.setdefault(number(row, "arg_index") or 0, []).append(row)
    details = {number(row, "index") or 0: row for row in described}
    found = []
    for ordinal, index in enumerate(sorted(pieces.keys() | details.keys())):
        rows, detail = pieces.get(index, []), details.get(index, {})
        placed = [row for row in rows if number(row, "size")]
        type_name, _, stated = detail.get("type_name", "").rpartition(";")
        size = int(stated) if _NUMBER.fullmatch(stated) else None
        is_whole = len(placed) == 1 and not number(placed[0], "source_offset")
        found.append(
            Parameter(
                ordinal,
                detail.get("name") or None,
                number(placed[0], "offset") if is_whole else None,
                size or (number(placed[0], "size") if is_whole else None),
                type_name or None,
                kind=rows[0]["arg_type"] if rows else "arg_unused",
            )
        )
    return found
