"""The functions of an x86-64 ELF host that launch kernels.

nvcc registers a kernel under its stub's address, and clang under that of a pointer to the stub.
"""

from bisect import bisect_right
from contextlib import suppress
from struct import Struct as Layout

from gpuobj.binary.elf import SHF_EXECINSTR, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.hosts.elf.linked import AddressSpace, linked_host, symbols_around
from gpuobj.formats.hosts.elf.registration import Registrations, read_registrations
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits

_USUAL_ENCODINGS = b"\x01\x1b\x03\x3b"
_HEADER, _ROW = Layout("<4s4xI"), Layout("<ii")
_LENGTH_IN_RECORD = 12


def stubs_of(region: Region, limits: Limits, names: frozenset[str]) -> dict[str, list[int]] | None:
    """By kernel. A template's instance can have one for each translation unit."""
    found, elf = read_registrations(region, limits, only=names), linked_host(region, limits)
    if found and elf:
        with suppress(*CONTENT_ERRORS):
            memory = AddressSpace(elf, limits)
            return {
                name: sorted({_stub_at(memory, each.address) for each in listed})
                for name, listed in found.by_name.items()
            }
    return None


def _stub_at(memory: AddressSpace, registered: int) -> int:
    section = memory.section_at(registered)
    is_code = section and section.flags & SHF_EXECINSTR
    return registered if is_code else memory.pointer_at(registered) or registered


def kernels_around(region: Region, limits: Limits, address: int, found: Registrations) -> list[str]:
    """Those whose stub has this address in it."""
    with suppress(*CONTENT_ERRORS):
        if elf := linked_host(region, limits):
            memory = AddressSpace(elf, limits)
            around = symbols_around(elf, address)
            start = max(around.values(), default=0) or _function_start(elf, memory, address)
            # nvcc's stub may call a second one, whose name holds the kernel's.
            inner = {each.partition("__device_stub_")[2] for each in around}
            return [
                name
                for name, listed in found.by_name.items()
                if any(name in each for each in inner)
                or any(_stub_at(memory, each.address) == start for each in listed)
            ]
    return []


def _function_start(elf: ElfFile, memory: AddressSpace, address: int) -> int | None:
    """The table for unwinding lists every function, even in a stripped file."""
    for section in (each for each in memory.sections if elf.name_of(each) == ".eh_frame_hdr"):
        table, base = elf.contents(section), section.address
        encodings, count = table.unpack(_HEADER, 0, "the table of functions")
        if encodings == _USUAL_ENCODINGS:
            rows = list(table.table(_ROW, _HEADER.size, count, "the table of functions"))
            if at := bisect_right(rows, address - base, key=lambda row: row[0]):
                start, record = (base + int(each) for each in rows[at - 1])
                length = int.from_bytes(memory.peek(record + _LENGTH_IN_RECORD, 4), "little")
                return start if address < start + length else None
    return None
