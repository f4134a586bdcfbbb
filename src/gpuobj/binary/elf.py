"""ELF tables of either class and byte order, for hosts and GPU code alike."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import compress, islice, repeat, starmap, takewhile
from operator import mul
from struct import Struct as Layout
from typing import Any

from msgspec import Struct

from gpuobj.binary.region import Region, align_up, text_of
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.kernel import Location
from gpuobj.model.limits import Limits

ELF_MAGIC = b"\x7fELF"
GPU_ELF_START = ELF_MAGIC + b"\x02\x01\x01"
"""All GPU code in ELF that programs embed is of 64 bits and little-endian."""
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_X86_64, EM_AARCH64, EM_CUDA, EM_INTELGT, EM_AMDGPU = 62, 183, 190, 205, 224
PT_LOAD, PT_NOTE, PT_PHDR = 1, 4, 6
PF_R = 4
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_HASH, SHT_DYNAMIC = range(7)
SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM, SHT_SYMTAB_SHNDX, SHT_RELR = 7, 8, 9, 11, 18, 19
SHT_GNU_HASH = 0x6FFFFFF6
SHT_GNU_VERDEF, SHT_GNU_VERNEED, SHT_GNU_VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 1, 2, 4, 0x800
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3
STB_LOCAL, STB_WEAK = 0, 2
STV_DEFAULT, STV_PROTECTED = 0, 3
DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_SONAME = 0, 1, 4, 5, 6, 14
DT_RPATH, DT_RUNPATH = 15, 29
DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
TAG_BY_SECTION_TYPE = {
    SHT_STRTAB: DT_STRTAB,
    SHT_HASH: DT_HASH,
    SHT_DYNSYM: DT_SYMTAB,
    SHT_GNU_HASH: DT_GNU_HASH,
    SHT_GNU_VERDEF: DT_VERDEF,
    SHT_GNU_VERNEED: DT_VERNEED,
    SHT_GNU_VERSYM: DT_VERSYM,
}
"""The tables that the loader finds only through one dynamic tag, and so may move."""

# The records of little-endian ELF64. `ElfFile` reads the other three forms as well.
HEADER = Layout("<16sHHIQQQIHHHHHH")
SECTION = Layout("<IIQQQQIIQQ")
SEGMENT = Layout("<IIQQQQQQ")
SYMBOL = Layout("<IBBHQQ")
DYNAMIC = Layout("<qQ")
REL, RELA = Layout("<QII"), Layout("<QIIq")

_MOST_DYNAMIC_ENTRIES = 1024
_LONGEST_DYNAMIC_NAME = 1 << 15


class Header(Struct, gc=False):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


class Section(Struct, gc=False):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def has_bytes(self) -> bool:
        return self.type not in (SHT_NULL, SHT_NOBITS)

    @property
    def end(self) -> int:
        return self.offset + self.size if self.has_bytes else self.offset

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SHF_ALLOC)


class SectionColumns(Struct, gc=False):
    """Fields of all sections, for a reader that looks at a few fields of very many."""

    name_offset: Sequence[int] = ()
    type: Sequence[int] = ()
    flags: Sequence[int] = ()
    address: Sequence[int] = ()
    offset: Sequence[int] = ()
    size: Sequence[int] = ()
    link: Sequence[int] = ()
    info: Sequence[int] = ()


class Segment(Struct):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int
    memory_size: int
    alignment: int

    @property
    def end(self) -> int:
        return self.offset + self.size


class Note(Struct, frozen=True):
    owner: bytes
    type: int
    data: Region


Symbol = tuple[int, int, int, int, int, int]
"""Name offset, info, other, section index, value, size: a bare tuple, as there are millions."""


class _Layouts(Struct, frozen=True):
    header: Layout
    section: Layout
    segment: Layout
    symbol: Layout
    dynamic: Layout
    note: Layout
    section_index: Layout
    low_type_byte: int
    """Where a section header has the least significant byte of its type."""


def _layouts(is_64: bool, order: str) -> _Layouts:
    if is_64:
        formats = [each.format[1:] for each in (HEADER, SECTION, SEGMENT, SYMBOL, DYNAMIC)]
    else:
        formats = ["16sHHIIIIIHHHHHH", "10I", "8I", "IIIBBH", "iI"]
    header, section, segment, symbol, dynamic = (Layout(order + fields) for fields in formats)
    note, index = Layout(order + "III"), Layout(order + "I")
    low_type_byte = 4 if order == "<" else 7
    return _Layouts(header, section, segment, symbol, dynamic, note, index, low_type_byte)


_LAYOUTS = {
    bytes([elf_class, data]): _layouts(elf_class == 2, order)
    for elf_class in (1, 2)
    for data, order in ((1, "<"), (2, ">"))
}

_NATIVE = _LAYOUTS[b"\2\1" if sys.byteorder == "little" else b"\2\2"]


@cache
def _mask(bits: int) -> bytes:
    return bytes(value & bits for value in range(256))


def elf_machine(head: bytes) -> int | None:
    """The machine number, if these are the first bytes of an ELF file."""
    if len(head) < 20 or not head.startswith(ELF_MAGIC):
        return None
    return int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")


def notes_in(area: Region, layout: Layout) -> Iterator[Note]:
    """Name and data are each padded to four bytes, also in ELF64."""
    offset = 0
    while offset < area.size:
        name_size, data_size, note_type = area.unpack(layout, offset, "a note")
        offset += layout.size
        owner = area.read(offset, name_size, "a note's owner").rstrip(b"\0")
        offset += align_up(name_size, 4)
        yield Note(owner, note_type, area.sub(offset, data_size, "a note"))
        offset += align_up(data_size, 4)


class StringTable:
    """Names by offset. Many references to one long name cannot multiply the work."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = 8 * len(data) + (64 << 20)

    def name_at(self, offset: int) -> str | None:
        data = self.data
        end = data.find(0, offset)
        self._allowance -= end - offset if end >= 0 else max(0, len(data) - offset)
        if self._allowance < 0:
            raise CapacityError("the names overlap so much that they far exceed their table")
        return None if end < 0 else text_of(data[offset:end])


