"""The relocations of a 64-bit GPU code object, each joined with its symbol."""

from typing import NamedTuple

from gpuobj.binary.elf import REL, RELA, SHN_LORESERVE, SHT_REL, SHT_RELA, ElfFile, Section
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limits import RecordBudget

_LAYOUTS = {SHT_RELA: RELA, SHT_REL: REL}


class Relocation(NamedTuple):
    offset: int
    type: int
    addend: int
    name: str
    """Of the symbol, as are `section` and `value`. Empty if there is none, or it has none."""
    section: int
    value: int

    @property
    def is_defined(self) -> bool:
        """Whether `value` and `addend` give a place in this object."""
        return bool(self.section or not self.name)


def relocations_by_section(
    elf: ElfFile, budget: RecordBudget, only: int | None = None
) -> dict[int, list[Relocation]]:
    """Those that change loaded bytes, or `only` one section.

    The loader's, whose offsets are addresses, are under 0.
    """
    sections, found = elf.sections, dict[int, list[Relocation]]()
    symbols: dict[int, _Symbols] = {}
    for kind, layout in _LAYOUTS.items():
        for table in map(sections.__getitem__, elf.indices_of_type(kind)):
            if table.info >= len(sections) or table.link >= len(sections):
                raise MalformedError("a relocation table points outside the section table")
            if table.info != only if only else table.info and not sections[table.info].is_loaded:
                continue
            if not elf.is_64:
                raise UnsupportedError("the relocations of 32-bit code are not read")
            if table.link not in symbols:
                symbols[table.link] = _Symbols(elf, sections[table.link], budget)
            count = table.size // layout.size
            budget.spend(count)
            rows = elf.contents(table).table(layout, 0, count, "a relocation table")
            found.setdefault(table.info, []).extend(
                Relocation(offset, relocation, sum(addend), *symbols[table.link].at(number))
                for offset, relocation, number, *addend in rows
            )
    return found


class _Symbols:
    def __init__(self, elf: ElfFile, table: Section, budget: RecordBudget) -> None:
        self._elf = elf
        self._rows = list(elf.symbols(table))
        budget.spend(len(self._rows) // 16)
        self._names = elf.string_table(table.link)
        self._known: dict[int, tuple[str, int, int]] = {0: ("", 0, 0)}

    def at(self, number: int) -> tuple[str, int, int]:
        if number not in self._known:
            if number >= len(self._rows) or self._names is None:
                raise MalformedError("a relocation names a symbol that does not exist")
            name_offset, _, _, section, value, _ = self._rows[number]
            if section >= SHN_LORESERVE:
                section = self._elf.section_of(number, section)
            if section >= len(self._elf.sections):
                raise MalformedError(f"symbol {number} points outside its tables")
            self._known[number] = self._names.name_at(name_offset) or "", section, value
        return self._known[number]
