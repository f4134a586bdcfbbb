"""The headers of a little-endian ELF64 file with every field, so that they can be written back."""

from collections.abc import Iterator
from struct import Struct as Layout
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from gpuobj.binary.elf import ET_REL, SHT_NOBITS, SHT_NULL, ElfFile
from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, overwrite
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits

ET_EXEC, ET_DYN = 2, 3
EM_X86_64, EM_AARCH64 = 62, 183
PT_LOAD, PT_PHDR = 1, 6
SHT_RELA, SHT_DYNAMIC, SHT_RELR = 4, 6, 19
SHF_ALLOC = 2
STT_SECTION = 3

HEADER = Layout("<16sHHIQQQIHHHHHH")
SEGMENT = Layout("<IIQQQQQQ")
SECTION = Layout("<IIQQQQIIQQ")
SYMBOL = Layout("<IBBHQQ")
RELA = Layout("<QIIq")
DYNAMIC = Layout("<qQ")
_ROWS_AT_ONCE = 1 << 14


class Header(Struct):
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


class Section(Struct):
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
        return self.offset + self.size * self.has_bytes

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SHF_ALLOC)


class ElfImage:
    """Raises `UnknownLayoutError` for any file but those whose pointers gpuobj can follow."""

    def __init__(self, file: Region, limits: Limits) -> None:
        self.file = file
        if file.peek(4, 2) != b"\2\1":
            raise UnknownLayoutError("it is not a little-endian ELF64 file")
        self.header = header = Header(*file.unpack(HEADER, 0, "the ELF header"))
        if header.machine not in (EM_X86_64, EM_AARCH64):
            raise UnknownLayoutError("it is for neither x86-64 nor aarch64")
        if header.type not in (ET_REL, ET_EXEC, ET_DYN):
            raise UnknownLayoutError("it is neither a program, a library nor an object")
        elf = ElfFile(file, limits)
        self.names = [elf.name_of(section) for section in elf.sections]
        rows = file.table(SECTION, header.sections_offset, len(self.names), "the section table")
        self.sections = [Section(*row) for row in rows]
        if header.segment_count and (header.segment_size != SEGMENT.size or self.is_object):
            raise UnknownLayoutError("its program headers are unusual")
        rows = file.table(SEGMENT, header.segments_offset, header.segment_count, "program headers")
        self.segments = [Segment(*row) for row in rows]

    @property
    def is_object(self) -> bool:
        return self.header.type == ET_REL

    @property
    def segment_table_end(self) -> int:
        return self.header.segments_offset + len(self.segments) * SEGMENT.size

    @property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == PT_LOAD]

    def of_type(self, *types: int) -> list[Section]:
        return [section for section in self.sections if section.type in types]

    def contents(self, section: Section) -> Region:
        return self.file.sub(section.offset, section.end - section.offset, "a section")

    def rows(self, section: Section, layout: Layout) -> Iterator[tuple[int, Any]]:
        """Each record of a table, with its offset in the file."""
        table = self.file.sub(section.offset, section.size // layout.size * layout.size, "a table")
        offset = section.offset
        for chunk in table.chunks(_ROWS_AT_ONCE * layout.size):
            offsets = range(offset, offset + len(chunk), layout.size)
            yield from zip(offsets, layout.iter_unpack(chunk), strict=True)
            offset += len(chunk)

    def load_of(self, address: int, size: int) -> Segment | None:
        """The segment that maps these bytes from the file."""
        for load in self.segments:
            if load.type == PT_LOAD and 0 <= address - load.address <= load.size - size:
                return load
        return None

    def offset_of(self, address: int, size: int) -> int | None:
        load = self.load_of(address, size)
        return None if load is None else load.offset + address - load.address

    def header_edits(self, old: Header) -> list[Edit]:
        """Writes the three tables over those that `old` places."""
        sections = b"".join(SECTION.pack(*astuple(each)) for each in self.sections)
        edits = [overwrite(0, HEADER.pack(*astuple(self.header)))]
        edits.append(overwrite(old.sections_offset, sections))
        if self.segments:
            segments = b"".join(SEGMENT.pack(*astuple(each)) for each in self.segments)
            edits.append(overwrite(old.segments_offset, segments))
        return edits
