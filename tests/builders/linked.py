"""Linked hosts with segments, wrappers and relocations, laid out as the linkers do."""

import struct
from dataclasses import dataclass

from tests.builders import pe
from tests.builders.common import StringTable, pad, patch, round_up
from tests.builders.elf import EM_AARCH64, EM_X86_64, note

CUDA_WRAPPER, HIP_WRAPPER = 0x466243B1, 0x48495046
PROGBITS, SYMTAB, STRTAB, RELA, DYNAMIC, NOTE, NOBITS, DYNSYM, RELR = 1, 2, 3, 4, 6, 7, 8, 11, 19
GNU_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB = 0x6FFFFFF6, 0x6FFFFEF5, 6, 5
DT_NEEDED, DT_SONAME, INIT_ARRAY = 1, 14, 14
_EMPTY_HASH = struct.pack("<4IQI", 1, 1, 1, 6, 0, 0).ljust(64, b"\0")
POINTER_STYLES = ("addend", "addend-and-slot", "relr", "fixed")
PLACES = ("middle", "end", "before-bss")
FIRST_SECTIONS = ("interp", "notes", "hash", "dynsym", "room", "code")
_VENDORS = {
    "cuda": (".nv_fatbin", ".nvFatBinSegment", CUDA_WRAPPER, 8),
    "hip": (".hip_fatbin", ".hipFatBinSegment", HIP_WRAPPER, 4096),
}


@dataclass
class _Section:
    name: str
    size: int
    type: int = PROGBITS
    flags: int = 2
    align: int = 8
    link: str = ""
    entry_size: int = 0
    data: bytes = b""
    offset: int = 0
    address: int = 0


def _fixed(name, data, *fields, **keywords):
    return _Section(name, len(data), *fields, data=data, **keywords)


def _row(containers, alignment):
    """The bytes of the containers in a row, and where each starts."""
    data, starts = b"", []
    for container in containers:
        data = pad(data, alignment)
        starts.append(len(data))
        data += container
    return data, starts


