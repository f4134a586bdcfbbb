"""The entries of `.debug_info`: the units' names, and the calls that were inlined."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.formats.dwarf.sections import Cursor, Dwarf
from gpuobj.model.errors import MalformedError

_TAG_INLINED = 0x1D
# Attributes.
_NAME, _LINKAGE, _ORIGIN, _SPECIFICATION = 0x03, 0x6E, 0x31, 0x47
_LOW, _HIGH, _RANGES = 0x11, 0x12, 0x55
_STRINGS_BASE, _ADDRESSES_BASE, _RANGES_BASE = 0x72, 0x73, 0x74
# Forms.
_ADDRESS, _STRING, _SIGNED, _IMPLICIT = 0x01, 0x08, 0x0D, 0x21
_REFERENCE, _OFFSET, _RANGES_INDEX = 0x10, 0x17, 0x23
_STRING_TABLES = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_STRING_INDICES = (0x1A, 0x25, 0x26, 0x27, 0x28)
_ADDRESS_INDICES = (0x1B, 0x29, 0x2A, 0x2B, 0x2C)
_VARYING = (0x0F, 0x15, 0x1A, 0x1B, 0x22, _RANGES_INDEX)
_BLOCKS = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}
"""How many bytes give the length; 0 where that varies."""
_SIZES = {
    **dict.fromkeys((0x19, _IMPLICIT), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x13, 0x28, 0x2C), 4),
    **dict.fromkeys((0x07, 0x14, 0x20), 8),
    0x1E: 16,
}
_LONGEST_CHAIN = 8


class Abbreviation(NamedTuple):
    tag: int
    attributes: list[tuple[int, int]]
    """The name and the form of each."""


class Value(NamedTuple):
    form: int
    number: int
    """For a string that stands in place, its position."""


Entry = dict[int, Value]


def abbreviations(cursor: Cursor) -> Iterator[tuple[int, Abbreviation]]:
    """One unit's."""
    while not cursor.is_at_end and (code := cursor.varying()):
        tag, attributes = cursor.varying(), []
        cursor.fixed(1)
        while any(attribute := (cursor.varying(), cursor.varying())):
            attributes.append(attribute)
            if attribute[1] == _IMPLICIT:
                cursor.varying()
        yield code, Abbreviation(tag, attributes)


def read_value(cursor: Cursor, form: int) -> Value:
    number = cursor.position
    if form in _SIZES:
        number = cursor.fixed(_SIZES[form])
    elif form in _VARYING or form == _SIGNED:
        number = cursor.varying()
    elif form in _STRING_TABLES or form in (_OFFSET, _REFERENCE):
        number = cursor.offset()
    elif form == _ADDRESS:
        number = cursor.address() or 0
    elif form == _STRING:
        cursor.string()
    elif form in _BLOCKS:
        length = cursor.fixed(_BLOCKS[form]) if _BLOCKS[form] else cursor.varying()
        cursor.position += length
    else:
        raise MalformedError(f"DWARF has the unknown form {form:#x}")
    return Value(form, number)


def string_of(dwarf: Dwarf, section: str, value: Value) -> str:
    return dwarf.at(_STRING_TABLES.get(value.form, section), value.number).string()


