"""A linked ELF host as the loader sees it: bytes and pointers by address, and symbols by name."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from struct import Struct as Layout

from gpuobj.binary.elf import (
    EM_AMDGPU,
    EM_CUDA,
    ET_REL,
    RELA,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_RELA,
    SHT_SYMTAB,
    STB_LOCAL,
    STV_DEFAULT,
    STV_PROTECTED,
    ElfFile,
    Section,
    Symbol,
    elf_machine,
)
from gpuobj.binary.region import Region
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError
from gpuobj.model.limits import Limits

_ABSOLUTE, _GLOBAL_DATA, _RELATIVE = 1, 6, 8
_WORD = Layout("<Q")


def linked_host(region: Region, limits: Limits) -> ElfFile | None:
    """None for anything but an ELF library or program with a readable section table."""
    if elf_machine(region.head) in (None, EM_CUDA, EM_AMDGPU):
        return None
    try:
        elf = ElfFile(region, limits)
        return elf if elf.type != ET_REL and elf.sections else None
    except CONTENT_ERRORS:
        return None


def exported_names(region: Region, limits: Limits) -> frozenset[str] | None:
    """What a linked ELF host, for any CPU, offers to other libraries. None if that is unknown."""
    elf = linked_host(region, limits)
    if elf is None:
        return None
    try:
        return frozenset(
            name
            for name, (_, info, other, *_) in _defined(elf, SHT_DYNSYM)
            if info >> 4 != STB_LOCAL and other & 3 in (STV_DEFAULT, STV_PROTECTED)
        )
    except CONTENT_ERRORS:
        return None


def addresses_of(region: Region, limits: Limits, wanted: str) -> set[int]:
    """Of a linked host's symbols with this name; each translation unit may have a local one."""
    addresses: set[int] = set()
    if elf := linked_host(region, limits):
        for table_type in (SHT_SYMTAB, SHT_DYNSYM):
            with suppress(*CONTENT_ERRORS):
                addresses.update(
                    row[4] for name, row in _defined(elf, table_type) if name == wanted
                )
    return addresses


def symbols_around(elf: ElfFile, address: int) -> dict[str, int]:
    """Those that have this address in them, each with its start."""
    tables = (_defined(elf, table_type) for table_type in (SHT_SYMTAB, SHT_DYNSYM))
    return {
        name: row[4] for table in tables for name, row in table if 0 <= address - row[4] < row[5]
    }


def _defined(elf: ElfFile, table_type: int) -> Iterator[tuple[str, Symbol]]:
    table = elf.first_of_type(table_type)
    if table is None:
        return
    names = elf.string_table(table.link)
    if names is None:
        raise MalformedError("the symbol table has no readable names")
    for symbol in elf.symbols(table):
        if symbol[3] and (name := names.name_at(symbol[0])):
            yield name, symbol


class AddressSpace:
    """An x86-64 host's memory, as if it were loaded at address 0."""

    def __init__(self, elf: ElfFile, limits: Limits) -> None:
        self._elf, self._limits = elf, limits
        loaded = (each for each in elf.sections if each.is_loaded and each.size)
        self.sections = sorted(
            (each for each in loaded if each.type != SHT_NOBITS and elf.holds(each)),
            key=lambda each: each.address,
        )
        self._starts = [each.address for each in self.sections]

    def section_at(self, address: int) -> Section | None:
        position = bisect_right(self._starts, address) - 1
        section = self.sections[position] if position >= 0 else None
        return section if section and address < section.address + section.size else None

    def file_offset(self, address: int) -> int | None:
        section = self.section_at(address)
        return None if section is None else section.offset + address - section.address

    def peek(self, address: int, size: int) -> bytes:
        section = self.section_at(address)
        return self._elf.contents(section).peek(address - section.address, size) if section else b""

    def pointer_at(self, address: int) -> int | None:
        """None if another library supplies it, or if it is only set when the program runs."""
        if self.section_at(address) is None:
            return None
        relocation = self._relocations.get(address)
        if relocation is None:
            return int.from_bytes(self.peek(address, 8), "little") or None
        kind, symbol, addend = relocation
        if kind == _RELATIVE:
            return addend
        value = self._symbol_addresses.get(symbol)
        return value + addend if kind in (_ABSOLUTE, _GLOBAL_DATA) and value is not None else None

    def slots_pointing_into(self, addresses: range) -> Iterator[int]:
        """Where nothing is relocated by addend, the pointers stand in the constants as they are."""
        relocations = self._relocations.items()
        slots = [at for at, (kind, _, to) in relocations if kind == _RELATIVE and to in addresses]
        yield from slots
        for section in () if slots else self.sections:
            if self._elf.name_of(section) in (".data.rel.ro", ".rodata"):
                words = self._elf.contents(section).table(_WORD, 0, section.size // 8, "constants")
                found = (at for at, (word,) in enumerate(words) if word in addresses)
                yield from (section.address + 8 * at for at in found)

    @cached_property
    def _relocations(self) -> dict[int, tuple[int, int, int]]:
        tables = [each for each in self.sections if each.type == SHT_RELA]
        count = sum(each.size // RELA.size for each in tables)
        self._limits.check("records", count, "relocations")
        return {
            address: (kind, symbol, addend)
            for each in tables
            for address, kind, symbol, addend in self._elf.contents(each).table(
                RELA, 0, each.size // RELA.size, "the relocations"
            )
        }

    @cached_property
    def _symbol_addresses(self) -> dict[int, int]:
        table = self._elf.first_of_type(SHT_DYNSYM)
        if table is None:
            return {}
        symbols = self._elf.symbols(table)
        return {number: symbol[4] for number, symbol in enumerate(symbols) if symbol[3]}
