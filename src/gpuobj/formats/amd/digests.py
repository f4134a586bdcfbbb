"""Digests of AMD code and data, in which what code refers to stands in place of how far it is."""

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.amd.program import Place, Program
from gpuobj.formats.digests import (
    Digests,
    Only,
    code_digests,
    digest_of,
    is_variable,
    literal_digest,
)
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

_BUILD_MARK = "__hip_cuid_"
"""A variable that is named by a hash of the source's path."""


def amdgpu_digests(region: Region, limits: Limits, only: Only) -> Digests:
    return _Digester(Program(ElfFile(region, limits), RecordBudget(limits, "references"))).digests(
        only
    )


class _Digester:
    """Literals, and data that has no symbol, are followed like callees: they may point to code."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def digests(self, only: Only) -> Digests:
        program = self._program
        variables = {
            each.name: place
            for place, each in program.symbols.items()
            if is_variable(each) and not each.name.startswith(_BUILD_MARK)
        }
        others = program.functions | variables
        kernels, rest = code_digests(program.kernels, others, self._read, program.budget, only)
        data = {name: rest.pop(name) for name in variables if name in rest}
        return Digests(kernels, rest, data)

    def _read(self, start: Place) -> tuple[bytes, list[Place]]:
        program = self._program
        content, name = bytearray(program.bytes_at(start)), self._variable_name(start)
        size = program.symbols[start].size if name else None
        facts, followed = list[object](), []
        for offset, width, target in program.references(start, size or len(content)):
            at = offset - start.offset
            content[at : at + width] = bytes(len(content[at : at + width]))
            if not isinstance(target, Place):
                facts.append((at, target and stable_name(target)))
                continue
            owner = program.owner(target)
            known_as = self._variable_name(owner)
            # A function that has a name is compared on its own, and leaves a variable as it is.
            if name and program.is_code(owner) and owner in program.symbols:
                known_as = stable_name(program.symbols[owner].name)
            facts.append((at, known_as, target.offset - owner.offset))
            if not known_as:
                followed.append(owner)
        if program.is_code(start):
            return digest_of(content, facts), followed
        if name:
            return digest_of(content.rstrip(b"\0"), size, facts), followed
        return digest_of(literal_digest(bytes(content)).encode(), facts), followed

    def _variable_name(self, place: Place) -> str | None:
        symbol = self._program.symbols.get(place)
        return stable_name(symbol.name) if symbol and is_variable(symbol) else None
