"""PE images and COFF objects. Both take `{name: bytes}` or a list of `Section`."""

import struct
from dataclasses import dataclass

from tests.builders.common import StringTable, given, pad, round_up

MACHINE_I386, MACHINE_AMD64, MACHINE_ARM64 = 0x14C, 0x8664, 0xAA64
IMAGE_BASE = 0x10000000
FILE_ALIGNMENT, SECTION_ALIGNMENT = 0x200, 0x1000
READABLE_DATA = 0x40000040
CODE_FLAGS = 0x60000020
FILE_HEADER = struct.Struct("<HHIIIHH")
SECTION_HEADER = struct.Struct("<8sIIII12xI")


@dataclass
class Section:
    """The optional fields replace the true values in the section's header."""

    name: str
    data: bytes = b""
    virtual_size: int | None = None
    raw_size: int | None = None
    offset: int | None = None


def _sections(sections):
    if isinstance(sections, dict):
        return [Section(name, data) for name, data in sections.items()]
    return list(sections)


def _header(section, name, virtual_size, address, raw_size, offset):
    return SECTION_HEADER.pack(
        name,
        given(section.virtual_size, virtual_size),
        address,
        given(section.raw_size, raw_size),
        given(section.offset, offset),
        CODE_FLAGS if section.name == ".text" else READABLE_DATA,
    )


def image(sections, *, bits=64, machine=MACHINE_AMD64, filler=b"\0"):
    """A DLL. Names are cut to 8 bytes and raw data is padded to 512 with `filler`."""
    sections = _sections(sections)
    optional_size = 240 if bits == 64 else 224
    data_start = round_up(0x58 + optional_size + 40 * len(sections), FILE_ALIGNMENT)
    table, body, address = b"", b"", round_up(data_start, SECTION_ALIGNMENT)
    for section in sections:
        size = len(section.data)
        raw = section.data.ljust(round_up(size, FILE_ALIGNMENT), filler)
        offset = data_start + len(body)
        table += _header(section, section.name.encode(), size, address, len(raw), offset)
        body += raw
        address += round_up(size or 1, SECTION_ALIGNMENT)

    optional = bytearray(optional_size)
    struct.pack_into("<H", optional, 0, 0x20B if bits == 64 else 0x10B)
    struct.pack_into("<Q" if bits == 64 else "<4xI", optional, 24, IMAGE_BASE)
    struct.pack_into("<II", optional, 32, SECTION_ALIGNMENT, FILE_ALIGNMENT)
    struct.pack_into("<II4xH", optional, 56, address, data_start, 2)
    struct.pack_into("<I", optional, optional_size - 132, 16)  # data directories
    dos = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40)
    coff = FILE_HEADER.pack(machine, len(sections), 0, 0, 0, optional_size, 0x2022)
    return pad(dos + b"PE\0\0" + coff + optional + table, FILE_ALIGNMENT) + body


def coff_object(sections, *, machine=MACHINE_AMD64):
    """An object: long names are `/offset`, virtual sizes are 0 and data is not aligned."""
    sections = _sections(sections)
    strings = StringTable(prefix=bytes(4))
    data_start = FILE_HEADER.size + SECTION_HEADER.size * len(sections)
    table, body = b"", b""
    for section in sections:
        name = section.name if len(section.name) <= 8 else f"/{strings.add(section.name)}"
        table += _header(section, name.encode(), 0, 0, len(section.data), data_start + len(body))
        body += section.data
    struct.pack_into("<I", strings.data, 0, len(strings.data))
    header = FILE_HEADER.pack(machine, len(sections), 0, data_start + len(body), 0, 0, 0)
    return header + table + body + strings.data
