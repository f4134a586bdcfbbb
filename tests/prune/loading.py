"""What a loader and a runtime would see of a file, worked out without gpuobj."""

import hashlib
import io
import re
import struct
import zlib
from typing import NamedTuple

import lz4.block
from elftools.elf.elffile import ELFFile

from tests.builders.common import round_up, zstd

CODE_SECTIONS = (".nv_fatbin", ".hip_fatbin")
WRAPPER_SECTIONS = (".nvFatBinSegment", ".hipFatBinSegment")


def entries(data):
    """`{label: decoded bytes}` of the container that starts `data`, labelled as `--drop` is."""
    data = memoryview(data)
    if data[:4] == b"CCOB":
        return entries(_decoded_bundle(data))
    if data[:8] == b"__CLANG_":
        return _bundle_entries(data)
    magic, length = struct.unpack_from("<I4xQ", data)
    assert magic == 0xBA55ED50
    found, offset = {}, 16
    while offset < 16 + length:
        kind, header, size, packed, sm, flags, decoded = struct.unpack_from(
            "<H2xIQI8xI8xQ8xQ", data, offset
        )
        payload = bytes(data[offset + header : offset + header + (packed or size)])
        if kind == 0x100:
            found |= _group_members(data[offset:], _decoded(payload, flags, decoded))
        else:
            found[_label(kind, sm, flags)] = (
                payload if kind == 8 else _decoded(payload, flags, decoded)
            )
        offset += header + size
    return found


def _label(kind, sm, flags):
    suffix = "a" if flags & 0x100000 else "f" if flags & 0x200000 else ""
    return f"{ {1: 'compute', 2: 'sm', 8: 'lto'}.get(kind, kind) }_{sm}{suffix}"


def _decoded(payload, flags, size):
    if flags & 0x2000:
        return lz4.block.decompress(payload, uncompressed_size=size)
    return zstd.decompress(payload) if flags & 0x8000 else payload


def _group_members(group, blob):
    """Only for members whose headers have no options and no identifier."""
    for number in range(struct.unpack_from("<I", group, 64)[0]):
        kind, start, size, sm, flags = struct.unpack_from("<H2xIQ12xI8xQ", group, 72 + 64 * number)
        yield _label(kind, sm, flags), blob[start : start + size]


def _decoded_bundle(data):
    version, method = struct.unpack_from("<HH", data, 4)
    start = {1: 20, 2: 24, 3: 32}[version]
    stream = zstd.ZstdDecompressor() if method else zlib.decompressobj()
    plain = stream.decompress(data[start:])
    assert hashlib.md5(plain).digest()[:8] == data[start - 8 : start]
    if version > 1:
        sizes = struct.unpack_from("<II" if version == 2 else "<QQ", data, 8)
        assert sizes == (len(data) - len(stream.unused_data), len(plain))
    return plain


def _bundle_entries(data):
    found, position = {}, 32
    for _ in range(struct.unpack_from("<Q", data, 24)[0]):
        offset, size, length = struct.unpack_from("<QQQ", data, position)
        position += 24 + length
        name = bytes(data[position - length : position]).decode()
        if not name.startswith("host"):
            found[name.partition("--")[2]] = bytes(data[offset : offset + size])
            assert offset + size <= len(data)
    return found


class Loaded(NamedTuple):
    registered: list
    """The entries that each wrapper leads to."""
    sections: dict
    """The permissions and the bytes in memory of each section that has no reason to change."""
    found_through_headers: dict
    symbols: list
    """The entries at each symbol of a container."""


class _Memory:
    def __init__(self):
        self.ranges = []

    def at(self, address, size=1):
        """All from `address` to the end of its mapping, and the permissions."""
        ((start, data, flags),) = (
            each for each in self.ranges if 0 <= address - each[0] <= len(each[1]) - size
        )
        return memoryview(data)[address - start :], flags

    def read(self, address, size):
        return bytes(self.at(address, size)[0][:size])

    def number(self, address):
        return int.from_bytes(self.read(address, 8), "little")


