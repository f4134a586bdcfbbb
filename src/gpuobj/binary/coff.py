"""The section table of PE images and COFF objects, and the headers and directories of an image."""

from collections.abc import Iterator, Sequence
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.elf import StringTable
from gpuobj.binary.region import Region, text_of
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits, RecordBudget

I386, ARMNT, AMD64, ARM64EC, ARM64 = 0x14C, 0x1C4, 0x8664, 0xA641, 0xAA64
EXPORTS, IMPORTS, CERTIFICATES, RELOCATIONS, DEBUG = 0, 1, 4, 5, 6
"""The numbers of an image's directories."""
U16, U32, U64, PAIR = Layout("<H"), Layout("<I"), Layout("<Q"), Layout("<II")
SECTION = Layout("<8sIIII12xI")
RAW_SIZE_FIELD, RAW_OFFSET_FIELD, FLAGS_FIELD = 16, 20, 36
"""Offsets in a section's header."""
SYMBOL_SIZE = 18

_HEADER = Layout("<HH4xIIH2x")
_BIG_HEADER = Layout("<44xIII")
_BIG_SYMBOL_SIZE = 20
_BIG_OBJECT_ID = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_MACHINES = frozenset({I386, ARMNT, AMD64, ARM64EC, ARM64})
_PE_POINTER = 0x3C
_PE32_PLUS = 0x20B
_EXECUTABLE = 0x20000000
_DIR64 = 10
_DEBUG_ENTRY_SIZE, _DEBUG_OFFSET_FIELD = 28, 24
_EXPORT_NAME_FIELD, _EXPORT_COUNT_FIELD, _EXPORT_TABLE_FIELD = 12, 20, 28
_NAME_COUNT_FIELD, _NAME_TABLE_FIELD = 24, 32
_IMPORT = Layout("<I8xII")
_MOST_IMPORTS, _MOST_SEARCHED_SECTIONS = 1024, 96
_LONGEST_NAME = 4096
_WHAT = "the PE header"


class CoffSection(Struct, frozen=True):
    name: str | None
    header_offset: int
    virtual_size: int
    address: int
    raw_size: int
    offset: int
    flags: int
    is_in_image: bool

    @property
    def stored_size(self) -> int:
        """A section without an offset has no bytes in the file, whatever its `raw_size`."""
        return self.raw_size if self.offset else 0

    @property
    def size(self) -> int:
        """The bytes in the file, without the padding to the file's alignment."""
        if self.is_in_image and self.virtual_size:
            return min(self.virtual_size, self.stored_size)
        return self.stored_size

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTABLE)


def _pe_header_offset(region: Region) -> int:
    """Past the end, if the file is cut before the pointer to it."""
    pointer = region.head[_PE_POINTER : _PE_POINTER + 4]
    return int.from_bytes(pointer, "little") if len(pointer) == 4 else _PE_POINTER + 4


def _is_big_object(head: bytes) -> bool:
    return head.startswith(b"\0\0\xff\xff") and head[12:28] == _BIG_OBJECT_ID


def is_pe_image(region: Region) -> bool:
    if not region.head.startswith(b"MZ"):
        return False
    offset = _pe_header_offset(region)
    signature = region.peek(offset, 4) if offset < 1 << 16 else b"none"
    # An image cut before its signature is still one; text that starts with MZ has no NUL.
    return signature == b"PE\0\0" or (len(signature) < 4 and b"\0" in region.head)


def is_coff_object(region: Region) -> bool:
    """COFF has no magic, so this also asks for a first section with a printable name."""
    head = region.head
    if _is_big_object(head):
        return True
    if len(head) < _HEADER.size + SECTION.size:
        return False
    machine, count, _, _, optional_size = _HEADER.unpack_from(head)
    name = head[_HEADER.size : _HEADER.size + 8].rstrip(b"\0").decode("latin-1")
    printable = name.isascii() and name.isprintable() and bool(name)
    return machine in _MACHINES and count > 0 and optional_size == 0 and printable


def coff_sections(region: Region, limits: Limits) -> Iterator[CoffSection]:
    is_image = region.head.startswith(b"MZ")
    if _is_big_object(region.head):
        count, symbols, symbol_count = region.unpack(_BIG_HEADER, 0, "the COFF header")
        table, symbol_size = _BIG_HEADER.size, _BIG_SYMBOL_SIZE
    else:
        start = _pe_header_offset(region) + 4 if is_image else 0
        _, count, symbols, symbol_count, optional = region.unpack(_HEADER, start, "the COFF header")
        table, symbol_size = start + _HEADER.size + optional, SYMBOL_SIZE
    region.require(table, count * SECTION.size, "the section table")
    limits.check("entries", count, "sections")
    strings = _strings(region, symbols + symbol_count * symbol_size, limits) if symbols else None
    rows = region.table(SECTION, table, count, "the section table")
    for index, (raw_name, virtual_size, address, raw_size, offset, flags) in enumerate(rows):
        name = _name(raw_name.partition(b"\0")[0], strings)
        header = table + index * SECTION.size
        yield CoffSection(name, header, virtual_size, address, raw_size, offset, flags, is_image)


def _strings(region: Region, offset: int, limits: Limits) -> StringTable:
    size = min(int.from_bytes(region.peek(offset, 4), "little"), region.size)
    limits.check("object_bytes", size, "bytes of names")
    return StringTable(region.peek(offset, size))


