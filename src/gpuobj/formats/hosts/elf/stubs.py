"""The functions of an x86-64 ELF host that launch kernels.

nvcc registers a kernel under its stub's address, and clang under that of a pointer to the stub.
"""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from struct import Struct as Layout

from msgspec.structs import replace

from gpuobj.binary.elf import SHF_EXECINSTR, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.hosts.elf.linked import AddressSpace, linked_host, symbols_around
from gpuobj.formats.hosts.elf.registration import Registration, Registrations, read_registrations
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits

_USUAL_ENCODINGS = b"\x01\x1b\x03\x3b"
_HEADER, _ROW = Layout("<4s4xI"), Layout("<ii")
_LENGTH_IN_RECORD = 12


def stubs_of(
    region: Region, limits: Limits, names: frozenset[str]
) -> dict[str, list[Registration]] | None:
    """By kernel, each with its stub's address. A name can have one in each translation unit."""
    found, elf = read_registrations(region, limits, only=names), linked_host(region, limits)
    if not (found and elf):
        return None
    # Only a reading of all registrations tells their containers, and that takes longer.
    if any(_has_copies(found.by_name.get(name, [])) for name in names):
        found = read_registrations(region, limits) or found
    with suppress(*CONTENT_ERRORS):
        memory = AddressSpace(elf, limits)
        return {
            name: [replace(each, address=_stub_at(memory, each.address)) for each in listed]
            for name, listed in found.by_name.items()
            if name in names
        }
    return None


def _has_copies(listed: list[Registration]) -> bool:
    return len({each.address for each in listed}) > 1


def _stub_at(memory: AddressSpace, registered: int) -> int:
    section = memory.section_at(registered)
    is_code = section and section.flags & SHF_EXECINSTR
    return registered if is_code else memory.pointer_at(registered) or registered


def kernels_at(
    region: Region, limits: Limits, addresses: set[int], found: Registrations
) -> dict[str, list[Registration]]:
    """By kernel, the registrations that are at these addresses, or whose stub holds the first.

    The list is empty where the address tells the name, but not which copy is meant.
    """
    if meant := _where(found, lambda address: address in addresses):
        return meant
    with suppress(*CONTENT_ERRORS):
        if elf := linked_host(region, limits):
            memory, first = AddressSpace(elf, limits), min(addresses)
            around = symbols_around(elf, first)
            start = max(around.values(), default=0) or _function_start(elf, memory, first)
            starts = {start, *addresses}
            meant = _where(found, lambda address: _stub_at(memory, address) in starts)
            # nvcc's stub may call a second one, whose name holds the kernel's.
            inner = {each.partition("__device_stub_")[2] for each in around}
            for name, listed in found.by_name.items():
                if any(name in each for each in inner):
                    meant.setdefault(name, [] if _has_copies(listed) else listed)
    return meant


def _where(found: Registrations, is_meant: Callable[[int], bool]) -> dict[str, list[Registration]]:
    return {
        name: meant
        for name, listed in found.by_name.items()
        if (meant := [each for each in listed if is_meant(each.address)])
    }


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
