"""The functions of an AMDGPU code object, and what each refers to."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gpuobj.binary.elf import ET_REL, SHF_EXECINSTR, SHT_NOBITS, ElfFile
from gpuobj.formats.amd.symbols import amdgpu_symbols
from gpuobj.formats.relocations import Relocation, relocations_by_section
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import RecordBudget

_WORD, _POINTER = 4, 8
_LONGEST_ADD = 40
# Code finds data and functions by adding a distance to the program counter. s_getpc_b64 has three
# encodings; waits and a sign extension may follow, and then a 64-bit add or two 32-bit ones.
_PC_RELATIVE = re.compile(
    rb"(?<=\x00[\x1c\x1f\x47][\x80-\xff]\xbe)(?:...[\xbe\xbf]){0,4}?"
    rb"(?:(?P<r>.)\xff(?P=r)\x80(?P<low>.{4})(?:(?:...\xbf){0,2}?.\xff.\x82(?P<high>.{4}))?"
    rb"|.\xfe.\xa9(?P<whole>.{8}))",
    re.DOTALL,
)
_GET_PC = re.compile(rb"\x00[\x1c\x1f\x47][\x80-\xff]\xbe")
_PADDING = (b"\0\0\0\0", b"\0\0\x80\xbf", b"\0\0\x9f\xbf")
"""Zeros, s_nop and s_code_end."""


class Place(NamedTuple):
    section: int
    offset: int


class Reference(NamedTuple):
    """Bytes of a function or a variable that depend on where something else lies."""

    offset: int
    """In their section."""
    size: int
    target: Place | str | None
    """A name for what another object defines; None for the upper half of a distance."""


class Program:
    """A function that has no symbol, as in a stripped object, is known by the calls to it."""

    def __init__(self, elf: ElfFile, budget: RecordBudget) -> None:
        self.elf, self.budget = elf, budget
        self.symbols = {self.place_of(each): each for each in self.all_symbols}
        self.functions = {x.name: self.place_of(x) for x in self.all_symbols if x.is_code}
        self.kernels = {x.name: self.place_of(x) for x in self.all_symbols if x.kind == "kernel"}
        self._contents: dict[int, bytes] = {}

    @cached_property
    def all_symbols(self) -> list[DeviceSymbol]:
        return list(amdgpu_symbols(self.elf))

    def place_of(self, symbol: DeviceSymbol) -> Place:
        section = self.elf.sections[symbol.section_index or 0]
        if symbol.location:
            offset = symbol.location.offset - self.elf.region.offset - section.offset
        else:
            offset = (symbol.value or 0) - (0 if self.elf.type == ET_REL else section.address)
        return Place(symbol.section_index or 0, offset)

    def contents(self, index: int) -> bytes:
        if index not in self._contents:
            section = self.elf.sections[index]
            self.budget.spend(section.size >> 12)
            self._contents[index] = b"" if section.type == SHT_NOBITS else self.elf.read(section)
        return self._contents[index]

    def is_code(self, place: Place) -> bool:
        return bool(self.elf.sections[place.section].flags & SHF_EXECINSTR)

    def bytes_at(self, place: Place) -> bytes:
        """Of the symbol that starts here; without a size, up to whatever comes next."""
        data, symbol = self.contents(place.section), self.symbols.get(place)
        if symbol and symbol.size:
            end = place.offset + symbol.size
        else:
            starts = self._starts if not symbol else self._symbol_starts
            following = starts[at] if (at := bisect_right(starts, place)) < len(starts) else None
            end = following.offset if following and following[0] == place[0] else len(data)
            while self.is_code(place) and end > place.offset and data[end - 4 : end] in _PADDING:
                end -= _WORD
        self.budget.spend((end - place.offset) >> 10)
        return data[place.offset : end]

    def owner(self, place: Place) -> Place:
        """The start of the symbol that a place is in, or else the place itself."""
        starts = self._symbol_starts
        start = starts[at - 1] if (at := bisect_right(starts, place)) else place
        size = self.symbols[start].size if at else None
        return start if start[0] == place[0] and place[1] < start[1] + (size or 0) else place

    @cached_property
    def _symbol_starts(self) -> list[Place]:
        return sorted(self.symbols)

    @cached_property
    def _starts(self) -> list[Place]:
        targets = (each.target for listed in self._references.values() for each in listed)
        places = {self.owner(target) for target in targets if isinstance(target, Place)}
        return sorted(places.union(self.symbols))

    def references(self, function: Place, size: int) -> list[Reference]:
        listed = self._references.get(function.section, [])
        first, last = (
            bisect_right(listed, offset - 1, key=lambda each: each.offset)
            for offset in (function.offset, function.offset + size)
        )
        return listed[first:last]

    def callees(self, function: Place) -> list[Place]:
        """The functions whose address it takes."""
        references = self.references(function, len(self.bytes_at(function)))
        targets = (each.target for each in references if isinstance(each.target, Place))
        return [self.owner(target) for target in targets if self.is_code(target)]

    @cached_property
    def _references(self) -> dict[int, list[Reference]]:
        code = [at for at, each in enumerate(self.elf.sections) if each.flags & SHF_EXECINSTR]
        find = self._relocated if self.elf.type == ET_REL else self._pc_relative
        found = {index: list(find(index)) for index in code}
        for section, pointer in self._pointers():
            found.setdefault(section, []).append(pointer)
        return {index: sorted(listed, key=lambda x: x.offset) for index, listed in found.items()}

    def _pointers(self) -> Iterator[tuple[int, Reference]]:
        """Those in data, each with its section."""
        for index, listed in self.relocations.items():
            for each in listed:
                value, target = each.value + each.addend, None
                if self.elf.type == ET_REL:
                    place: Place | None = Place(index, each.offset)
                    target = Place(each.section, max(0, value)) if each.section else None
                else:
                    place = self.at_address(each.offset)
                    target = self.at_address(value) if each.is_defined else None
                if place and not self.is_code(place):
                    yield place.section, Reference(place.offset, _POINTER, target or each.name)

    @cached_property
    def relocations(self) -> dict[int, list[Relocation]]:
        return relocations_by_section(self.elf, self.budget)

    def _relocated(self, index: int) -> Iterator[Reference]:
        """An addend also counts the bytes since s_getpc_b64, which is where distances start."""
        code = self.contents(index)
        for each in self.relocations.get(index, ()):
            earlier = _GET_PC.finditer(code, max(0, each.offset - _LONGEST_ADD), each.offset)
            since = each.offset - max((found.end() for found in earlier), default=each.offset)
            place = Place(each.section, max(0, each.value + each.addend - since))
            yield Reference(each.offset, _WORD, place if each.section else each.name)

    def _pc_relative(self, index: int) -> Iterator[Reference]:
        code, base = self.contents(index), self.elf.sections[index].address
        for get_pc in _GET_PC.finditer(code):
            self.budget.spend(1)
            if get_pc.start() % _WORD or not (add := _PC_RELATIVE.match(code, get_pc.end())):
                continue
            group = "low" if add["low"] else "whole"
            distance = int.from_bytes(add[group], "little", signed=True)
            target = self._through_table(base + get_pc.end() + distance)
            if target is not None:
                yield Reference(add.start(group), len(add[group]), target)
                if add["high"]:
                    yield Reference(add.start("high"), _WORD, None)

    def _through_table(self, address: int) -> Place | str | None:
        """What an address means, which for an entry of the offset table is what that points to."""
        entry = self._table_entries.get(address)
        if entry is None:
            return self.at_address(address)
        return self.at_address(entry.value + entry.addend) if entry.is_defined else entry.name

    @cached_property
    def _table_entries(self) -> dict[int, Relocation]:
        elf = self.elf
        tables = [each for each in elf.sections if elf.name_of(each) == ".got"][:1]
        return {
            entry.offset: entry
            for table in tables
            for entry in self.relocations.get(0, ())
            if 0 <= entry.offset - table.address < table.size
        }

    def at_address(self, address: int) -> Place | None:
        at = bisect_right(self._loaded, address, key=lambda each: each[0])
        start, index = self._loaded[at - 1] if at else (0, 0)
        is_inside = at and address - start < self.elf.sections[index].size
        return Place(index, address - start) if is_inside else None

    @cached_property
    def _loaded(self) -> list[tuple[int, int]]:
        sections = enumerate(self.elf.sections)
        return sorted((each.address, at) for at, each in sections if each.is_loaded)
