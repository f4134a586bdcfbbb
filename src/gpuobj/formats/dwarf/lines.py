"""The tables of `.debug_line`, with the extension by which ptxas names inlined functions."""

import posixpath
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from gpuobj.formats.dwarf.entries import read_value, string_of
from gpuobj.formats.dwarf.sections import Dwarf
from gpuobj.model.errors import MalformedError

_SECTION = ".debug_line"
_EXTENDED, _COPY, _ADVANCE_LINE, _SET_FILE = 0, 1, 3, 4
_ADVANCE_PC, _CONSTANT_PC, _FIXED_PC = 2, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL, _FUNCTION_NAME = 1, 2, 0x90, 0x91
_PATH, _FOLDER = 1, 2


class LineRange(NamedTuple):
    start: int
    end: int
    file: str
    line: int
    """0 for code that the compiler gave no line."""
    inlined: str | None


class _Row(Struct):
    address: int = 0
    file: int = 1
    line: int = 1
    inlined: str | None = None
    is_placed: bool = False
    is_last: bool = False


class LineTable:
    def __init__(self, dwarf: Dwarf, start: int = 0) -> None:
        self._dwarf = dwarf
        self._cursor = cursor = dwarf.at(_SECTION, start)
        self.end = start + 4 + cursor.fixed(4)
        version = cursor.fixed(2)
        if version >= 5:
            cursor.fixed(2)  # The sizes of an address and of a segment selector.
        length = cursor.fixed(4)
        program = cursor.position + length
        self._step = cursor.fixed(1)
        if version >= 4:
            cursor.fixed(1)  # The operations in an instruction.
        cursor.fixed(1)  # Whether a row starts a statement.
        self._line_base, self._line_range = (cursor.fixed(1) ^ 0x80) - 0x80, cursor.fixed(1)
        if not 2 <= version <= 5 or not self._line_range:
            raise MalformedError("a table of lines has an unknown form")
        self._operands = [0, *(cursor.fixed(1) for _ in range(cursor.fixed(1) - 1))]
        self.files = self._described_files() if version == 5 else self._plain_files()
        """Each as its folder and its name."""
        self._names_base = cursor.offset() if program - cursor.position == 4 else 0
        cursor.position = program

    def _plain_files(self) -> dict[int, tuple[str, str]]:
        cursor, files = self._cursor, dict[int, tuple[str, str]]()
        folders = dict(enumerate(iter(cursor.string, ""), 1))
        for number, name in enumerate(iter(cursor.string, ""), 1):
            folder, _time, _size = cursor.varying(), cursor.varying(), cursor.varying()
            files[number] = folders.get(folder, ""), name
        return files

    def _described_files(self) -> dict[int, tuple[str, str]]:
        folders = {number: name for number, (_, name) in enumerate(self._described())}
        # The first is the compiler's working folder, from which the others start.
        base = folders.pop(0, "")
        folders = {0: base} | {at: posixpath.join(base, name) for at, name in folders.items()}
        files = enumerate(self._described())
        return {number: (folders.get(at, base), name) for number, (at, name) in files}

    def _described(self) -> Iterator[tuple[int, str]]:
        cursor = self._cursor
        forms = [(cursor.varying(), cursor.varying()) for _ in range(cursor.fixed(1))]
        for _ in range(cursor.varying()):
            self._dwarf.budget.spend(1)
            values = {content: read_value(cursor, form) for content, form in forms}
            name = string_of(self._dwarf, _SECTION, values[_PATH]) if _PATH in values else ""
            yield values[_FOLDER].number if _FOLDER in values else 0, name

    def ranges(self) -> Iterator[LineRange]:
        """Of several rows for one address, the last holds, which is the innermost call's."""
        paths = {number: posixpath.join(*parts) for number, parts in self.files.items()}
        while self._cursor.position < self.end:
            rows = list(self._sequence())
            self._dwarf.budget.spend(len(rows) // 16)
            for (start, file, line, inlined), (end, *_) in pairwise(rows):
                if start < end:
                    yield LineRange(start, end, paths.get(file, "?"), line, inlined)

    def _sequence(self) -> Iterator[tuple[int, int, int, str | None]]:
        cursor, row, first_special = self._cursor, _Row(), len(self._operands)
        while not row.is_last and cursor.position < self.end:
            opcode = cursor.fixed(1)
            if opcode >= first_special:
                steps, lines = divmod(opcode - first_special, self._line_range)
                row.address += steps * self._step
                row.line += self._line_base + lines
            elif opcode == _EXTENDED:
                self._run_extended(row)
            else:
                self._run_standard(opcode, row)
            if row.is_placed and (opcode >= first_special or opcode == _COPY or row.is_last):
                yield row.address, row.file, row.line, row.inlined

    def _run_standard(self, opcode: int, row: _Row) -> None:
        cursor = self._cursor
        if opcode == _ADVANCE_PC:
            row.address += cursor.varying() * self._step
        elif opcode == _CONSTANT_PC:
            row.address += (255 - len(self._operands)) // self._line_range * self._step
        elif opcode == _FIXED_PC:
            row.address += cursor.fixed(2)
        elif opcode == _ADVANCE_LINE:
            row.line += cursor.varying(signed=True)
        elif opcode == _SET_FILE:
            row.file = cursor.varying()
        else:
            for _ in range(self._operands[opcode]):
                cursor.varying()

    def _run_extended(self, row: _Row) -> None:
        cursor = self._cursor
        length = cursor.varying()
        end, opcode = cursor.position + length, cursor.fixed(1)
        if opcode == _SET_ADDRESS:
            row.address = cursor.address() or 0
            row.is_placed = row.address > 0
        elif opcode == _INLINED_CALL:
            caller, name = cursor.varying(), cursor.varying()
            row.inlined = self._name(name) if caller else None
        elif opcode == _FUNCTION_NAME:
            row.inlined = self._name(cursor.varying())
        row.is_last, cursor.position = opcode == _END_SEQUENCE, end

    def _name(self, offset: int) -> str:
        return self._dwarf.at(".debug_str", self._names_base + offset).string()


def line_ranges(dwarf: Dwarf) -> Iterator[LineRange]:
    start = 0
    while _SECTION in dwarf.sections and not dwarf.at(_SECTION, start).is_at_end:
        table = LineTable(dwarf, start)
        yield from table.ranges()
        start = table.end
