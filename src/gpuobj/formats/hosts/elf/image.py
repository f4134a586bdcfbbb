"""An ELF file whose headers can be changed and written back."""

from collections.abc import Iterator
from struct import Struct as Layout
from typing import Any

from msgspec.structs import astuple

from gpuobj.binary.elf import (
    EM_AARCH64,
    EM_X86_64,
    ET_DYN,
    ET_EXEC,
    ET_REL,
    HEADER,
    PT_LOAD,
    SECTION,
    SEGMENT,
    ElfFile,
    Header,
    Section,
    Segment,
)
from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, overwrite
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits

_ROWS_AT_ONCE = 1 << 14


class ElfImage(ElfFile):
    """Raises `UnknownLayoutError` for any file but those whose pointers gpuobj can follow."""

    def __init__(self, region: Region, limits: Limits) -> None:
        if region.peek(4, 2) != b"\2\1":
            raise UnknownLayoutError("it is not a little-endian ELF64 file")
        super().__init__(region, limits)
        if self.machine not in (EM_X86_64, EM_AARCH64):
            raise UnknownLayoutError("it is for neither x86-64 nor aarch64")
        if self.type not in (ET_REL, ET_EXEC, ET_DYN):
            raise UnknownLayoutError("it is neither a program, a library nor an object")
        self.names = [self.name_of(section) for section in self.sections]
        count = self.header.segment_count
        if (count and self.is_object) or count != len(self.segments):
            raise UnknownLayoutError("its program headers are unusual")

    @property
    def is_object(self) -> bool:
        return self.type == ET_REL

    @property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == PT_LOAD]

    def of_type(self, *types: int) -> list[Section]:
        return [section for section in self.sections if section.type in types]

    def contents(self, section: Section) -> Region:
        """Empty for a section that has no bytes in the file."""
        return self.region.sub(section.offset, section.end - section.offset, "a section")

    def rows(self, section: Section, layout: Layout) -> Iterator[tuple[int, Any]]:
        """Each record of a table, with its offset in the file."""
        table = self.region.sub(
            section.offset, section.size // layout.size * layout.size, "a table"
        )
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