def _name(raw: bytes, strings: StringTable | None) -> str | None:
    """A name longer than eight bytes is `/offset` into the string table, in base 10 or 64."""
    if raw.startswith(b"//") and len(raw) == 8:
        from base64 import b64decode

        digits = raw[2:]
        if not digits.replace(b"+", b"A").replace(b"/", b"A").isalnum():
            return None
        offset = int.from_bytes(b64decode(b"AA" + digits), "big")
    elif raw.startswith(b"/") and raw[1:].isdigit():
        offset = int(raw[1:])
    else:
        return text_of(raw)
    return strings.name_at(offset) if strings else None


class PeImage:
    def __init__(self, file: Region, limits: Limits) -> None:
        self.file, self._limits = file, limits
        coff = self.u32(_PE_POINTER) + 4
        optional = coff + _HEADER.size
        (self.machine,) = file.unpack(U16, coff, _WHAT)
        self.is_64 = file.unpack(U16, optional, _WHAT)[0] == _PE32_PLUS
        self.base = self.u64(optional + 24) if self.is_64 else self.u32(optional + 28)
        self.section_alignment, self.file_alignment = file.unpack(PAIR, optional + 32, _WHAT)
        self.symbols_field = coff + 8
        self.data_size_field = optional + 8
        self.checksum_field = optional + 64
        self._directories = optional + (112 if self.is_64 else 96)
        self.sections = list(coff_sections(file, limits))

    def u32(self, offset: int) -> int:
        return int(self.file.unpack(U32, offset, _WHAT)[0])

    def u64(self, offset: int) -> int:
        return int(self.file.unpack(U64, offset, "a pointer")[0])

    def directory_field(self, number: int) -> int:
        return self._directories + number * PAIR.size

    def directory(self, number: int) -> tuple[int, int]:
        """Its address and size. For the certificates, the address is a file offset."""
        if number >= self.u32(self._directories - U32.size):
            return 0, 0
        address, size = self.file.unpack(PAIR, self.directory_field(number), _WHAT)
        return address, size

    def contents(self, section: CoffSection) -> Region:
        return self.file.sub(section.offset, section.stored_size, "a section")

    def offset_of(self, address: int) -> int:
        return _offset_in(self.sections, address)

    def debug_fields(self) -> range:
        """Where each entry of the debug directory gives the file offset of its data."""
        address, size = self.directory(DEBUG)
        start = self.offset_of(address) if size else 0
        self.file.require(start, size, "the debug directory")
        return range(start + _DEBUG_OFFSET_FIELD, start + size, _DEBUG_ENTRY_SIZE)

    def exported_addresses(self) -> list[int]:
        count = self._export_field(_EXPORT_COUNT_FIELD)
        table = self.offset_of(self._export_field(_EXPORT_TABLE_FIELD)) if count else 0
        return [each for (each,) in self.file.table(U32, table, count, "the exports")]

    def dll_name(self) -> str | None:
        """The name that it was built under."""
        address = self._export_field(_EXPORT_NAME_FIELD)
        if not address:
            return None
        offset = self.offset_of(address)
        return text_of(self.file.cstring(offset, _LONGEST_NAME, "the DLL's name"))

    def _export_field(self, field: int) -> int:
        address, size = self.directory(EXPORTS)
        return self.u32(self.offset_of(address) + field) if size else 0

    def exported_names(self) -> Iterator[str]:
        count = self._export_field(_NAME_COUNT_FIELD)
        self._limits.check("records", count, "exported names")
        table = self._near(self._export_field(_NAME_TABLE_FIELD)) if count else 0
        for (address,) in self.file.table(U32, table, count, "the exports"):
            yield self._text_at(address)

    def imported_libraries(self) -> Iterator[str]:
        return (self._text_at(name) for _, name, _ in self._import_rows())

    def imported_names(self) -> Iterator[tuple[str, list[str]]]:
        """For each library. What is imported by its number is left out."""
        word, budget = U64 if self.is_64 else U32, RecordBudget(self._limits, "imported names")
        for lookup, library, addresses in self._import_rows():
            names, table = [], lookup or addresses
            offset = self._near(table) if table else 0
            while table and (entry := self.file.unpack(word, offset, "the imports")[0]):
                budget.spend(1)
                offset += word.size
                if not entry >> (8 * word.size - 1):
                    names.append(self._text_at(entry + U16.size))
            yield self._text_at(library), names

    def _import_rows(self) -> Iterator[tuple[int, ...]]:
        address, _ = self.directory(IMPORTS)
        if not address:
            return
        table = self._near(address)
        for number in range(_MOST_IMPORTS):
            row = self.file.unpack(_IMPORT, table + number * _IMPORT.size, "the import table")
            if not row[1]:
                return
            yield row

    def _near(self, address: int) -> int:
        """Each name costs a search of the sections, so only the first are searched."""
        return _offset_in(self.sections[:_MOST_SEARCHED_SECTIONS], address)

    def _text_at(self, address: int) -> str:
        return text_of(self.file.cstring(self._near(address), _LONGEST_NAME, "a name"))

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


def _offset_in(sections: Sequence[CoffSection], address: int) -> int:
    for section in sections:
        if 0 <= address - section.address < section.raw_size:
            return section.offset + address - section.address
    raise MalformedError(f"the PE file refers to the address {address:#x}, which it lacks")
