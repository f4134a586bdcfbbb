"""Makes a section of an ELF file shorter. All that follows it keeps its address.

The segment is split in two around the freed pages, which takes one more program header.
"""

from copy import copy

from msgspec.structs import replace

from gpuobj.binary.elf import EM_AARCH64, HEADER, PT_LOAD, SECTION, Section, Segment
from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, is_zero, padded, spliced
from gpuobj.formats.hosts.elf.headers import with_room_for_a_header
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.rewriting import UnknownLayoutError

PAGE, _AARCH64_PAGE = 1 << 12, 1 << 16


def cut_section(elf: ElfImage, index: int, contents: Region) -> Region:
    """The file with `contents` as that section. `elf` is used up."""
    _require_plain_layout(elf, index)
    section, old_header = elf.sections[index], copy(elf.header)
    edits: list[Edit] = []
    old_end, section.size = section.end, contents.size
    if elf.is_object:
        resume = old_end
        step = max(8, *(min(each.alignment, PAGE) for each in elf.sections if each is not section))
    else:
        step = _page_size(elf)
        resume, contents, edits = _split_segment(elf, section, old_end, contents)
    removed = (resume - section.offset - contents.size) // step * step
    if removed <= 0:
        raise UnknownLayoutError("less than a page is freed")
    _lower_offsets(elf, section.offset + contents.size, resume, removed)
    # Old loaders refuse a segment whose offset and address differ by less than its alignment.
    if any(removed % load.alignment for load in elf.loads if load.alignment):
        for load in elf.loads:
            load.alignment = min(load.alignment, step)
    room = resume - section.offset
    edits.append(Edit(section.offset, room, padded(contents, room - removed)))
    return spliced(elf.region, edits + elf.header_edits(old_header))


def _require_plain_layout(elf: ElfImage, index: int) -> None:
    section, header = elf.sections[index], elf.header
    ranges = [(each.offset, each.end) for each in elf.sections if each is not section]
    ranges += [(each.offset, each.end) for each in elf.segments if each.type != PT_LOAD]
    ranges.append((header.sections_offset, header.sections_offset + len(elf.names) * SECTION.size))
    ranges.append((0, max(HEADER.size, elf.segment_table_end)))
    if any(max(start, section.offset) < min(end, section.end) for start, end in ranges):
        raise UnknownLayoutError("something else covers the same bytes as the section")
    known_end = max(section.end, *(end for _, end in ranges), *(each.end for each in elf.loads))
    # An appended archive or signature may hold offsets from the start of the file.
    if not is_zero(elf.region.rest(min(known_end, elf.region.size))):
        raise UnknownLayoutError("data is appended to it")
    alignments = [each.alignment for each in elf.sections] + [each.alignment for each in elf.loads]
    if any(each & each - 1 for each in alignments):
        raise UnknownLayoutError("an alignment is not a power of two")


def _page_size(elf: ElfImage) -> int:
    """The largest page that the file could be loaded with, unless a section asks for more."""
    page = PAGE
    if elf.machine == EM_AARCH64:
        page = max(page, min([_AARCH64_PAGE, *(load.alignment for load in elf.loads)]))
    return max([page, *(each.alignment for each in elf.sections if each.is_loaded)])


def _split_segment(
    elf: ElfImage, section: Section, old_end: int, contents: Region
) -> tuple[int, Region, list[Edit]]:
    """Returns the offset at which the file goes on, and what replaces the section up to it."""
    covering = [each for each in elf.loads if each.offset < old_end and section.offset < each.end]
    load = elf.load_of(section.address, old_end - section.offset)
    if load is None or covering != [load] or elf.offset_of(section.address, 1) != section.offset:
        raise UnknownLayoutError("the section is not loaded as part of one segment")
    followers = (each for each in elf.sections if each.has_bytes and each.is_loaded)
    resume = min((e.offset for e in followers if old_end <= e.offset < load.end), default=load.end)
    if not is_zero(elf.region.sub(old_end, resume - old_end, "a segment")):
        raise UnknownLayoutError("the segment holds data that no section describes")
    edits: list[Edit] = []
    has_zero_fill = load.memory_size > load.size
    if resume < load.end:
        contents, edits = with_room_for_a_header(elf, section, load, contents)
        skipped = resume - load.offset
        rest = replace(load, offset=resume, size=load.size - skipped)
        rest.address, rest.physical_address = load.address + skipped, load.address + skipped
        rest.memory_size -= skipped
        elf.segments.insert(elf.segments.index(load) + 1, rest)
        elf.header.segment_count += 1
        has_zero_fill = False
    load.size = section.offset + contents.size - load.offset
    if not has_zero_fill:
        load.memory_size = load.size
    return resume, contents, edits


def _lower_offsets(elf: ElfImage, new_end: int, resume: int, removed: int) -> None:
    def lowered(offset: int) -> int:
        return offset - removed if offset >= resume else min(offset, new_end)

    parts: list[Section | Segment] = [*elf.sections, *elf.segments]
    for part in parts:
        part.offset = lowered(part.offset)
    elf.header.sections_offset = lowered(elf.header.sections_offset)
    elf.header.segments_offset = lowered(elf.header.segments_offset)
