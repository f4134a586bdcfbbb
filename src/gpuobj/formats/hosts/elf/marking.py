"""Puts the record of a cut into a linked ELF file, as a section that is not loaded.

It comes last in the section table and in the file, so no other section's index or address changes.
It is a note, since `eu-strip` keeps those.
"""

from msgspec.structs import astuple

from gpuobj.binary.elf import HEADER, SECTION, SHN_LORESERVE, SHT_NOTE, Section
from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import is_zero, joined, overwrite, spliced, zeros
from gpuobj.formats.cut_record import (
    NOTE_ALIGNMENT,
    SECTION_NAME,
    RecordedCut,
    section_with,
    text_in_section,
)
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits


def marked_elf(file: Region, cut: RecordedCut, limits: Limits) -> Region | None:
    """None if the file takes no record."""
    try:
        elf = ElfImage(file, limits)
    except UnknownLayoutError:
        return None
    header, sections = elf.header, elf.sections
    if elf.is_object or not 0 < header.names_index < header.section_count < SHN_LORESERVE - 1:
        return None
    names = sections[header.names_index]
    name_table, old = elf.contents(names), None
    if SECTION_NAME in elf.names:
        own = sections[elf.names.index(SECTION_NAME)]
        old = text_in_section(elf.contents(own))
    else:
        own = Section(names.size, SHT_NOTE, 0, 0, 0, 0, 0, 0, NOTE_ALIGNMENT, 0)
        name_table = joined((name_table, SECTION_NAME.encode() + b"\0"))
        sections.append(own)
    text = section_with(old, cut)
    if text is None or names.is_loaded or own.is_loaded:
        return None
    start = _start_of_tail(elf, own, names)
    if start == file.size:
        # Appended data is found from the file's end, and so has to stay last.
        return None
    own.offset, own.size = align_up(start, NOTE_ALIGNMENT), len(text)
    names.offset, names.size = own.end, name_table.size
    header.sections_offset, header.section_count = align_up(names.end, 8), len(sections)
    head = spliced(file.sub(0, start, "the file"), [overwrite(0, HEADER.pack(*astuple(header)))])
    table = b"".join(SECTION.pack(*astuple(each)) for each in sections)
    note = joined((zeros(own.offset - start), text))
    return joined((head, note, name_table, zeros(header.sections_offset - names.end), table))


def _start_of_tail(elf: ElfImage, *rewritten: Section) -> int:
    """From where the file holds only the section table, these sections and padding."""
    staying = (each for each in elf.sections if each.has_bytes and each not in rewritten)
    ends = [each.end for each in staying] + [each.end for each in elf.segments]
    floor = max(HEADER.size, elf.segment_table_end, *ends)
    table = elf.header.sections_offset
    pieces = [(table, table + elf.header.section_count * SECTION.size)]
    pieces += ((each.offset, each.end) for each in rewritten)
    start = elf.region.size
    for offset, end in sorted(pieces, reverse=True):
        if (
            offset >= floor
            and end <= start
            and is_zero(elf.region.sub(end, start - end, "padding"))
        ):
            start = offset
    return start
