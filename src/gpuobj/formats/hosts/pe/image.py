"""The parts of a PE image's headers that its imports and its rewriting need."""

from collections.abc import Iterator
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.coff import coff_sections
from gpuobj.binary.region import Region
from gpuobj.formats.hosts.packing import (
    POINTER,
    WRAPPER_SECTIONS,
    Pointer,
    pointer_at,
    wrapper_pointers,
)
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits

U16, U32, PAIR = Layout("<H"), Layout("<I"), Layout("<II")
EXPORTS, IMPORTS, CERTIFICATES, RELOCATIONS, DEBUG = 0, 1, 4, 5, 6
RAW_SIZE_FIELD, RAW_OFFSET_FIELD = 16, 20
_SECTION = Layout("<8xIIII12xI")
_PE32_PLUS = 0x20B
_DIR64 = 10
_DEBUG_ENTRY_SIZE, _DEBUG_OFFSET_FIELD = 28, 24
_WHAT = "the PE header"
_AMD64, _ARM64 = 0x8664, 0xAA64
_EXECUTABLE = 0x20000000


class PeSection(NamedTuple):
    name: str | None
    header: int
    """The offset of its row in the section table."""
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTABLE)


class PeImage:
    def __init__(self, file: Region, limits: Limits) -> None:
        self.file = file
        self.coff = self.u32(0x3C) + 4
        self.optional = self.coff + 20
        (self.machine,) = file.unpack(U16, self.coff, _WHAT)
        self.is_64 = file.unpack(U16, self.optional, _WHAT)[0] == _PE32_PLUS
        self.base = self.u64(self.optional + 24) if self.is_64 else self.u32(self.optional + 28)
        self.section_alignment, self.file_alignment = file.unpack(PAIR, self.optional + 32, _WHAT)
        self.symbols_field = self.coff + 8
        self.data_size_field = self.optional + 8
        self.checksum_field = self.optional + 64
        self._directories = self.optional + (112 if self.is_64 else 96)
        self.sections = [
            PeSection(each.name, row, *file.unpack(_SECTION, row, "the section table"))
            for each in coff_sections(file, limits)
            for row in [each.header.offset - file.offset]
        ]

    @property
    def is_aarch64(self) -> bool:
        return bool(self.machine == _ARM64)

    def require_known_cpu(self) -> None:
        if not self.is_64 or self.machine not in (_AMD64, _ARM64):
            raise UnknownLayoutError("it is for neither x64 nor ARM64")

    def u32(self, offset: int) -> int:
        return int(self.file.unpack(U32, offset, _WHAT)[0])

    def u64(self, offset: int) -> int:
        return int(self.file.unpack(POINTER, offset, "a pointer")[0])

    def directory_field(self, number: int) -> int:
        return self._directories + number * PAIR.size

    def directory(self, number: int) -> tuple[int, int]:
        """Its address and size. For the certificates, the address is a file offset."""
        if number >= self.u32(self._directories - U32.size):
            return 0, 0
        address, size = self.file.unpack(PAIR, self.directory_field(number), _WHAT)
        return address, size

    def contents(self, section: PeSection) -> Region:
        return self.file.sub(section.offset, section.raw_size * bool(section.offset), "a section")

    def offset_of(self, address: int) -> int:
        for section in self.sections:
            if 0 <= address - section.address < section.raw_size:
                return section.offset + address - section.address
        raise MalformedError(f"the PE file refers to the address {address:#x}, which it lacks")

    def debug_fields(self) -> range:
        """Where each entry of the debug directory gives the file offset of its data."""
        address, size = self.directory(DEBUG)
        start = self.offset_of(address) if size else 0
        self.file.require(start, size, "the debug directory")
        return range(start + _DEBUG_OFFSET_FIELD, start + size, _DEBUG_ENTRY_SIZE)

    def exports(self) -> list[int]:
        """Their addresses."""
        directory, size = self.directory(EXPORTS)
        count = self.u32(self.offset_of(directory) + 20) if size else 0
        table = self.offset_of(self.u32(self.offset_of(directory) + 28)) if count else 0
        return [each for (each,) in self.file.table(U32, table, count, "the exports")]

    def relocated_slots(self) -> Iterator[int]:
        """The file offset of each 64-bit address that the loader adjusts."""
        address, size = self.directory(RELOCATIONS)
        table = self.file.sub(self.offset_of(address) if size else 0, size, "the relocations")
        offset = 0
        while offset < size:
            page, length = table.unpack(PAIR, offset, "a block of relocations")
            if length < PAIR.size:
                raise MalformedError("a block of relocations is shorter than its header")
            count = (length - PAIR.size) // U16.size
            for (word,) in table.table(U16, offset + PAIR.size, count, "a block of relocations"):
                if word >> 12 == _DIR64:
                    yield self.offset_of(page + (word & 0xFFF))
            offset += length

    def wrapper_slots(self) -> dict[int, int]:
        """The address of each wrapper's pointer, by its file offset."""
        wrappers = (each for each in self.sections if each.name in WRAPPER_SECTIONS)
        return {
            each.offset + at: each.address + at
            for each in wrappers
            for at in wrapper_pointers(self.contents(each))
        }

    def pointers_into(self, section: PeSection) -> list[Pointer]:
        start = self.base + section.address
        pointers = (pointer_at(self.file, *slot, start) for slot in self.wrapper_slots().items())
        return [pointer for pointer in pointers if 0 <= pointer.target < section.virtual_size]
