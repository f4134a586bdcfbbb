"""ELF libraries, executables and objects for any CPU."""

from collections.abc import Iterator

from gpuobj.binary.elf import (
    ELF_MAGIC,
    ET_REL,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_NULL,
    SHT_REL,
    SHT_RELA,
    SHT_STRTAB,
    SHT_SYMTAB,
    ElfFile,
)
from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, FileFormat, Observation
from gpuobj.formats.hosts.sections import Host, HostSection, read_host, truncation
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits

_TABLE_TYPES = frozenset({SHT_SYMTAB, SHT_STRTAB, SHT_DYNSYM, SHT_RELA, SHT_REL})
_TABLE_NAMES = (".eh_frame", ".gcc_except_table", ".debug_", ".zdebug_")


def _read(region: Region, context: Context) -> Iterator[Observation]:
    elf = ElfFile(region, context.limits)
    try:
        sections = _sections(elf)
        damage = _cut_short(elf, sections)
    except MalformedError as error:
        sections, damage = [], f"{error.message}; the file may be an incomplete download"
    is_debug_file = bool(sections) and _is_debug_file(elf)
    host = Host(sections, elf.locate_header, elf.type == ET_REL, damage, is_debug_file)
    return read_host(region, context, host)


def _is_debug_file(elf: ElfFile) -> bool:
    """Of all that would be loaded, only the notes are left, and the code is among what went."""
    had_code = False
    for kind, flags in zip(elf.columns.type, elf.columns.flags, strict=True):
        if flags & SHF_ALLOC and kind != SHT_NOTE:
            if kind != SHT_NOBITS:
                return False
            had_code |= bool(flags & SHF_EXECINSTR)
    return had_code


def _sections(elf: ElfFile) -> list[HostSection]:
    listed, columns, names = [], elf.columns, elf.section_names
    rows = zip(columns.name_offset, columns.type, columns.offset, columns.size, strict=True)
    for index, (name_offset, kind, offset, size) in enumerate(rows):
        name = "" if kind == SHT_NULL else names.name_at(name_offset) if names else None
        has_bytes = kind != SHT_NULL and kind != SHT_NOBITS
        is_table = has_bytes and (kind in _TABLE_TYPES or (name or "").startswith(_TABLE_NAMES))
        listed.append(HostSection(index, name, offset, size, has_bytes, is_table))
    return listed


def _cut_short(elf: ElfFile, sections: list[HostSection]) -> str | None:
    ends = [s.offset + s.size for s in sections if s.has_bytes and s.size]
    end = max(ends or (s.end for s in elf.segments if s.size), default=0)
    return truncation(elf.region, end)


def _extent(region: Region, limits: Limits) -> int:
    elf = ElfFile(region, limits)
    if elf.ends_with_section_table:
        return region.size
    return max([elf.extent(), *(each.end for each in elf.segments)])


ELF = FileFormat("elf", lambda region: region.head.startswith(ELF_MAGIC), _read, extent=_extent)
