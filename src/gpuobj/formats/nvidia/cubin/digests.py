"""Digests of a cubin's code and data, in which what code refers to stands in place of where."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from gpuobj.binary.elf import SHF_EXECINSTR, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.digests import (
    Digests,
    Only,
    code_digests,
    digest_of,
    is_literal,
    is_variable,
    literal_digest,
)
from gpuobj.formats.nvidia.cubin.identity import read_origin
from gpuobj.formats.nvidia.cubin.opcodes import FIRST_SM, INSTRUCTION_BYTES, constant_readers
from gpuobj.formats.nvidia.cubin.symbols import cubin_symbols
from gpuobj.formats.nvidia.cubin.tables import TYPES_WITHOUT_BYTES
from gpuobj.formats.relocations import Relocation, relocations_by_section
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

_VARIABLES, _ADDRESSES = 3, 4
"""The banks of `__constant__` variables, and of the addresses of globals and functions."""
_BANK_NAME = re.compile(rb"\.nv\.constant([1-9]\d?)[.\0]")
_BANK_SHIFT, _OFFSET_BITS = 54, 16
# An instruction's bank is in the top of its byte 6 and the bottom of its byte 7.
_BANK_MARKS = {_VARIABLES: (6, re.compile(rb"[\xc0-\xff]")), _ADDRESSES: (7, re.compile(rb"\x01"))}
_LDC, _LDCU = 0xB82, 0x7AC
_NO_REGISTER = 0xFF
_SLOT = 8
_DEEPEST_TABLE = 4
_IMMEDIATE_FORMS = (0x4, 0x8)
_FARTHEST_SETTER = 256
"""How many instructions before a load its index register is looked for."""


def cubin_digests(region: Region, limits: Limits, only: Only) -> Digests:
    return _Cubin(ElfFile(region, limits), RecordBudget(limits, "references")).digests(only)


class _Cubin:
    def __init__(self, elf: ElfFile, budget: RecordBudget) -> None:
        self._elf, self._budget = elf, budget
        self._symbols = list(cubin_symbols(elf))
        self._relocations = relocations_by_section(elf, budget)
        target = read_origin(elf, budget).target
        self._has_known_operands = bool(target and target.sm >= FIRST_SM)
        self._banks: dict[int, int] = {}
        self._own_banks: dict[int, list[int]] = {}
        """By function, the sections of the numbers and jump tables that the compiler set aside."""
        names = elf.section_names.data if elf.section_names else b""
        for index, section in enumerate(elf.sections):
            if bank := _BANK_NAME.match(names, section.name_offset):
                if bank[0].endswith(b"."):
                    self._own_banks.setdefault(section.info, []).append(index)
                else:
                    self._banks[int(bank[1])] = index
        self._names: dict[tuple[str, int, int, int], str] = {}

    def digests(self, only: Only) -> Digests:
        code = [(each, each.section_index or 0) for each in self._symbols if each.is_code]
        kernels = {each.name: index for each, index in code if each.kind == "kernel"}
        functions = {each.name: index for each, index in code if not each.value}
        data = {each.name: self._variable(each) for each in filter(is_variable, self._symbols)}
        return Digests(*code_digests(kernels, functions, self._function, self._budget, only), data)

    def _read(self, index: int, offset: int = 0, size: int | None = None) -> bytes:
        section = self._elf.sections[index]
        size = section.size if size is None else size
        if section.type in TYPES_WITHOUT_BYTES:
            return b""
        self._budget.spend(size >> 10)
        return self._elf.region.read(section.offset + offset, size, "a section")

    def _variable(self, symbol: DeviceSymbol) -> str:
        index, start, size = symbol.section_index or 0, symbol.value or 0, symbol.size or 0
        value = self._read(index, start, size).rstrip(b"\0")
        return digest_of(value, size, self._pointers(index, start, size, _DEEPEST_TABLE)).hex()

    def _pointers(self, index: int, start: int, size: int, depth: int) -> list[object]:
        if not depth:
            return []
        listed = self._sorted_relocations.get(index, [])
        first, last = (bisect_right(listed, at - 1, key=_offset) for at in (start, start + size))
        self._budget.spend(last - first)
        return [(x.offset - start, self._name(x, depth - 1), x.addend) for x in listed[first:last]]

    @cached_property
    def _sorted_relocations(self) -> dict[int, list[Relocation]]:
        return {index: sorted(listed) for index, listed in self._relocations.items()}

    @cached_property
    def _sizes(self) -> dict[tuple[int | None, int | None], int | None]:
        return {(x.section_index, x.value): x.size for x in self._symbols if not x.is_code}

    def _name(self, target: Relocation, depth: int = _DEEPEST_TABLE) -> str:
        """A literal goes by its value, which for a table includes what that points to."""
        key = name, section, value, _ = target.name, target.section, target.value, depth
        if key not in self._names:
            if (size := self._sizes.get((section, value))) and is_literal(name):
                content = literal_digest(self._read(section, value, size))
                pointers = self._pointers(section, value, size, depth)
                self._names[key] = digest_of(content.encode(), pointers).hex()
            else:
                self._names[key] = stable_name(name)
        return self._names[key]

    def _function(self, index: int) -> tuple[bytes, list[int]]:
        code, callees = bytearray(self._read(index)), list[int]()

        def meaning(target: Relocation) -> object:
            if not self._elf.sections[target.section].flags & SHF_EXECINSTR:
                return self._name(target), target.addend
            callees.append(target.section)
            return target.value + target.addend

        facts: list[object] = []
        for section in (index, *self._own_banks.get(index, ())):
            listed = self._sorted_relocations.get(section, ())
            facts += [(each.offset, each.type, meaning(each)) for each in listed]
            if section != index:
                facts.append(digest_of(self._read(section)))
        if self._has_known_operands:
            for at, target, within in self._take_out_places(code):
                facts.append((at, target if isinstance(target, str) else meaning(target), within))
        return digest_of(code, facts), callees

    def _take_out_places(self, code: bytearray) -> Iterator[tuple[int, Relocation | str, int]]:
        """Clears each offset into a shared bank, and gives what it meant and the offset in that."""
        readers = constant_readers()
        for bank, (byte, mark) in _BANK_MARKS.items():
            if bank not in self._banks:
                continue
            for found in mark.finditer(code[byte::INSTRUCTION_BYTES]):
                at = found.start() * INSTRUCTION_BYTES
                word = int.from_bytes(code[at : at + 8], "little")
                opcode = word & 0xFFF
                if opcode not in readers or word >> _BANK_SHIFT & 31 != bank:
                    continue
                register = code[at + 3] if opcode in (_LDC, _LDCU) else _NO_REGISTER
                shift = _BANK_SHIFT - _OFFSET_BITS - (opcode == _LDCU)
                mask = (1 << _BANK_SHIFT) - (1 << shift)
                offset = (word & mask) >> shift
                if bank == _ADDRESSES and register != _NO_REGISTER:
                    yield from self._take_out_index(code, at, register)
                elif meant := self._slot(offset) if bank == _ADDRESSES else self._constant(offset):
                    code[at : at + 8] = (word & ~mask).to_bytes(8, "little")
                    yield at, meant[0], meant[1]

    def _take_out_index(
        self, code: bytearray, load: int, register: int
    ) -> Iterator[tuple[int, Relocation, int]]:
        """A call such as printf's first puts the offset of the address into a register."""
        first = max(0, load - _FARTHEST_SETTER * INSTRUCTION_BYTES)
        destinations = code[first + 2 : load : INSTRUCTION_BYTES]
        number = len(destinations)
        while (number := destinations.rfind(register, 0, number)) >= 0:
            at = first + number * INSTRUCTION_BYTES
            if code[at + 1] & 15 in _IMMEDIATE_FORMS:
                if slot := self._slot(int.from_bytes(code[at + 4 : at + 8], "little")):
                    code[at + 4 : at + 8] = b"\xff" * 4
                    yield at, *slot
                return

    def _slot(self, offset: int) -> tuple[Relocation, int] | None:
        target = self._slots.get(offset - offset % _SLOT)
        return (target, offset % _SLOT) if target else None

    @cached_property
    def _slots(self) -> dict[int, Relocation]:
        return {each.offset: each for each in self._relocations.get(self._banks[_ADDRESSES], ())}

    def _constant(self, offset: int) -> tuple[str, int] | None:
        at = bisect_right(self._constants, offset, key=lambda each: each[0])
        start, name = self._constants[at - 1] if at else (0, "")
        return (name, offset - start) if at else None

    @cached_property
    def _constants(self) -> list[tuple[int, str]]:
        ours = (x for x in self._symbols if x.section_index == self._banks[_VARIABLES])
        return sorted((each.value or 0, stable_name(each.name)) for each in ours)


def _offset(relocation: Relocation) -> int:
    return relocation.offset
