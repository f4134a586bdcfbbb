"""A cubin's bytes by category and kernel."""

from functools import lru_cache

from gpuobj.binary.elf import (
    SHF_EXECINSTR,
    SHT_NOTE,
    SHT_PROGBITS,
    SHT_STRTAB,
    SHT_SYMTAB,
    SHT_SYMTAB_SHNDX,
    ElfFile,
)
from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin.tables import TYPES_WITHOUT_BYTES, CubinTables
from gpuobj.formats.usage import (
    CODE,
    CONSTANTS,
    DEBUG,
    MERCURY,
    METADATA,
    NAMES,
    OVERHEAD,
    Amounts,
    Usage,
    strings_of,
)
from gpuobj.model.limits import Limits

_SHT_MERCURY_TEXT, _SHT_MERCURY_SYMTAB = 0x70000016, 0x70000085
_MERCURY_TEXT_PREFIX = ".nv.capmerc.text."
_NAME_TYPES = (SHT_SYMTAB, SHT_STRTAB, SHT_SYMTAB_SHNDX)
# In these, as in code, sh_info is not the index of a function's code.
_UNLINKED_TYPES = frozenset({SHT_SYMTAB, SHT_NOTE, _SHT_MERCURY_TEXT, _SHT_MERCURY_SYMTAB})
_CATEGORY_BY_PREFIX = {
    (b".nv.merc", b".nv.capmerc"): MERCURY,
    (b".debug", b".nv_debug", b".rel.debug", b".rela.debug"): DEBUG,
    (b".rel.nv_debug", b".rela.nv_debug"): DEBUG,
    (b".nv.constant", b".nv.global"): CONSTANTS,
}
_LONGEST_PREFIX = 14


def cubin_usage(region: Region, limits: Limits) -> Usage:
    """A kernel has its sections, their headers and names, and the symbols defined in them."""
    elf, usage = ElfFile(region, limits), Usage(region.size)
    tables = CubinTables(elf)
    names = elf.section_names.data if elf.section_names else b""
    owners = _owners(elf, tables, usage)
    usage.move_sections(elf, _categories(elf, names), owners, TYPES_WITHOUT_BYTES)
    if not usage.kernels:
        return usage
    _move_headers(usage, owners, elf.locate_header(0).size)
    usage.move_names(names, zip(owners, elf.columns.name_offset, strict=True), 0)
    if tables.symbol_table is not None:
        table, count = elf.section(tables.symbol_table), len(owners)
        symbols = ((owners[each[3]], each[0]) for each in elf.symbols(table) if each[3] < count)
        usage.move_names(strings_of(elf, table), symbols, elf.symbol_size)
    return usage


def _move_headers(usage: Usage, owners: list[Amounts], header_size: int) -> None:
    if header_size * len(owners) <= usage.shared[OVERHEAD]:
        usage.shared[OVERHEAD] -= header_size * len(owners)
        for owner in owners:
            owner[OVERHEAD] += header_size


def _owners(elf: ElfFile, tables: CubinTables, usage: Usage) -> list[Amounts]:
    by_code = {symbol.text_index: usage.of(symbol.name) for symbol in tables.kernel_symbols()}
    for index in elf.indices_of_type(_SHT_MERCURY_TEXT):
        name = (elf.name_of_index(index) or "").removeprefix(_MERCURY_TEXT_PREFIX)
        if name in usage.kernels:
            by_code[index] = usage.kernels[name]
    shared, owner_of, columns = usage.shared, by_code.get, elf.columns
    owners = [
        shared if flags & SHF_EXECINSTR or kind in _UNLINKED_TYPES else owner_of(info, shared)
        for kind, flags, info in zip(columns.type, columns.flags, columns.info, strict=True)
    ]
    for index, owner in by_code.items():
        owners[index] = owner
    return owners


def _categories(elf: ElfFile, names: bytes) -> list[int]:
    columns = elf.columns
    categories = [
        CODE
        if flags & SHF_EXECINSTR and kind == SHT_PROGBITS
        else _category(names[name : name + _LONGEST_PREFIX])
        for name, kind, flags in zip(columns.name_offset, columns.type, columns.flags, strict=True)
    ]
    for section_type in _NAME_TYPES:
        for index in elf.indices_of_type(section_type):
            if categories[index] == METADATA:
                categories[index] = NAMES
    return categories


@lru_cache(maxsize=1024)
def _category(name: bytes) -> int:
    found = (each for prefixes, each in _CATEGORY_BY_PREFIX.items() if name.startswith(prefixes))
    return next(found, METADATA)