@dataclass
class Library:
    """`place` is where the containers stand in their segment, and `first` what follows the program
    headers. The remaining options name containers as (vendor, position): `unwrapped` ones have no
    wrapper, `unregistered` ones no constructor, and data or code holds the address of `in_data`
    and `in_code` ones.
    """

    cuda: tuple = ()
    hip: tuple = ()
    machine: int = EM_X86_64
    pointers: str = "addend"
    place: str = "middle"
    first: str = "notes"
    huge_pages: bool = False
    soname: str = "libsample.so"
    needed: str = "libc.so.6"
    appended: bytes = b""
    unwrapped: tuple = ()
    unregistered: tuple = ()
    in_data: tuple = ()
    in_code: tuple = ()
    data_pointer_offset: int = 0

    def build(self):
        self._rows = {
            vendor: _row(getattr(self, vendor), _VENDORS[vendor][3])
            for vendor in _VENDORS
            if getattr(self, vendor)
        }
        self._all = [(v, n) for v, (_, starts) in self._rows.items() for n in range(len(starts))]
        self._wrapped = [each for each in self._all if each not in self.unwrapped]
        self._registered = [each for each in self._wrapped if each not in self.unregistered]
        self._strings = StringTable()
        self._tags = [(DT_NEEDED, self._strings.add(self.needed))]
        self._tags.append((DT_SONAME, self._strings.add(self.soname)))
        read_only, writable = self._loaded_sections()
        self._sections = [*read_only, *writable, *self._other_sections()]
        self._by_name = {section.name: section for section in self._sections}
        self._page = 0x10000 if self.machine == EM_AARCH64 else 0x1000
        self._base = 0x400000 if self.pointers == "fixed" else 0
        table_offset = self._lay_out(writable[0])
        self._fill()
        return self._bytes(read_only, writable, table_offset) + self.appended

    def _loaded_sections(self):
        start = {
            "interp": [_fixed(".interp", b"/lib64/ld-sample.so.2\0", align=1)],
            "notes": [_fixed(f".note.{n}", note("GNU", 3, bytes([n]) * 8), NOTE) for n in (1, 2)],
            "hash": [_fixed(".gnu.hash", _EMPTY_HASH, GNU_HASH, link=".dynsym")],
            "dynsym": [_fixed(".dynsym", bytes(72), DYNSYM, link=".dynstr", entry_size=24)],
            "code": [
                _Section(".text", 32 + 8 * len(self.in_code) + 16 * len(self._registered), flags=6)
            ],
        }
        order = sorted(start, key=lambda name: name != self.first)
        read_only = [section for name in order for section in start[name]]
        read_only.append(_fixed(".dynstr", bytes(self._strings.data), STRTAB, align=1))
        count = len(self._wrapped) + len(self._registered) + len(self.in_data)
        if self.pointers == "relr":
            read_only.append(_Section(".relr.dyn", 8 * count, RELR, entry_size=8))
        elif self.pointers != "fixed":
            read_only.append(_Section(".rela.dyn", 24 * count, RELA, link=".dynsym", entry_size=24))
        writable = [_Section(".dynamic", 96, DYNAMIC, 3, link=".dynstr", entry_size=16)]
        writable.append(_Section(".data", 8 + 8 * len(self.in_data), flags=3))
        writable.append(_Section(".init_array", 8 * len(self._registered), INIT_ARRAY, 3))
        code = []
        for vendor, (data, _) in self._rows.items():
            name, wrappers, _, alignment = _VENDORS[vendor]
            code.append(_fixed(name, data, align=alignment))
            size = 24 * sum(each[0] == vendor for each in self._wrapped)
            writable.append(_Section(wrappers, size, flags=3))
        if self.place == "before-bss":
            writable += code
        else:
            read_only += code
        if self.place == "middle":
            read_only.append(_fixed(".eh_frame", bytes(range(1, 200))))
        return read_only, [*writable, _Section(".bss", 300, NOBITS, 3)]

    def _other_sections(self):
        size = 24 * (1 + len(self._all))
        return [
            _Section(".symtab", size, SYMTAB, 0, link=".strtab", entry_size=24),
            _fixed(".strtab", b"\0fatbinData\0", STRTAB, 0, 1),
            _Section(".shstrtab", 400, STRTAB, 0, 1),
        ]

    def _lay_out(self, first_writable):
        offset, distance = 64 + 6 * 56 + (200 if self.first == "room" else 0), self._base
        for section in self._sections:
            if section is first_writable:
                distance += 0x200000 if self.huge_pages else self._page
            section.offset = offset = round_up(offset, section.align)
            section.address = offset + distance if section.flags & 2 else 0
            offset += section.size * (section.type != NOBITS)
        return round_up(offset, 8)

    def _address(self, container):
        vendor, position = container
        return self._by_name[_VENDORS[vendor][0]].address + self._rows[vendor][1][position]

    def _fill(self):
        named, slots, text = self._by_name, {}, self._by_name[".text"]
        keeps_slot = self.pointers != "addend"
        for container in self._wrapped:
            _, name, magic, _ = _VENDORS[container[0]]
            wrapper = named[name].address + len(named[name].data)
            slots[wrapper + 8] = self._address(container)
            if container in self._registered:
                constructor, table = text.address + len(text.data), named[".init_array"]
                text.data += self._load_address(constructor, wrapper) + self._call_and_return()
                slots[table.address + len(table.data)] = constructor
                table.data += struct.pack("<Q", constructor * keeps_slot)
            named[name].data += struct.pack(
                "<IIQ8x", magic, 1, self._address(container) * keeps_slot
            )
        data = named[".data"]
        data.data = b"somedata"
        for container in self.in_data:
            slots[data.address + len(data.data)] = value = (
                self._address(container) + self.data_pointer_offset
            )
            data.data += struct.pack("<Q", value * keeps_slot)
        kind = 1027 if self.machine == EM_AARCH64 else 8
        if ".rela.dyn" in named:
            rows = (struct.pack("<QQq", slot, kind, value) for slot, value in slots.items())
            named[".rela.dyn"].data = b"".join(rows)
        if ".relr.dyn" in named:
            named[".relr.dyn"].data = struct.pack(f"<{len(slots)}Q", *sorted(slots))
        for container in self.in_code:
            text.data += self._load_address(text.address + len(text.data), self._address(container))
        tables = {DT_GNU_HASH: ".gnu.hash", DT_SYMTAB: ".dynsym", DT_STRTAB: ".dynstr"}
        tags = self._tags + [(tag, named[name].address) for tag, name in tables.items()]
        named[".dynamic"].data = b"".join(struct.pack("<qQ", *each) for each in tags)
        named[".symtab"].data = bytes(24) + b"".join(
            struct.pack("<IBBHQQ", 1, 0, 0, self._index(_VENDORS[c[0]][0]), self._address(c), 0)
            for c in self._all
        )

    def _load_address(self, at, address):
        if self.machine != EM_AARCH64:
            return b"\x48\x8d\x3d" + struct.pack("<i", address - at - 7) + b"\x90"
        pages = (address >> 12) - (at >> 12)
        adrp = 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
        return struct.pack("<II", adrp, 0x91000000 | (address & 0xFFF) << 10)

    def _call_and_return(self):
        if self.machine == EM_AARCH64:
            return struct.pack("<II", 0x94000000, 0xD65F03C0)
        return b"\xe8\0\0\0\0\xc3\x90\x90"

    def _index(self, name):
        return [section.name for section in self._sections].index(name) + 1 if name else 0

    def _bytes(self, read_only, writable, table_offset):
        named, names, count = self._by_name, StringTable(), len(self._sections) + 1
        table = bytes(64) + b"".join(
            struct.pack(
                "<IIQQQQIIQQ",
                *(names.add(s.name), s.type, s.flags, s.address, s.offset, s.size),
                *(self._index(s.link), 0, s.align, s.entry_size),
            )
            for s in self._sections
        )
        named[".shstrtab"].data = bytes(names.data)

        def segment(kind, flags, first, last, align=8):
            size = last.offset + last.size * (last.type != NOBITS) - first.offset
            memory = last.address + last.size - first.address
            places = first.offset, first.address, first.address
            return struct.pack("<II6Q", kind, flags, *places, size, memory, align)

        align = 0x200000 if self.huge_pages else self._page
        headers = _Section("", 6 * 56, offset=64, address=self._base + 64)
        image = bytearray(table_offset)
        image[: 64 + 6 * 56] = b"".join(
            (
                b"\x7fELF\2\1\1".ljust(16, b"\0"),
                struct.pack("<HHIQQ", 2 if self._base else 3, self.machine, 1, 0, 64),
                struct.pack("<QI6H", table_offset, 0, 64, 56, 6, 64, count, count - 1),
                segment(6, 4, headers, headers),
                segment(3, 4, named[".interp"], named[".interp"], 1),
                segment(1, 5, _Section("", 0, address=self._base), read_only[-1], align),
                segment(1, 6, writable[0], writable[-1], align),
                segment(2, 6, named[".dynamic"], named[".dynamic"]),
                segment(4, 4, named[".note.1"], named[".note.2"]),
            )
        )
        for section in self._sections:
            image[section.offset : section.offset + len(section.data)] = section.data
        return bytes(image) + table


