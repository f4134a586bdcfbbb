"""Digests of a cubin's code and data, in which what code refers to stands in place of where."""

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
from gpuobj.formats.nvidia.cubin.program import CubinProgram
from gpuobj.formats.relocations import Relocation
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

_DEEPEST_TABLE = 4


def cubin_digests(region: Region, limits: Limits, only: Only) -> Digests:
    return _Cubin(ElfFile(region, limits), RecordBudget(limits, "references")).digests(only)


class _Cubin(CubinProgram):
    def __init__(self, elf: ElfFile, budget: RecordBudget) -> None:
        super().__init__(elf, budget)
        self._names: dict[tuple[str, int, int, int], str] = {}

    def digests(self, only: Only) -> Digests:
        code = [(each, each.section_index or 0) for each in self.symbols if each.is_code]
        kernels = {each.name: index for each, index in code if each.kind == "kernel"}
        functions = {each.name: index for each, index in code if not each.value}
        data = {each.name: self._variable(each) for each in filter(is_variable, self.symbols)}
        return Digests(*code_digests(kernels, functions, self._function, self.budget, only), data)

    def _variable(self, symbol: DeviceSymbol) -> str:
        index, start, size = symbol.section_index or 0, symbol.value or 0, symbol.size or 0
        value = self.read(index, start, size).rstrip(b"\0")
        return digest_of(value, size, self._pointers(index, start, size, _DEEPEST_TABLE)).hex()

    def _pointers(self, index: int, start: int, size: int, depth: int) -> list[object]:
        if not depth:
            return []
        return [
            (x.offset - start, self._name(x, depth - 1), x.addend)
            for x in self.pointers(index, start, size)
        ]

    @cached_property
    def _sizes(self) -> dict[tuple[int | None, int | None], int | None]:
        return {(x.section_index, x.value): x.size for x in self.symbols if not x.is_code}

    def _name(self, target: Relocation, depth: int = _DEEPEST_TABLE) -> str:
        """A literal goes by its value, which for a table includes what that points to."""
        key = name, section, value, _ = target.name, target.section, target.value, depth
        if key not in self._names:
            if (size := self._sizes.get((section, value))) and is_literal(name):
                content = literal_digest(self.read(section, value, size))
                pointers = self._pointers(section, value, size, depth)
                self._names[key] = digest_of(content.encode(), pointers).hex()
            else:
                self._names[key] = stable_name(name)
        return self._names[key]

    def _function(self, index: int) -> tuple[bytes, list[int]]:
        code, callees = bytearray(self.read(index)), list[int]()

        def meaning(target: Relocation) -> object:
            if not self.elf.sections[target.section].flags & SHF_EXECINSTR:
                return self._name(target), target.addend
            callees.append(target.section)
            return target.value + target.addend

        facts: list[object] = []
        for section in (index, *self.own_banks.get(index, ())):
            listed = self.sorted_relocations.get(section, ())
            facts += [(each.offset, each.type, meaning(each)) for each in listed]
            if section != index:
                facts.append(digest_of(self.read(section)))
        for at, target, within in self.take_out_places(code):
            meant = stable_name(target) if isinstance(target, str) else meaning(target)
            facts.append((at, meant, within))
        return digest_of(code, facts), callees
