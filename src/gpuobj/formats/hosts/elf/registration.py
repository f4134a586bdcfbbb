"""The host address under which an x86-64 ELF host registers each kernel with its runtime.

Compilers emit `__cudaRegisterFunction(handle, address, name, name, -1, ...)`, and HIP's twin of
it, once for each kernel. The calls are known by those arguments, so no symbol is needed, and a
runtime that is linked statically makes no difference.
"""

import re
from collections.abc import Iterable, Iterator
from heapq import merge

from msgspec import Struct

from gpuobj.binary.elf import EM_X86_64, SHF_EXECINSTR, ElfFile, Section
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.hosts.elf.linked import AddressSpace, linked_host
from gpuobj.formats.hosts.elf.x86_calls import RCX, RDI, RDX, RSI, Call, calls_from
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import MIB, Limits, RecordBudget

# The ways in which compilers put -1 into the fifth argument.
_MINUS_ONE = (b"\x41\xb8\xff\xff\xff\xff", b"\x41\x83\xc8\xff", b"\x6a\xff\x41\x58")
_BEFORE, _AFTER = 160, 96
"""How far a call's preparation can reach on each side of that instruction."""
_WRAPPER_SECTIONS = (".nvFatBinSegment", ".hipFatBinSegment")
_WRAPPER_POINTER = 8
_WRAPPER_REFERENCE = re.compile(rb"(?=\x48\x8d[\x05\x3d](....)|[\xb8\xbf](....))", re.DOTALL)
_ADDRESS_LOAD = re.compile(rb"\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)
_FARTHEST_CONSTRUCTOR = 1 << 14
_NAME = re.compile(rb"[\w$.]++(?=\0)")
_WHOLE_NAME = re.compile(rb"(?<![\w$.])" + _NAME.pattern)
_NAME_LENGTHS = (1 << 10, 1 << 16)


class Registration(Struct, gc=False):
    address: int
    """What the host passes to launch the kernel, as if the file were loaded at address 0."""
    container_offset: int | None
    """Where in the host the fatbin or bundle starts for which the kernel is registered."""


class Registrations(Struct, frozen=True):
    by_name: dict[str, list[Registration]]
    other_names: frozenset[str] | None
    """The other strings in the host's constants that could be a kernel's name, if asked for."""

    def address_of(self, name: str, container_offset: int | None) -> int | None:
        """A template's instance can have one address for each fatbin or bundle that holds it."""
        found = self.by_name.get(name, ())
        own = {each.address for each in found if each.container_offset == container_offset}
        addresses = own or {each.address for each in found}
        return addresses.pop() if len(addresses) == 1 else None

    def is_registered(self, name: str) -> bool | None:
        """None where the host has the name, and may use it in a way that was not understood."""
        if name in self.by_name:
            return True
        return None if self.other_names is None or name in self.other_names else False


def read_registrations(
    region: Region, limits: Limits, *, other_names: bool = False, only: Iterable[str] = ()
) -> Registrations | None:
    """None means that it cannot be told: this is another sort of host, or no call was found.

    With `only`, the calls that name other kernels may be left out, and containers be unknown.
    """
    elf = linked_host(region, limits)
    if elf is None or elf.machine != EM_X86_64 or not elf.is_64:
        return None
    try:
        finder = _Finder(elf, limits, only)
        by_name = finder.registrations()
        if not by_name:
            return None
        others = frozenset(finder.names()).difference(by_name) if other_names else None
    except CONTENT_ERRORS:
        return None
    return Registrations(by_name, others)


class _Run(Struct):
    """Registrations that follow each other in one function, and so are for one container."""

    kernels: list[tuple[str, int]]
    wrapper: int | None
    end: int
    """The address after the last call."""


class _Finder:
    def __init__(self, elf: ElfFile, limits: Limits, only: Iterable[str]) -> None:
        self._elf, self._memory = elf, AddressSpace(elf, limits)
        self._wanted = {
            section.address + offset
            for name in only
            for section in self._constants()
            for offset in _occurrences(elf.contents(section), name.encode() + b"\0")
        }
        self._wants_all = not only
        self._budget = RecordBudget(limits, "calls in the host")
        self._wrappers = [
            range(each.address, each.address + each.size)
            for each in self._memory.sections
            if elf.name_of(each) in _WRAPPER_SECTIONS
        ]

    def registrations(self) -> dict[str, list[Registration]]:
        if not self._wrappers:
            return {}
        code = (each for each in self._memory.sections if each.flags & SHF_EXECINSTR)
        runs = [run for section in code for run in self._runs(section)]
        taken = {run.wrapper for run in runs}
        by_name: dict[str, list[Registration]] = {}
        for run in runs:
            # Unoptimised, the calls have a function of their own, just before the constructor.
            if run.wrapper is None and (following := self._next_wrapper(run.end)) not in taken:
                run.wrapper = following
            start = run.wrapper and self._memory.pointer_at(run.wrapper + _WRAPPER_POINTER)
            offset = self._memory.file_offset(start) if start else None
            for name, address in run.kernels:
                by_name.setdefault(name, []).append(Registration(address, offset))
        return by_name

    def _runs(self, section: Section) -> list[_Run]:
        contents, runs = self._elf.contents(section), list[_Run]()
        for offset in merge(*(_occurrences(contents, each) for each in _MINUS_ONE)):
            self._budget.spend(_BEFORE // 16)
            site = section.address + offset
            last_end = runs[-1].end if runs else section.address
            base = max(site - _BEFORE, last_end)
            code = contents.peek(base - section.address, site - base + _AFTER)
            if site < base or not self._may_name(code, base):
                continue
            if not any(self._calls(code, site - base, base)):
                continue
            for start in range(site - base + 1):
                if run := self._registration(code, start, base, site - base):
                    if runs and base + start == last_end and run.wrapper is None:
                        runs[-1].kernels += run.kernels
                        runs[-1].end = run.end
                    else:
                        runs.append(run)
                    break
        return runs

    def _may_name(self, code: bytes, base: int) -> bool:
        if self._wants_all:
            return True
        loads = _ADDRESS_LOAD.finditer(code)
        return any(
            base + each.end() + int.from_bytes(each[1], "little", signed=True) in self._wanted
            for each in loads
        ) or any(address.to_bytes(8, "little")[:4] in code for address in self._wanted)

    def _calls(self, code: bytes, start: int, base: int) -> Iterator[Call]:
        return calls_from(code, start, base, self._memory.pointer_at)

    def _registration(self, code: bytes, start: int, base: int, site: int) -> _Run | None:
        """The call around `site`, if the code from `start` leads to it and it registers."""
        wrapper = None
        for call in self._calls(code, start, base):
            arguments = call.registers
            if call.end <= site:
                wrapper = arguments[RDI] if self._is_wrapper(arguments.get(RDI)) else wrapper
                continue
            if not {RSI, RDX, RCX} <= arguments.keys():
                return None
            name = self._name_at(arguments[RCX])
            is_twice = arguments[RDX] == arguments[RCX] or self._name_at(arguments[RDX]) == name
            if name is None or not is_twice:
                return None
            return _Run([(name, arguments[RSI])], wrapper, base + call.end)
        return None

    def _is_wrapper(self, address: int | None) -> bool:
        return address is not None and any(address in each for each in self._wrappers)

    def _next_wrapper(self, address: int) -> int | None:
        for found in _WRAPPER_REFERENCE.finditer(self._memory.peek(address, _FARTHEST_CONSTRUCTOR)):
            target = int.from_bytes(found[1] or found[2], "little", signed=True)
            if found[1]:
                target += address + found.end(1)
            if self._is_wrapper(target):
                return target
        return None

    def _name_at(self, address: int) -> str | None:
        matches = (_NAME.match(self._memory.peek(address, size)) for size in _NAME_LENGTHS)
        return next((text_of(found[0]) for found in matches if found), None)

    def _constants(self) -> Iterator[Section]:
        named = ((each, self._elf.name_of(each) or "") for each in self._memory.sections)
        return (each for each, name in named if name.startswith((".rodata", ".lrodata")))

    def names(self) -> Iterator[str]:
        for section in self._constants():
            contents, step = self._elf.contents(section), 16 * MIB
            for offset in range(0, section.size, step):
                found = set(_WHOLE_NAME.findall(contents.peek(offset, step + _NAME_LENGTHS[-1])))
                self._budget.spend(len(found) // 16)
                yield from map(text_of, found)


def _occurrences(code: Region, needle: bytes) -> Iterator[int]:
    offset = code.find(needle, 0)
    while offset >= 0:
        yield offset
        offset = code.find(needle, offset + 1)