def dll(cuda=(), hip=(), *, name="sample.dll", signature=b"", appended=b"", checksum=0):
    """An x64 DLL with wrappers, constructors, relocations, exports and a debug directory."""
    sections, address, relocations = {}, 0x2000, b""
    text, constructors = b"\xc3" * 16, []
    for vendor, containers in (("cuda", cuda), ("hip", hip)):
        if not containers:
            continue
        section, wrappers, magic, alignment = _VENDORS[vendor]
        sections[section], starts = _row(containers, alignment)
        targets = (pe.IMAGE_BASE + address + start for start in starts)
        sections[wrappers] = b"".join(struct.pack("<IIQ8x", magic, 1, each) for each in targets)
        address += round_up(len(sections[section]), 0x1000)
        words = [0xA008 + 24 * number for number in range(len(starts))]
        relocations += struct.pack(f"<II{len(words)}H", address, 8 + 2 * len(words), *words)
        for wrapper in range(address, address + 24 * len(starts), 24):
            constructors.append(pe.IMAGE_BASE + 0x1000 + len(text))
            text += b"\x48\x8d\x0d" + struct.pack("<i", wrapper - 0x1000 - len(text) - 7)
            text += b"\xff\xd0\xc3"  # call rax; ret
        address += 0x1000
    exports = struct.pack("<12xI24x", address + 80)
    debug = struct.pack("<12xIII4x", 2, 8, address + 72)
    sections[".rdata"] = (exports + debug).ljust(72, b"\0") + b"RSDSdata" + name.encode() + b"\0"
    sections[".rdata"] = pad(sections[".rdata"], 8)
    words = [0xA000 + len(sections[".rdata"]) + 8 * n for n in range(len(constructors))]
    relocations += struct.pack(f"<II{len(words)}H", address, 8 + 2 * len(words), *words)
    sections[".rdata"] += struct.pack(f"<{len(constructors)}Q", *constructors)
    image = pe.image({".text": text, **sections, ".reloc": relocations})
    rdata, optional = image.index(b"RSDSdata") - 72, 0x58
    image = patch(image, rdata + 40 + 24, "<I", rdata + 72)
    image = patch(image, optional + 64, "<I", checksum)
    directories = {0: (address, 40), 5: (address + 0x1000, len(relocations)), 6: (address + 40, 28)}
    if signature:
        directories[4] = len(image) + len(appended), len(signature)
    for number, place in directories.items():
        image = patch(image, optional + 112 + 8 * number, "<II", *place)
    return image + appended + signature