def _mapped(elf, data):
    memory, end = _Memory(), 0
    for load in elf.iter_segments("PT_LOAD"):
        # glibc up to 2.34 insists on this.
        assert (load["p_vaddr"] - load["p_offset"]) % load["p_align"] == 0
        assert load["p_vaddr"] // 4096 * 4096 >= end
        assert load["p_offset"] + load["p_filesz"] <= len(data)
        contents = bytearray(load.data().ljust(load["p_memsz"], b"\0"))
        memory.ranges.append((load["p_vaddr"], contents, load["p_flags"]))
        end = load["p_vaddr"] + load["p_memsz"]
    if table := elf.get_section_by_name(".rela.dyn"):
        relocations = memory.read(table["sh_addr"], table["sh_size"])
        for slot, _, addend in struct.iter_unpack("<QQq", relocations):
            memory.at(slot, 8)[0][:8] = struct.pack("<q", addend)
    return memory


def load_elf(data):
    elf = ELFFile(io.BytesIO(data))
    memory, sections, registered = _mapped(elf, data), {}, []
    for section in elf.iter_sections():
        address, size = section["sh_addr"], section["sh_size"]
        if section.name in WRAPPER_SECTIONS:
            pointers = (memory.number(at + 8) for at in range(address, address + size, 24))
            registered += (entries(memory.at(pointer)[0]) for pointer in pointers)
        elif section["sh_flags"] & 2 and size and section.name not in CODE_SECTIONS:
            # The loader's tables may move to another segment, where they need only be readable.
            mask = 7 if section.name in (".text", ".data", ".bss", ".eh_frame") else 4
            sections[section.name] = memory.at(address, size)[1] & mask, memory.read(address, size)
    # These hold addresses that may change. What they lead to is compared instead.
    sections.pop(".rela.dyn", None)
    tags = struct.iter_unpack("<qQ", sections.pop(".dynamic")[1])
    found = {
        tag: memory.read(value, 16) if tag in (5, 6, 0x6FFFFEF5) else value for tag, value in tags
    }
    for segment in elf.iter_segments():
        if segment["p_type"] in ("PT_INTERP", "PT_NOTE", "PT_PHDR"):
            contents = memory.read(segment["p_vaddr"], segment["p_memsz"])
            assert contents == segment.data()
            is_table = segment["p_type"] == "PT_PHDR"
            found[segment["p_type"]] = (
                len(contents) == 56 * elf["e_phnum"] if is_table else contents
            )
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())[1:]
    return Loaded(
        registered, sections, found, [entries(memory.at(s["st_value"])[0]) for s in symbols]
    )


def load_pe(data):
    start = struct.unpack_from("<I", data, 0x3C)[0]
    count, optional_size = struct.unpack_from("<H12xH", data, start + 6)
    base = struct.unpack_from("<Q", data, start + 48)[0]
    table = data[start + 24 + optional_size :][: 40 * count]
    memory, sections, registered = _Memory(), {}, []
    for name, size, address, raw_size, offset in struct.iter_unpack("<8sIIII16x", table):
        assert offset % 512 == raw_size % 512 == 0
        assert offset + raw_size <= len(data)
        contents = data[offset : offset + raw_size].ljust(size, b"\0")[:size]
        memory.ranges.append((base + address, contents, None))
        sections[name.rstrip(b"\0").decode()] = contents
    for name in WRAPPER_SECTIONS:
        pointers = struct.iter_unpack("<8xQ8x", sections.pop(name[:8], b""))
        registered += (entries(memory.at(pointer)[0]) for (pointer,) in pointers)
    for name in CODE_SECTIONS:
        sections.pop(name[:8], None)
    rdata = sections.pop(".rdata")
    debug_offset = struct.unpack_from("<I", rdata, 64)[0]
    found = {"debug": data[debug_offset : debug_offset + 8], "rdata": rdata[:64] + rdata[68:]}
    return Loaded(registered, sections, found, [])


def stored_sizes(section):
    """For each fatbin or plain bundle in a section, `{label: bytes}` with headers and padding."""
    found, offset = [], 0
    while start := re.compile(rb"[^\0]").search(section, offset):
        offset, sizes = start.start(), {}
        if section.startswith(b"__CLANG_", offset):
            for label, payload in _bundle_entries(memoryview(section)[offset:]).items():
                sizes[label] = round_up(len(payload), 4096)
            offset += 4096 + sum(sizes.values())
        else:
            end = offset + 16 + struct.unpack_from("<Q", section, offset + 8)[0]
            offset += 16
            while offset < end:
                kind, header, size, sm, flags = struct.unpack_from("<H2xIQ12xI8xQ", section, offset)
                sizes[_label(kind, sm, flags)] = header + size
                offset += header + size
        found.append(sizes)
    return found