class ElfFile:
    """The header at once; each table when it is first used."""

    def __init__(self, region: Region, limits: Limits) -> None:
        self.region = region
        self._limits = limits
        identity = region.read(0, 6, "the ELF header")
        if not identity.startswith(ELF_MAGIC):
            raise MalformedError("the data is not an ELF file")
        if identity[4:] not in _LAYOUTS:
            raise MalformedError("the ELF header has an invalid class or byte order")
        self.is_64, self.is_little_endian = identity[4] == 2, identity[5] == 1
        self._layouts = _LAYOUTS[identity[4:]]
        self.header_size = self._layouts.header.size
        self.symbol_size = self._layouts.symbol.size
        self.note_layout = self._layouts.note
        self.header = header = Header(*region.unpack(self._layouts.header, 0, "the ELF header"))
        self.os_abi, self.abi_version = header.identity[7:9]
        self.type, self.machine = header.type, header.machine
        self.version, self.flags = header.version, header.flags
        self._indices_by_type: dict[int, list[int]] = {}

    @cached_property
    def _section_table(self) -> bytes:
        offset, count = self.header.sections_offset, self.header.section_count
        if not offset:
            return b""
        layout, what = self._layouts.section, "the section table"
        if self.header.section_size != layout.size:
            raise MalformedError(f"section headers are {self.header.section_size} bytes long")
        if not count:
            count = Section(*self.region.unpack(layout, offset, what)).size
        self.region.require(offset, count * layout.size, what)
        self._limits.check("entries", count, "sections")
        table = self.region.read(offset, count * layout.size, what)
        last = Section(*layout.unpack(table[-layout.size :])) if count > 1 else None
        if last and not last.offset and not last.size:
            middle = offset + len(table) - layout.size // 2
            if (start := self.region.trailing_zeros_start()) < middle:
                raise MalformedError(f"there are only zeros from byte {start:,} on")
        return table

    @cached_property
    def sections(self) -> list[Section]:
        return list(starmap(Section, self._layouts.section.iter_unpack(self._section_table)))

    @cached_property
    def columns(self) -> SectionColumns:
        table = self._section_table
        if self._layouts is not _NATIVE:
            columns = zip(*self._layouts.section.iter_unpack(table), strict=True)
            return SectionColumns(*islice(columns, len(SectionColumns.__struct_fields__)))
        words, longs = memoryview(table).cast("I"), memoryview(table).cast("Q")
        return SectionColumns(
            *(words[0::16], words[1::16], longs[1::8], longs[2::8]),
            *(longs[3::8], longs[4::8], words[10::16], words[11::16]),
        )

    @property
    def section_count(self) -> int:
        return len(self._section_table) // self._layouts.section.size

    def section(self, index: int) -> Section:
        """One of `sections`, without making all the others."""
        layout = self._layouts.section
        return Section(*layout.unpack_from(self._section_table, index * layout.size))

    @property
    def ends_with_section_table(self) -> bool:
        header = self.header
        end = header.sections_offset + header.section_count * header.section_size
        return end == self.region.size

    @cached_property
    def segments(self) -> list[Segment]:
        header, layout = self.header, self._layouts.segment
        if not header.segments_offset or header.segment_size != layout.size:
            return []
        rows = self.region.table(
            layout, header.segments_offset, header.segment_count, "the program header table"
        )
        if not self.is_64:
            rows = ((kind, flags, *place, alignment) for kind, *place, flags, alignment in rows)
        return list(starmap(Segment, rows))

    @property
    def segment_table_end(self) -> int:
        return self.header.segments_offset + len(self.segments) * self.header.segment_size

    @cached_property
    def section_names(self) -> StringTable | None:
        index = self.header.names_index
        if index == SHN_XINDEX and self.section_count:
            index = self.section(0).link
        return self.string_table(index)

    def string_table(self, index: int) -> StringTable | None:
        if not 0 < index < self.section_count:
            return None
        section = self.section(index)
        if section.type != SHT_STRTAB or not self.holds(section):
            return None
        self._limits.check("object_bytes", section.size, "bytes of names")
        return StringTable(self.read(section))

    def name_of(self, section: Section) -> str | None:
        return self.section_names.name_at(section.name_offset) if self.section_names else None

    def name_of_index(self, index: int) -> str | None:
        names = self.section_names
        return names.name_at(self.columns.name_offset[index]) if names else None

    def first_of_type(self, section_type: int) -> Section | None:
        index = self.index_of_type(section_type)
        return None if index is None else self.section(index)

    def index_of_type(self, section_type: int) -> int | None:
        indices = self.indices_of_type(section_type)
        return indices[0] if indices else None

    def indices_of_type(self, section_type: int) -> list[int]:
        indices = self._indices_by_type.get(section_type)
        if indices is None:
            # Sections of one type stand together, so one byte of it narrows the search.
            low, types = self._low_type_bytes, self.columns.type
            span = range(max(0, low.find(section_type & 0xFF)), low.rfind(section_type & 0xFF) + 1)
            indices = [index for index in span if types[index] == section_type]
            self._indices_by_type[section_type] = indices
        return indices

    @cached_property
    def _low_type_bytes(self) -> bytes:
        return self._section_table[self._layouts.low_type_byte :: self._layouts.section.size]

    def holds(self, section: Section) -> bool:
        return self.region.holds(section.offset, section.size)

    def contents(self, section: Section) -> Region:
        return self.region.sub(section.offset, section.size, "a section")

    def read(self, section: Section) -> bytes:
        return self.region.read(section.offset, section.size, "a section")

    def locate(self, index: int, offset: int = 0, size: int | None = None) -> Location:
        """A range within a section; by default all of it."""
        columns = self.columns
        start, size = columns.offset[index] + offset, columns.size[index] if size is None else size
        return self.region.location(start, size, index, self.name_of_index(index))

    def locate_if_held(self, index: int) -> Location | None:
        """A whole section, unless it reaches beyond the file."""
        region, columns, names = self.region, self.columns, self.section_names
        offset, size = columns.offset[index], columns.size[index]
        if offset + size > region.size:
            return None
        name = names.name_at(columns.name_offset[index]) if names else None
        return Location(region.space, region.offset + offset, size, index, name)

    def locate_header(self, index: int) -> Location:
        size = self.header.section_size
        offset = self.header.sections_offset + index * size
        return self.region.location(offset, size, index, self.name_of_index(index))

    def symbols(self, table: Section) -> Iterator[Symbol]:
        return self._in_one_order(self._layouts.symbol.iter_unpack(self._symbol_bytes(table)))

    def flagged_symbols(self, table: Section, other: int) -> Iterator[tuple[int, Symbol]]:
        """The symbols with one of these bits in `st_other`, each with its index."""
        data, step = self._symbol_bytes(table), self.symbol_size
        flags = data[5 if self.is_64 else 13 :: step].translate(_mask(other))
        indices = list(compress(range(len(flags)), flags))
        rows = map(self._layouts.symbol.unpack_from, repeat(data), map(mul, indices, repeat(step)))
        return zip(indices, self._in_one_order(rows), strict=True)

    def section_of(self, symbol_index: int, stated: int) -> int:
        """The index of the section that defines a symbol; 0 if none does."""
        if stated != SHN_XINDEX:
            return stated if stated < SHN_LORESERVE else 0
        table = self.first_of_type(SHT_SYMTAB_SHNDX)
        if table is None:
            raise MalformedError("a symbol needs an extended section index table, and none exists")
        layout, indices = self._layouts.section_index, self.contents(table)
        return int(indices.unpack(layout, symbol_index * layout.size, "a section index")[0])

    def _symbol_bytes(self, table: Section) -> bytes:
        count = table.size // self.symbol_size
        self.region.require(table.offset, table.size, "the symbol table")
        self._limits.check("records", count, "symbols")
        return self.region.read(table.offset, count * self.symbol_size, "the symbol table")

    def _in_one_order(self, rows: Iterator[Any]) -> Iterator[Symbol]:
        if self.is_64:
            return rows
        return ((name, *flags, value, size) for name, value, size, *flags in rows)

    def dynamic_values(self, tag: int) -> list[int]:
        """Of each entry with this tag in the dynamic section."""
        table, layout = self.first_of_type(SHT_DYNAMIC), self._layouts.dynamic
        if table is None:
            return []
        count = min(table.size // layout.size, _MOST_DYNAMIC_ENTRIES)
        rows = self.region.table(layout, table.offset, count, "the dynamic section")
        entries = takewhile(lambda row: row[0] != DT_NULL, rows)
        return [value for each, value in entries if each == tag]

    def dynamic_names(self, tag: int) -> list[str]:
        """`dynamic_values` for a tag whose value is a string, as that of `DT_NEEDED` is."""
        table = self.first_of_type(SHT_DYNAMIC)
        if table is None or table.link >= self.section_count:
            return []
        strings = self.contents(self.section(table.link))
        return [
            text_of(strings.cstring(offset, _LONGEST_DYNAMIC_NAME, "a library's name"))
            for offset in self.dynamic_values(tag)
        ]

    def notes(self, area: Region) -> Iterator[Note]:
        return notes_in(area, self.note_layout)

    def extent(self, types_without_bytes: tuple[int, ...] = (SHT_NOBITS,)) -> int:
        """Where the file ends. It need not end with a header table."""
        ends = [self.header_size, self.header.sections_offset + len(self._section_table)]
        ends.append(self.segment_table_end)
        empty = (SHT_NULL, *types_without_bytes)
        ends += [s.offset + s.size for s in self.sections if s.size and s.type not in empty]
        return max(ends)
