"""Which bytes of a host are in which of its sections."""

from typing import NamedTuple

from gpuobj.binary.coff import coff_sections
from gpuobj.binary.elf import SHT_NOBITS, SHT_NULL, ElfFile
from gpuobj.binary.region import Region
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits


class SectionRange(NamedTuple):
    name: str | None
    start: int
    end: int


def section_ranges(format_name: str, region: Region, limits: Limits) -> list[SectionRange]:
    """None for other formats, nor for a broken table, which the host's reader has reported."""
    try:
        if format_name == "elf":
            elf = ElfFile(region, limits)
            held = (each for each in elf.sections if each.type not in (SHT_NULL, SHT_NOBITS))
            return [SectionRange(elf.name_of(s), s.offset, s.offset + s.size) for s in held]
        if format_name in ("pe", "coff"):
            listed = coff_sections(region, limits)
            return [SectionRange(s.name, s.offset, s.offset + s.size) for s in listed]
    except CONTENT_ERRORS:
        pass
    return []
