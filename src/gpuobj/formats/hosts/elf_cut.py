"""Makes a section of an ELF file shorter. All that follows it keeps its address.

The segment is split in two around the freed pages, which takes one more program header. That table
grows where it is, because GNU strip breaks a file whose table has moved.
"""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.binary.elf import SHT_DYNSYM, SHT_NOTE, SHT_SYMTAB
from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, is_zero, joined, overwrite, padded, spliced, zeros
from gpuobj.formats.hosts.elf_image import (
    DYNAMIC,
    EM_AARCH64,
    HEADER,
    PT_LOAD,
    PT_PHDR,
    SECTION,
    SEGMENT,
    SHT_DYNAMIC,
    SYMBOL,
    ElfImage,
    Section,
    Segment,
)
from gpuobj.formats.rewriting import UnknownLayoutError

TAG_BY_SECTION_TYPE = {
    3: 5,  # .dynstr
    5: 4,  # .hash
    SHT_DYNSYM: 6,
    0x6FFFFFF6: 0x6FFFFEF5,  # .gnu.hash
    0x6FFFFFFD: 0x6FFFFFFC,  # .gnu.version_d
    0x6FFFFFFE: 0x6FFFFFFE,  # .gnu.version_r
    0x6FFFFFFF: 0x6FFFFFF0,  # .gnu.version
}
"""The tables that the loader finds only through one dynamic tag, and so may move."""
PAGE, _AARCH64_PAGE = 1 << 12, 1 << 16
_MOST_SEGMENTS = 0xFFF0
_PF_R = 4


class _Block(NamedTuple):
    """What stands where the program headers have to grow."""

    offset: int
    end: int
    sections: list[int]
    segments: list[Segment]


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
    return spliced(elf.file, edits + elf.header_edits(old_header))


def _require_plain_layout(elf: ElfImage, index: int) -> None:
    section, header = elf.sections[index], elf.header
    ranges = [(each.offset, each.end) for each in elf.sections if each is not section]
    ranges += [(each.offset, each.end) for each in elf.segments if each.type != PT_LOAD]
    ranges.append((header.sections_offset, header.sections_offset + len(elf.names) * SECTION.size))
    ranges.append((0, max(HEADER.size, _table_end(elf))))
    if any(max(start, section.offset) < min(end, section.end) for start, end in ranges):
        raise UnknownLayoutError("something else covers the same bytes as the section")
    known_end = max(section.end, *(end for _, end in ranges), *(each.end for each in elf.loads))
    # An appended archive or signature may hold offsets from the start of the file.
    if not is_zero(elf.file.rest(min(known_end, elf.file.size))):
        raise UnknownLayoutError("data is appended to it")
    alignments = [each.alignment for each in elf.sections] + [each.alignment for each in elf.loads]
    if any(each & each - 1 for each in alignments):
        raise UnknownLayoutError("an alignment is not a power of two")


def _table_end(elf: ElfImage) -> int:
    return elf.header.segments_offset + len(elf.segments) * SEGMENT.size


def _page_size(elf: ElfImage) -> int:
    """The largest page that the file could be loaded with, unless a section asks for more."""
    page = PAGE
    if elf.header.machine == EM_AARCH64:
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
    if not is_zero(elf.file.sub(old_end, resume - old_end, "a segment")):
        raise UnknownLayoutError("the segment holds data that no section describes")
    edits: list[Edit] = []
    has_zero_fill = load.memory_size > load.size
    if resume < load.end:
        contents, edits = _with_room_for_a_header(elf, section, load, contents)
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