class Unit:
    def __init__(self, dwarf: Dwarf, start: int = 0) -> None:
        self._dwarf, self._start = dwarf, start
        self._cursor = cursor = dwarf.at(".debug_info", start)
        self.end = start + 4 + cursor.fixed(4)
        self._version = cursor.fixed(2)
        if self._version >= 5:
            cursor.fixed(2)  # The unit's type and the size of an address.
        self._abbreviations = dict(abbreviations(dwarf.at(".debug_abbrev", cursor.offset())))
        dwarf.budget.spend(len(self._abbreviations))
        if self._version < 5:
            cursor.fixed(1)  # The size of an address.
        self._root = self._next(cursor)[1]

    def _next(self, cursor: Cursor) -> tuple[int, Entry]:
        if not (code := cursor.varying()):
            return 0, {}
        if code not in self._abbreviations:
            raise MalformedError("an entry of DWARF has no abbreviation")
        tag, attributes = self._abbreviations[code]
        self._dwarf.budget.spend(len(attributes) // 16)
        return tag, {name: read_value(cursor, form) for name, form in attributes}

    def _slot(self, section: str, base: int, index: int, size: int) -> Cursor:
        if base not in self._root:
            raise MalformedError(f"a unit of DWARF has no place in {section}")
        return self._dwarf.at(section, self._root[base].number + index * size)

    def _string(self, value: Value) -> str:
        if value.form in _STRING_INDICES:
            slot = self._slot(".debug_str_offsets", _STRINGS_BASE, value.number, 4)
            return self._dwarf.at(".debug_str", slot.offset()).string()
        return string_of(self._dwarf, ".debug_info", value)

    @property
    def name(self) -> str | None:
        return self._string(self._root[_NAME]) if _NAME in self._root else None

    def inlined_calls(self) -> Iterator[tuple[range, str]]:
        """Each comes before those that were inlined into it."""
        while self._cursor.position < self.end:
            tag, entry = self._next(self._cursor)
            if tag == _TAG_INLINED and (name := self._function_name(entry)):
                yield from ((each, name) for each in self._ranges(entry) if each.start)

    def _function_name(self, entry: Entry) -> str | None:
        plain = None
        for _ in range(_LONGEST_CHAIN):
            if _LINKAGE in entry:
                return self._string(entry[_LINKAGE])
            plain = plain or entry.get(_NAME)
            link = entry.get(_ORIGIN) or entry.get(_SPECIFICATION)
            if link is None:
                break
            position = link.number if link.form == _REFERENCE else self._start + link.number
            # An entry of another unit has other abbreviations.
            if not self._start < position < self.end:
                break
            entry = self._next(self._dwarf.at(".debug_info", position))[1]
        return plain and self._string(plain)

    def _indexed(self, index: int) -> int:
        return self._slot(".debug_addr", _ADDRESSES_BASE, index, 8).address() or 0

    def _address(self, value: Value) -> int:
        return self._indexed(value.number) if value.form in _ADDRESS_INDICES else value.number

    def _ranges(self, entry: Entry) -> Iterator[range]:
        if _LOW in entry and (high := entry.get(_HIGH)):
            start = self._address(entry[_LOW])
            is_length = high.form not in (_ADDRESS, *_ADDRESS_INDICES)
            yield range(start, start + high.number if is_length else self._address(high))
        elif (value := entry.get(_RANGES)) and self._version >= 5:
            position = value.number
            if value.form == _RANGES_INDEX:
                position = self._slot(".debug_rnglists", _RANGES_BASE, position, 4).fixed(4)
                position += self._root[_RANGES_BASE].number
            yield from self._range_list(self._dwarf.at(".debug_rnglists", position))

    def _range_list(self, cursor: Cursor) -> Iterator[range]:
        """The kinds of entry are those of `DW_RLE_*`."""
        base = self._address(self._root[_LOW]) if _LOW in self._root else 0
        while kind := cursor.fixed(1):
            self._dwarf.budget.spend(1)
            if kind == 4:
                yield range(base + cursor.varying(), base + cursor.varying())
                continue
            start = self._indexed(cursor.varying()) if kind < 4 else cursor.address() or 0
            if kind in (1, 5):
                base = start
            elif kind in (3, 7):
                yield range(start, start + cursor.varying())
            else:
                end = self._indexed(cursor.varying()) if kind == 2 else cursor.address() or 0
                yield range(start, end)


def inlined_calls(dwarf: Dwarf) -> Iterator[tuple[range, str]]:
    start = 0
    while ".debug_info" in dwarf.sections and not dwarf.at(".debug_info", start).is_at_end:
        unit = Unit(dwarf, start)
        yield from unit.inlined_calls()
        start = unit.end
