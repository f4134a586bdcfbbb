"""Adds to instructions and to a variable's bytes the names of what they refer to."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin import nvinfo
from gpuobj.formats.nvidia.cubin.opcodes import INSTRUCTION_BYTES
from gpuobj.formats.nvidia.cubin.tables import CubinTables
from gpuobj.formats.references import Use, read_references
from gpuobj.formats.symbols import DeviceSymbol, source_name
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kernel import Parameter
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.names import with_types
from gpuobj.system.demangle import Demangler

_SASS_PLACE = re.compile(r"/\*([0-9a-f]{4,})\*/")
_AMD_PLACE = re.compile(r"// ([0-9A-F]{8,}): ([0-9A-F ]+)")
_BYTES_PLACE = re.compile(r"^  ([0-9a-f]{8})  ([0-9a-f ]+)")
_ARGUMENT = re.compile(r"c\[0x0\]\[(0x[0-9a-f]+)\]")
_LONGEST_LABEL = 120


def annotated(
    kind: str, names: Sequence[str], texts: list[str], data: bytes, limits: Limits
) -> list[str]:
    """The text of each named symbol. Where the references cannot be read, it stays as it is."""
    with suppress(*CONTENT_ERRORS):
        region, demangler = Region.of(data), Demangler()
        references = read_references(kind, region, limits)
        symbols = {each.name: each for each in references.symbols}
        arguments = _Arguments(ElfFile(region, limits), RecordBudget(limits), demangler)
        return [
            _with_notes(text, symbol, labels_of(references.of(symbol), demangler), arguments)
            if (symbol := symbols.get(name))
            else text
            for name, text in zip(names, texts, strict=True)
        ]
    return texts


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def labels_of(uses: Iterable[Use], demangler: Demangler) -> dict[int, str]:
    listed = [each for each in uses if each.offset >= 0 and (each.name or each.text)]
    names = [source_name(each.name) for each in listed]
    return {
        use.offset: quoted(use.text[:_LONGEST_LABEL])
        if use.text
        else (demangled or name)[:_LONGEST_LABEL] + (f"+{use.within:#x}" if use.within else "")
        for use, name, demangled in zip(listed, names, demangler.demangle(names), strict=True)
    }


class _Arguments:
    """A cubin's kernel finds its arguments in constant bank 0."""

    def __init__(self, elf: ElfFile, budget: RecordBudget, demangler: Demangler) -> None:
        self._elf, self._budget, self._demangler = elf, budget, demangler
        self._tables = CubinTables(elf)

    def of(self, kernel: DeviceSymbol) -> tuple[int, list[Parameter]]:
        for index in self._tables.function_info.get(kernel.section_index or 0, ())[:1]:
            records = self._elf.read(self._elf.section(index))
            if base := nvinfo.parameter_base(records, self._budget):
                listed = nvinfo.read_function_info(records, self._budget).parameters.parameters
                return base, with_types(listed, *self._demangler.demangle([kernel.name]))
        return 0, []


def _with_notes(
    text: str, symbol: DeviceSymbol, labels: dict[int, str], arguments: _Arguments
) -> str:
    base, parameters = arguments.of(symbol) if "c[0x0]" in text else (0, [])
    # Before Volta an instruction has 8 bytes, and a function starts with a word that is not shown.
    is_narrow = any(int(at, 16) % INSTRUCTION_BYTES for at in _SASS_PLACE.findall(text)[:2])
    width = INSTRUCTION_BYTES // 2 if is_narrow else INSTRUCTION_BYTES
    lines, start = [], None
    for line in text.split("\n"):
        notes = [_argument_at(int(at, 16) - base, parameters) for at in _ARGUMENT.findall(line)]
        if place := _place_of(line, width):
            if start is None:
                start = place.start - place.start % INSTRUCTION_BYTES if is_narrow else place.start
            notes += (labels.get(at - start) for at in place)
        said = ", ".join(filter(None, notes))
        lines.append(f"{line}  // {said}" if said else line)
    return "\n".join(lines)


def _place_of(line: str, sass_bytes: int) -> range | None:
    if found := _SASS_PLACE.search(line):
        return range(int(found[1], 16), int(found[1], 16) + sass_bytes, 4)
    if found := _AMD_PLACE.search(line) or _BYTES_PLACE.match(line):
        start = int(found[1], 16)
        return range(start, start + len(found[2].replace(" ", "")) // 2, 4)
    return None


def _argument_at(offset: int, parameters: list[Parameter]) -> str | None:
    for each in parameters:
        if each.offset is not None and 0 <= (within := offset - each.offset) < (each.size or 0):
            kind = f" ({each.type[:_LONGEST_LABEL]})" if each.type else ""
            return f"argument {each.ordinal}{kind}" + (f"+{within:#x}" if within else "")
    return None