def _with_room_for_a_header(
    elf: ElfImage, section: Section, load: Segment, contents: Region
) -> tuple[Region, list[Edit]]:
    """Moves what follows the program headers to the end of `contents`."""
    start = _table_end(elf)
    end = start + SEGMENT.size
    holders = [each for each in elf.loads if each.offset < end and start <= each.end]
    if (
        len(elf.segments) > _MOST_SEGMENTS
        or not load.flags & _PF_R
        or end > min(elf.file.size, section.offset if section.offset >= start else end)
        or start - SECTION.size * len(elf.names) < elf.header.sections_offset < end
        or any(each.offset > elf.header.segments_offset or each.end < end for each in holders)
    ):
        raise UnknownLayoutError("its program headers have no room to grow")
    for segment in elf.segments:
        if segment.type == PT_PHDR:
            segment.size = segment.memory_size = segment.size + SEGMENT.size
    block = _in_the_way(elf, start, end)
    if block is None:
        return contents, []
    old_address = elf.sections[block.sections[0]].address - elf.sections[block.sections[0]].offset
    alignment = max(elf.sections[at].alignment or 1 for at in block.sections)
    gap = (block.offset + old_address - section.address - contents.size) % alignment
    distance = section.offset + contents.size + gap - block.offset
    shift = distance + section.address - section.offset - old_address
    if any(elf.sections[at].address + shift < 0 for at in block.sections):
        raise UnknownLayoutError("the sections after its program headers are misplaced")
    edits = [*_moved_tags(elf, block, shift), *_moved_symbols(elf, block, shift)]
    inside = [edit for edit in edits if block.offset <= edit.offset < block.end]
    moved = spliced(elf.file, inside).sub(block.offset, block.end - block.offset, "a section")
    parts: list[Section | Segment] = [*(elf.sections[at] for at in block.sections), *block.segments]
    for part in parts:
        part.offset += distance
        part.address += shift
    for segment in block.segments:
        segment.physical_address = segment.address
    return joined((contents, zeros(gap), moved)), [edit for edit in edits if edit not in inside]


def _in_the_way(elf: ElfImage, start: int, end: int) -> _Block | None:
    """Sections that share a segment, as notes do, move together."""
    segments = [each for each in elf.segments if each.type not in (PT_LOAD, PT_PHDR) and each.size]
    parts: list[Section | Segment] = [*segments, *(e for e in elf.sections if e.end > e.offset)]
    first = None
    for part in sorted(parts, key=lambda each: each.offset):
        if part.offset < end and part.end > start:
            first = part.offset if first is None else first
            end = max(end, part.end)
    if first is None:
        return None
    sections = [
        at for at, each in enumerate(elf.sections) if first <= each.offset < each.end <= end
    ]
    deltas = {elf.sections[at].address - elf.sections[at].offset for at in sections}
    if first < start or len(deltas) != 1:
        raise UnknownLayoutError("its program headers have no room to grow")
    return _Block(first, end, sections, [each for each in segments if first <= each.offset < end])


def _moved_tags(elf: ElfImage, block: _Block, shift: int) -> Iterator[Edit]:
    tags = [row for table in elf.of_type(SHT_DYNAMIC) for row in elf.rows(table, DYNAMIC)]
    for index in block.sections:
        section, name = elf.sections[index], elf.names[index]
        wanted = TAG_BY_SECTION_TYPE.get(section.type), section.address
        found = [at for at, row in tags if row == wanted]
        if not section.is_loaded or not (found or section.type == SHT_NOTE or name == ".interp"):
            raise UnknownLayoutError(f"its program headers cannot grow into {name}")
        yield from (overwrite(at, DYNAMIC.pack(wanted[0], wanted[1] + shift)) for at in found)


def _moved_symbols(elf: ElfImage, block: _Block, shift: int) -> Iterator[Edit]:
    """Symbols such as `__ehdr_start` name a section and lie outside it. Those stay."""
    for table in elf.of_type(SHT_SYMTAB, SHT_DYNSYM):
        for at, row in elf.rows(table, SYMBOL):
            if row[3] in block.sections:
                section = elf.sections[row[3]]
                if 0 <= row[4] - section.address < section.size:
                    yield overwrite(at, SYMBOL.pack(*row[:4], row[4] + shift, row[5]))


def _lower_offsets(elf: ElfImage, new_end: int, resume: int, removed: int) -> None:
    def lowered(offset: int) -> int:
        return offset - removed if offset >= resume else min(offset, new_end)

    parts: list[Section | Segment] = [*elf.sections, *elf.segments]
    for part in parts:
        part.offset = lowered(part.offset)
    elf.header.sections_offset = lowered(elf.header.sections_offset)
    elf.header.segments_offset = lowered(elf.header.segments_offset)
