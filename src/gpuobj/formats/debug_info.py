"""What an ELF code object's DWARF says of its build: its debug level and its source."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from gpuobj.binary.elf import ET_REL, SHF_ALLOC, SHF_COMPRESSED, SHT_PROGBITS, ElfFile
from gpuobj.binary.region import Region, text_of
from gpuobj.binary.search import find
from gpuobj.model.errors import MalformedError
from gpuobj.model.report import DebugLevel

_HEADER_SUFFIXES = frozenset({"", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp"})
_LONGEST_TABLE = 1 << 18
"""A unit's abbreviations and file names come first in their sections, and are far shorter."""
_LONGEST_PATH = 4096
# Parameters, base types and variables: a build with line tables alone describes none of them.
_TAGS_OF_FULL_INFO = frozenset({0x05, 0x24, 0x34})
_AT_NAME, _AT_STRING_OFFSETS_BASE = 0x03, 0x72
_FORM_STRING, _FORM_STRP, _FORM_IMPLICIT = 0x08, 0x0E, 0x21
_INDEXED_STRING_FORMS = (0x1A, 0x25, 0x26, 0x27, 0x28)
_VARIABLE_FORMS = (0x0D, 0x0F, 0x1A, 0x1B, 0x22, 0x23)
_FORM_SIZES = {
    **dict.fromkeys((0x19, _FORM_IMPLICIT), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x25), 1),
    **dict.fromkeys((0x05, 0x26), 2),
    0x27: 3,
    **dict.fromkeys((0x06, _FORM_STRP, 0x17, 0x1F, 0x28), 4),
    **dict.fromkeys((0x01, 0x07), 8),
}

_Abbreviation = tuple[int, list[tuple[int, int]]]
"""A tag, and the name and form of each attribute."""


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


def debug_facts(elf: ElfFile, sections: dict[str, int]) -> tuple[DebugLevel | None, str | None]:
    """The debug level and the source's name. What cannot be read stays unknown."""
    if elf.section_names is None:
        return None, None
    if ".debug_line" not in sections and ".debug_info" not in sections:
        return "none", None
    dwarf, level, source = _Dwarf(elf, sections), None, None
    with suppress(MalformedError):
        level = dwarf.level()
        source = dwarf.unit_name() if ".debug_info" in sections else None
        source = source or main_source(dwarf.line_table_files())
    return level, source


def main_source(files: Iterable[str]) -> str | None:
    """Line tables list headers too, in any order, so the source must be the only other file."""
    sources = {name for name in files if PurePosixPath(name).suffix not in _HEADER_SUFFIXES}
    return sources.pop() if len(sources) == 1 else None


class _Cursor:
    def __init__(self, region: Region) -> None:
        self._region = Region.of(region.peek(0, _LONGEST_TABLE))
        self.position = 0

    def fixed(self, size: int) -> int:
        self.position += size
        return int.from_bytes(self._region.read(self.position - size, size, "DWARF"), "little")

    def varying(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def string(self) -> str:
        text = self._region.cstring(self.position, _LONGEST_PATH, "a name in DWARF")
        self.position += len(text) + 1
        return text_of(text)


class _Dwarf:
    def __init__(self, elf: ElfFile, sections: dict[str, int]) -> None:
        self._elf, self._sections = elf, sections

    def _section(self, name: str) -> Region:
        index = self._sections.get(name)
        if index is None or self._elf.columns.flags[index] & SHF_COMPRESSED:
            raise MalformedError(f"{name} is missing or compressed")
        return self._elf.contents(self._elf.section(index))

    def _only_unit(self, name: str) -> _Cursor | None:
        """Past the unit's length. None after a link of several units, which has no one source."""
        section = self._section(name)
        cursor = _Cursor(section)
        return cursor if cursor.fixed(4) + 4 == section.size else None

    def level(self) -> DebugLevel:
        # ptxas maps variables to registers only under -G.
        if ".nv_debug_info_reg_sass" in self._sections:
            return "full"
        tags = (tag for _, (tag, _) in self._abbreviations())
        is_full = ".debug_info" in self._sections and not _TAGS_OF_FULL_INFO.isdisjoint(tags)
        return "full" if is_full else "lines"

    def _abbreviations(self) -> Iterator[tuple[int, _Abbreviation]]:
        section = self._section(".debug_abbrev")
        cursor = _Cursor(section)
        while cursor.position < section.size:
            if not (code := cursor.varying()):
                continue
            tag, attributes = cursor.varying(), []
            cursor.fixed(1)
            while any(attribute := (cursor.varying(), cursor.varying())):
                attributes.append(attribute)
                if attribute[1] == _FORM_IMPLICIT:
                    cursor.varying()
            yield code, (tag, attributes)

    def unit_name(self) -> str | None:
        cursor = self._only_unit(".debug_info")
        if cursor is None:
            return None
        cursor.fixed(6 if cursor.fixed(2) >= 5 else 5)
        wanted = cursor.varying()
        _, attributes = next((v for code, v in self._abbreviations() if code == wanted), (0, []))
        values: dict[int, tuple[int, int]] = {}
        for name, form in attributes:
            if form == _FORM_STRING:
                text = cursor.string()
                if name == _AT_NAME:
                    return text
            elif form in _VARIABLE_FORMS:
                values[name] = form, cursor.varying()
            elif form in _FORM_SIZES:
                values[name] = form, cursor.fixed(_FORM_SIZES[form])
            else:
                break
        # Before a link, the offsets of strings are still in relocations.
        return None if self._elf.type == ET_REL else self._name_in_table(values)

    def _name_in_table(self, values: dict[int, tuple[int, int]]) -> str | None:
        form, offset = values.get(_AT_NAME, (0, 0))
        if form in _INDEXED_STRING_FORMS and _AT_STRING_OFFSETS_BASE in values:
            slot = values[_AT_STRING_OFFSETS_BASE][1] + 4 * offset
            offset = _Cursor(self._section(".debug_str_offsets").sub(slot, 4, "DWARF")).fixed(4)
        elif form != _FORM_STRP:
            return None
        return text_of(self._section(".debug_str").cstring(offset, _LONGEST_PATH, "a name"))

    def line_table_files(self) -> Iterator[str]:
        """As ptxas writes them. DWARF 5 always comes with a unit that names the source."""
        cursor = self._only_unit(".debug_line")
        if cursor is None or (version := cursor.fixed(2)) > 4:
            return
        cursor.fixed(9 if version == 4 else 8)
        cursor.fixed(max(0, cursor.fixed(1) - 1))
        while cursor.string():
            pass
        while name := cursor.string():
            yield name
            for _ in ("folder", "time", "length"):
                cursor.varying()
