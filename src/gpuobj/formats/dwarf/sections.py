"""Reads values from the sections of DWARF, with their relocations applied."""

from functools import cached_property

from gpuobj.binary.elf import (
    EM_CUDA,
    ET_REL,
    SHF_ALLOC,
    SHF_COMPRESSED,
    SHF_EXECINSTR,
    SHT_PROGBITS,
    ElfFile,
    Section,
)
from gpuobj.binary.region import text_of
from gpuobj.binary.search import find
from gpuobj.formats.relocations import Relocation, relocations_by_section
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import RecordBudget

_LONGEST_NAME = 1 << 16
_MOST_SECTIONS = 16
"""Linked code has one section of instructions."""


def may_have_dwarf(elf: ElfFile) -> bool:
    """A search of the names' table spares a look at each of thousands of sections."""
    names = elf.section_names.data if elf.section_names else b""
    return bool(find(names, b".debug_line") >= 0 or find(names, b".debug_info") >= 0)


def unloaded_sections(elf: ElfFile) -> dict[str, int]:
    """The index of each section that only tools read, by its name."""
    flags, sizes = elf.columns.flags, elf.columns.size
    return {
        elf.name_of_index(index) or "": index
        for index in elf.indices_of_type(SHT_PROGBITS)
        if not flags[index] & SHF_ALLOC and sizes[index]
    }


class Dwarf:
    """Addresses come back as offsets in the file, since unlinked sections all start at 0."""

    def __init__(self, elf: ElfFile, sections: dict[str, int], budget: RecordBudget) -> None:
        self.elf, self.sections, self.budget = elf, sections, budget
        self._contents: dict[str, bytes] = {}
        self._relocations: dict[str, dict[int, Relocation]] = {}

    def at(self, name: str, position: int = 0) -> "Cursor":
        if name not in self._contents:
            index = self.sections.get(name)
            if index is None or self.elf.columns.flags[index] & SHF_COMPRESSED:
                raise MalformedError(f"{name} is missing or compressed")
            self._contents[name] = self.elf.read(self.elf.section(index))
        return Cursor(self, name, self._contents[name], position)

    def relocations(self, name: str) -> dict[int, Relocation]:
        if name not in self._relocations:
            index = self.sections[name]
            listed = relocations_by_section(self.elf, self.budget, index).get(index, ())
            self._relocations[name] = {each.offset: each for each in listed}
        return self._relocations[name]

    def offset_of(self, address: int) -> int | None:
        """None for the code of a function that the linker dropped."""
        if self.elf.type == ET_REL or self.elf.machine == EM_CUDA:
            return None
        starts = (each for each in self._code if 0 <= address - each.address <= each.size)
        return next((each.offset + address - each.address for each in starts), None)

    @cached_property
    def _code(self) -> list[Section]:
        return [each for each in self.elf.sections if each.flags & SHF_EXECINSTR][:_MOST_SECTIONS]


class Cursor:
    def __init__(self, dwarf: Dwarf, name: str, data: bytes, position: int) -> None:
        self._dwarf, self._name, self.data, self.position = dwarf, name, data, position

    @property
    def is_at_end(self) -> bool:
        return self.position >= len(self.data)

    def fixed(self, size: int) -> int:
        start = self.position
        self.position = end = start + size
        if end > len(self.data):
            raise MalformedError(f"{self._name} is cut short")
        return int.from_bytes(self.data[start:end], "little")

    def varying(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (signed and (byte & 0x40) << shift + 1)
        raise MalformedError(f"a number in {self._name} is too long")

    def string(self) -> str:
        start = self.position
        end = self.data.find(0, start, start + _LONGEST_NAME)
        if end < 0:
            raise MalformedError(f"a name in {self._name} has no end")
        self.position = end + 1
        return text_of(self.data[start:end])

    def offset(self) -> int:
        """Into another section of DWARF."""
        is_unlinked = self._dwarf.elf.type == ET_REL
        found = self._dwarf.relocations(self._name).get(self.position) if is_unlinked else None
        return self.fixed(4) + (found.value + found.addend if found else 0)

    def address(self) -> int | None:
        found = self._dwarf.relocations(self._name).get(self.position)
        stored = self.fixed(8 if self._dwarf.elf.is_64 else 4)
        if found and found.section:
            start = self._dwarf.elf.columns.offset[found.section]
            return start + found.value + (found.addend or stored)
        return self._dwarf.offset_of(stored)
