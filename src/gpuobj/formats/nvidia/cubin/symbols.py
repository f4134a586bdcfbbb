"""A cubin's functions and variables."""

from collections.abc import Iterator
from functools import cache

from gpuobj.binary.elf import SHN_LORESERVE, SHT_SYMTAB, STT_FUNC, STT_OBJECT, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin.tables import TYPES_WITHOUT_BYTES
from gpuobj.formats.symbols import DeviceSymbol, SymbolKind
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limits import Limits

_STT_RELOCATABLE_OBJECT = 13
_SYMBOL_TYPES = (STT_FUNC, STT_OBJECT, _STT_RELOCATABLE_OBJECT)
_MANAGED, _ENTRY_POINT = 0x04, 0x10


def read(region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    return cubin_symbols(ElfFile(region, limits))


def cubin_symbols(elf: ElfFile) -> Iterator[DeviceSymbol]:
    """Shared and local variables and a kernel's parameters belong to a launch, and are left out."""
    table_index = elf.index_of_type(SHT_SYMTAB)
    if table_index is None:
        raise UnsupportedError("the cubin has no symbol table, so its symbols are unknown")
    table = elf.sections[table_index]
    names = elf.string_table(table.link)
    if names is None or elf.section_names is None:
        raise MalformedError("the names of the cubin's symbols or sections cannot be read")
    memory_of = cache(lambda index: _memory_kind(elf.name_of(elf.sections[index]) or ""))
    for number, (name_offset, info, other, index, value, size) in enumerate(elf.symbols(table)):
        if info & 0xF not in _SYMBOL_TYPES:
            continue
        if index >= SHN_LORESERVE:
            index = elf.section_of(number, index)
        if not index:
            continue
        name = names.name_at(name_offset)
        if name is None or index >= len(elf.sections):
            raise MalformedError(f"symbol {number} points outside its tables")
        section = elf.sections[index]
        kind: SymbolKind | None
        if info & 0xF == STT_FUNC:
            kind = "kernel" if other & _ENTRY_POINT else "function"
            size = size or (section.size if kind == "kernel" else 0)
        else:
            kind = "managed" if other & _MANAGED else memory_of(index)
        if kind is None:
            continue
        if value + size > section.size:
            raise MalformedError(f"the symbol {name:.80} lies outside its section")
        location = None if section.type in TYPES_WITHOUT_BYTES else elf.locate(index, value, size)
        yield DeviceSymbol(name, kind, size or None, location, index, value, number)


def _memory_kind(section_name: str) -> SymbolKind | None:
    if section_name.startswith(".nv.global"):
        return "global"
    is_parameter_bank = section_name.startswith(".nv.constant0")
    return "constant" if section_name.startswith(".nv.constant") and not is_parameter_bank else None
