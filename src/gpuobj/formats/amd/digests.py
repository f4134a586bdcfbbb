"""Digests of AMD code and data, in which what code refers to stands in place of how far it is."""

from bisect import bisect_left
from functools import cached_property

from gpuobj.binary.elf import ET_REL, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.amd.program import Place, Program
from gpuobj.formats.digests import (
    Digests,
    Only,
    code_digests,
    digest_of,
    is_literal,
    is_variable,
    literal_digest,
)
from gpuobj.formats.relocations import Relocation
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

_BUILD_MARK = "__hip_cuid_"
"""A variable that is named by a hash of the source's path."""


def amdgpu_digests(region: Region, limits: Limits, only: Only) -> Digests:
    return _Digester(Program(ElfFile(region, limits), RecordBudget(limits, "references"))).digests(
        only
    )


class _Digester:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._names: dict[Place | str | None, object] = {}

    def digests(self, only: Only) -> Digests:
        program = self._program
        data = {
            each.name: self._variable(place, each.size or 0)
            for place, each in program.symbols.items()
            if is_variable(each) and not each.name.startswith(_BUILD_MARK)
        }
        code = code_digests(
            program.kernels, program.functions, self._function, program.budget, only
        )
        return Digests(*code, data)

    def _function(self, start: Place) -> tuple[bytes, list[Place]]:
        program = self._program
        code = bytearray(program.bytes_at(start))
        facts, callees = list[object](), []
        for offset, size, target in program.references(start, len(code)):
            at = offset - start.offset
            code[at : at + size] = bytes(size)
            if isinstance(target, Place) and program.is_code(target):
                callees.append(program.owner(target))
                facts.append((at, target.offset - callees[-1].offset))
            else:
                facts.append((at, self._name(target)))
        return digest_of(code, facts), callees

    def _name(self, target: Place | str | None) -> object:
        if target not in self._names:
            self._names[target] = self._read_name(target)
        return self._names[target]

    def _read_name(self, target: Place | str | None) -> object:
        """A literal, or data that has no symbol, goes by its value."""
        if not isinstance(target, Place):
            return target and stable_name(target)
        start = self._program.owner(target)
        symbol, within = self._program.symbols.get(start), target.offset - start.offset
        if symbol and not is_literal(symbol.name):
            return stable_name(symbol.name), within
        return literal_digest(self._program.bytes_at(start)), within

    def _variable(self, place: Place, size: int) -> str:
        elf = self._program.elf
        is_linked = elf.type != ET_REL
        start = place.offset + (elf.sections[place.section].address if is_linked else 0)
        listed = self._relocations.get(0 if is_linked else place.section, [])
        first, last = (bisect_left(listed, (at,)) for at in (start, start + size))
        pointers = [(each.offset - start, self._pointee(each)) for each in listed[first:last]]
        value = self._program.bytes_at(place) if size else b""
        return digest_of(value.rstrip(b"\0"), size, pointers).hex()

    def _pointee(self, pointer: Relocation) -> object:
        if pointer.name:
            return stable_name(pointer.name), pointer.addend
        if self._program.elf.type == ET_REL:
            return self._name(Place(pointer.section, pointer.addend))
        return self._name(self._program.at_address(pointer.addend))

    @cached_property
    def _relocations(self) -> dict[int, list[Relocation]]:
        return {index: sorted(listed) for index, listed in self._program.relocations.items()}
