"""What the functions and variables of a cubin refer to."""

from collections.abc import Iterator
from functools import cache, cached_property
from struct import iter_unpack

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin.program import CubinProgram
from gpuobj.formats.references import Use, as_text
from gpuobj.formats.relocations import Relocation
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import Limits, RecordBudget

_POINTER = 8
_LONGEST_TABLE = 1 << 16


class CubinReferences(CubinProgram):
    def __init__(self, region: Region, limits: Limits) -> None:
        super().__init__(ElfFile(region, limits), RecordBudget(limits, "references"))
        self._by_place = {(each.section_index, each.value): each for each in self.symbols}
        self._inner: dict[int, dict[int, str]] = {}
        """By section and offset, the functions that ptxas copied in behind a kernel."""
        for each in self.symbols:
            if each.is_code and each.value:
                self._inner.setdefault(each.section_index or 0, {})[each.value] = each.name
        self._of_section = cache(lambda index: list(self._uses_in(index)))
        self._text = cache(lambda name, *place: as_text(self.read(*place), name))

    def text_of(self, symbol: DeviceSymbol) -> str | None:
        if symbol.is_code or not symbol.size:
            return None
        return self._text(symbol.name, symbol.section_index or 0, symbol.value or 0, symbol.size)

    def of(self, symbol: DeviceSymbol) -> Iterator[Use]:
        index, start, size = symbol.section_index or 0, symbol.value or 0, symbol.size or 0
        if not symbol.is_code:
            pointers = self.pointers(index, start, size)
            yield from (self._use(each.offset - start, each) for each in pointers)
            yield from () if pointers else self._function_table(symbol)
        elif start:
            inside = (each for each in self._of_section(index) if 0 <= each.offset - start < size)
            yield from (each._replace(offset=each.offset - start) for each in inside)
        else:
            yield from self._of_section(index)
            yield from (Use(-1, name) for name in self._inner.get(index, {}).values())

    def _use(self, at: int, target: Relocation) -> Use:
        exact = self._by_place.get((target.section, target.value + target.addend))
        if used := exact or self._by_place.get((target.section, target.value)):
            return Use(at, used.name, 0 if exact else target.addend, self.text_of(used))
        return Use(at, target.name, target.addend)

    def _uses_in(self, index: int) -> Iterator[Use]:
        for each in self.sorted_relocations.get(index, ()):
            if each.section != index:
                yield self._use(each.offset, each)
        for at, target, within in self.take_out_places(bytearray(self.read(index))):
            yield Use(at, target, within) if isinstance(target, str) else self._use(at, target)

    def _function_table(self, variable: DeviceSymbol) -> list[Use]:
        """Without a device link, a function's address is its offset in a bank of each kernel."""
        size = variable.size or 0
        if size % _POINTER or size > _LONGEST_TABLE:
            return []
        value = self.read(variable.section_index or 0, variable.value or 0, size)
        slots = [slot for (slot,) in iter_unpack("<Q", value)]
        for index, table in self._function_banks:
            self.budget.spend(len(slots) >> 4)
            is_table = all(slot in table for slot in slots if slot)
            if is_table and any(use.name == variable.name for use in self._of_section(index)):
                return [Use(at * _POINTER, table[slot]) for at, slot in enumerate(slots) if slot]
        return []

    @cached_property
    def _function_banks(self) -> list[tuple[int, dict[int, str]]]:
        found = []
        for index, inner in self._inner.items():
            for bank in map(self.read, self.own_banks.get(index, ())):
                slots = enumerate(iter_unpack("<Q", bank[: len(bank) & -_POINTER]))
                if table := {at * _POINTER: inner[to] for at, (to,) in slots if to in inner}:
                    found.append((index, table))
        return found
