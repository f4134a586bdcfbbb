"""What the functions and variables of an AMDGPU code object refer to."""

from collections.abc import Iterator

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.amd.program import Place, Program
from gpuobj.formats.references import Use, as_text
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import Limits, RecordBudget

_LONGEST_STRING = 4096


class AmdReferences:
    def __init__(self, region: Region, limits: Limits) -> None:
        self._program = Program(ElfFile(region, limits), RecordBudget(limits, "references"))
        self.symbols = self._program.all_symbols

    def of(self, symbol: DeviceSymbol) -> Iterator[Use]:
        program, start = self._program, self._program.place_of(symbol)
        for offset, _, target in program.references(start, len(program.bytes_at(start))):
            at = offset - start.offset
            if isinstance(target, str):
                yield Use(at, target)
            elif target and (used := program.symbols.get(owner := program.owner(target))):
                yield Use(at, used.name, target.offset - owner.offset, self.text_of(used))
            elif target and not program.is_code(target):
                yield Use(at, "", 0, self._string_at(target))

    def _string_at(self, place: Place) -> str | None:
        """Strings have no symbols."""
        data = self._program.contents(place.section)
        end = data.find(0, place.offset, place.offset + _LONGEST_STRING)
        return as_text(data[place.offset : end + 1], "")

    def text_of(self, symbol: DeviceSymbol) -> str | None:
        if symbol.is_code:
            return None
        return as_text(self._program.bytes_at(self._program.place_of(symbol)), symbol.name)
