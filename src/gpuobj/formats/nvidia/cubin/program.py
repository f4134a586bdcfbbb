"""The symbols and relocations of a cubin, and what the operands of its code stand for."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from gpuobj.binary.elf import ElfFile
from gpuobj.formats.nvidia.cubin.identity import read_origin
from gpuobj.formats.nvidia.cubin.opcodes import FIRST_SM, INSTRUCTION_BYTES, constant_readers
from gpuobj.formats.nvidia.cubin.symbols import cubin_symbols
from gpuobj.formats.nvidia.cubin.tables import TYPES_WITHOUT_BYTES
from gpuobj.formats.relocations import Relocation, relocations_by_section
from gpuobj.model.limits import RecordBudget

_VARIABLES, _ADDRESSES = 3, 4
"""The banks of `__constant__` variables, and of the addresses of globals and functions."""
_BANK_NAME = re.compile(rb"\.nv\.constant([1-9]\d?)[.\0]")
_BANK_SHIFT, _OFFSET_BITS = 54, 16
# An instruction's bank is in the top of its byte 6 and the bottom of its byte 7.
_BANK_MARKS = {_VARIABLES: (6, re.compile(rb"[\xc0-\xff]")), _ADDRESSES: (7, re.compile(rb"\x01"))}
_LDC, _LDCU = 0xB82, 0x7AC
_NO_REGISTER = 0xFF
_SLOT = 8
_IMMEDIATE_FORMS = (0x4, 0x8)
_FARTHEST_SETTER = 256
"""How many instructions before a load its index register is looked for."""


class CubinProgram:
    def __init__(self, elf: ElfFile, budget: RecordBudget) -> None:
        self.elf, self.budget = elf, budget
        self.symbols = list(cubin_symbols(elf))
        self._relocations = relocations_by_section(elf, budget)
        target = read_origin(elf, budget).target
        self._has_known_operands = bool(target and target.sm >= FIRST_SM)
        self._banks: dict[int, int] = {}
        self.own_banks: dict[int, list[int]] = {}
        """By function, the sections of the numbers and jump tables that the compiler set aside."""
        names = elf.section_names.data if elf.section_names else b""
        for index, section in enumerate(elf.sections):
            if bank := _BANK_NAME.match(names, section.name_offset):
                if bank[0].endswith(b"."):
                    self.own_banks.setdefault(section.info, []).append(index)
                else:
                    self._banks[int(bank[1])] = index

    def read(self, index: int, offset: int = 0, size: int | None = None) -> bytes:
        section = self.elf.sections[index]
        size = section.size if size is None else size
        if section.type in TYPES_WITHOUT_BYTES:
            return b""
        self.budget.spend(size >> 10)
        return self.elf.region.read(section.offset + offset, size, "a section")

    @cached_property
    def sorted_relocations(self) -> dict[int, list[Relocation]]:
        return {index: sorted(listed) for index, listed in self._relocations.items()}

    def pointers(self, index: int, start: int, size: int) -> list[Relocation]:
        listed = self.sorted_relocations.get(index, [])
        first, last = (bisect_right(listed, at - 1, key=_offset) for at in (start, start + size))
        self.budget.spend(last - first)
        return listed[first:last]

    def take_out_places(self, code: bytearray) -> Iterator[tuple[int, Relocation | str, int]]:
        """Clears each offset into a shared bank, and gives what it meant and the offset in that."""
        readers = constant_readers() if self._has_known_operands else ()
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
        ours = (x for x in self.symbols if x.section_index == self._banks[_VARIABLES])
        return sorted((each.value or 0, each.name) for each in ours)


def _offset(relocation: Relocation) -> int:
    return relocation.offset
