"""Which bytes of a host are in which of its sections."""

from typing import NamedTuple

from gpuobj.binary.coff import coff_sections
from gpuobj.binary.elf import ElfFile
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
            held = (each for each in elf.sections if each.has_bytes)
            return [SectionRange(elf.name_of(s), s.offset, s.end) for s in held]
        if format_name in ("pe", "coff"):
            listed = coff_sections(region, limits)
            return [SectionRange(s.name, s.offset, s.offset + s.size) for s in listed]
    except CONTENT_ERRORS:
        pass
    return []
