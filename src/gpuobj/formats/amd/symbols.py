"""An AMDGPU code object's functions and variables."""

from collections.abc import Iterator

from gpuobj.binary.elf import (
    ET_REL,
    SHF_WRITE,
    SHN_LORESERVE,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_SYMTAB,
    STT_FUNC,
    STT_OBJECT,
    ElfFile,
)
from gpuobj.binary.region import Region
from gpuobj.formats.amd.descriptor import STT_V2_KERNEL
from gpuobj.formats.amd.notes import areas_of_sections, metadata_notes
from gpuobj.formats.symbols import DeviceSymbol, SymbolKind
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limits import Limits, RecordBudget

_OSABI_PAL = 65
_DESCRIPTOR, _STORAGE = ".kd", ".managed"
_V2_CODE_HEADER_SIZE = 256

_Defined = tuple[str, int, int, int, int]
"""A symbol's name, type, section index, value and size."""


def read(region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    return amdgpu_symbols(ElfFile(region, limits), limits)


def amdgpu_symbols(elf: ElfFile, limits: Limits | None = None) -> Iterator[DeviceSymbol]:
    """A kernel's descriptor is part of the kernel, and has no record of its own.

    A managed variable is a pointer `NAME` and its storage `NAME.managed`, given here as one.
    """
    defined = list(_defined(elf))
    names = {each[0] for each in defined}
    stages = _pal_stages(elf, limits or Limits()) if elf.os_abi == _OSABI_PAL else ()
    for name, symbol_type, index, value, size in defined:
        section = elf.sections[index]
        offset = value if elf.type == ET_REL else value - section.address
        kind: SymbolKind
        if symbol_type == STT_V2_KERNEL:
            kind = "kernel"
            offset, size = offset + _V2_CODE_HEADER_SIZE, max(0, size - _V2_CODE_HEADER_SIZE)
        elif symbol_type == STT_FUNC:
            kind = "kernel" if name + _DESCRIPTOR in names or name in stages else "function"
        elif name + _STORAGE in names or _is_companion(name, _DESCRIPTOR, names):
            continue
        elif _is_companion(name, _STORAGE, names):
            name, kind = name.removesuffix(_STORAGE), "managed"
        else:
            kind = "global" if section.flags & SHF_WRITE else "constant"
        if offset < 0 or offset + size > section.size:
            raise MalformedError(f"the symbol {name:.80} lies outside its section")
        has_bytes = size and section.type != SHT_NOBITS
        location = elf.locate(index, offset, size) if has_bytes else None
        yield DeviceSymbol(name, kind, size or None, location, index, value)


def code_address(elf: ElfFile, function: DeviceSymbol) -> int:
    """Where its instructions start, which in code object v2 is after the symbol's header."""
    if function.location is None:
        return function.value or 0
    section = elf.sections[function.section_index or 0]
    return function.location.offset - elf.region.offset - section.offset + section.address


def _pal_stages(elf: ElfFile, limits: Limits) -> set[str]:
    """PAL code has no descriptors, so only its notes tell an entry point from a function."""
    from gpuobj.formats.amd.pal import read_pipelines

    budget, stages = RecordBudget(limits), set[str]()
    for note in metadata_notes(elf, areas_of_sections(elf), budget):
        if isinstance(note, MalformedError):
            raise note
        stages.update(name for name, _ in read_pipelines(note.data.read_all(), budget).stages)
    return stages


def _is_companion(name: str, suffix: str, names: set[str]) -> bool:
    return name.endswith(suffix) and name.removesuffix(suffix) in names


def _defined(elf: ElfFile) -> Iterator[_Defined]:
    """From the full table, or from the dynamic one if the object was stripped."""
    for table_type in (SHT_SYMTAB, SHT_DYNSYM):
        table_index = elf.index_of_type(table_type)
        if table_index and (names := elf.string_table(elf.sections[table_index].link)):
            break
    else:
        raise UnsupportedError("there is no readable symbol table, so the symbols are unknown")
    for number, symbol in enumerate(elf.symbols(elf.sections[table_index])):
        name_offset, info, _, index, value, size = symbol
        if info & 0xF not in (STT_FUNC, STT_OBJECT, STT_V2_KERNEL):
            continue
        if index >= SHN_LORESERVE:
            index = elf.section_of(number, index)
        if index:
            name = names.name_at(name_offset)
            if name is None or index >= len(elf.sections):
                raise MalformedError(f"symbol {number} points outside its tables")
            yield name, info & 0xF, index, value, size
