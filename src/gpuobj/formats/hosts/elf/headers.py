"""Makes room for one more program header.

The table grows where it is, because GNU strip breaks a file whose table has moved. The sections
that follow it slide up, and one behind them goes to the freed space. So the build id stays in the
first page, which is all that a core dump has. And no gap opens behind the table: with one, two runs
of patchelf leave an empty segment, which strip then misplaces.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.binary.elf import (
    DYNAMIC,
    PF_R,
    PT_LOAD,
    PT_PHDR,
    SECTION,
    SEGMENT,
    SHT_DYNAMIC,
    SHT_DYNSYM,
    SHT_NOTE,
    SHT_SYMTAB,
    SYMBOL,
    TAG_BY_SECTION_TYPE,
    Section,
    Segment,
)
from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import Edit, joined, overwrite, spliced, zeros
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.rewriting import UnknownLayoutError

_MOST_SEGMENTS = 0xFFF0
_NO_ROOM = "its program headers have no room to grow"


class _Block(NamedTuple):
    """Neighbours that move together."""

    offset: int
    end: int
    sections: list[int]
    segments: list[Segment]


def with_room_for_a_header(
    elf: ElfImage, section: Section, load: Segment, contents: Region
) -> tuple[Region, list[Edit]]:
    """Returns the new `contents` of that section with what had to go behind it, and other edits."""
    start = elf.segment_table_end
    if len(elf.segments) > _MOST_SEGMENTS or not load.flags & PF_R:
        raise UnknownLayoutError(_NO_ROOM)
    sliding, step, evicted = _blocks_after(elf, start)
    end = sliding.end + step if sliding else start + SEGMENT.size
    holders = [each for each in elf.loads if each.offset < end and start <= each.end]
    if (
        end > min(elf.region.size, section.offset if section.offset >= start else end)
        or start - SECTION.size * len(elf.names) < elf.header.sections_offset < end
        or any(each.offset > elf.header.segments_offset or each.end < end for each in holders)
    ):
        raise UnknownLayoutError(_NO_ROOM)
    for segment in elf.segments:
        if segment.type == PT_PHDR:
            segment.size = segment.memory_size = segment.size + SEGMENT.size
    if sliding is None:
        return contents, []
    moves = [_Move(sliding, step, step)]
    if evicted:
        moves.append(_behind(elf, evicted, section, contents.size))
    edits = [edit for move in moves for edit in _references(elf, move)]
    patched = spliced(elf.region, edits)
    data = [patched.sub(m.block.offset, m.block.end - m.block.offset, "a section") for m in moves]
    edits = [edit for edit in edits if not sliding.offset <= edit.offset < moves[-1].block.end]
    edits.append(Edit(sliding.offset + step, data[0].size, data[0]))
    if evicted:
        gap = evicted.offset + moves[1].distance - section.offset - contents.size
        contents = joined((contents, zeros(gap), data[1]))
    for move in moves:
        _carry_out(elf, move)
    return contents, edits


class _Move(NamedTuple):
    block: _Block
    distance: int
    """In the file."""
    shift: int
    """In memory."""


def _blocks_after(elf: ElfImage, start: int) -> tuple[_Block | None, int, _Block | None]:
    """What slides, by how much, and what is then in its way."""
    end = start + SEGMENT.size
    sliding = _in_the_way(elf, start, start + SEGMENT.size, only_first=True)
    while sliding:
        step = align_up(end - sliding.offset, _alignment(elf, sliding))
        evicted = _in_the_way(elf, sliding.end, sliding.end + step)
        if evicted is None:
            return sliding, step, None
        notes = [at for at in evicted.sections if _is_note(elf, at)]
        if not notes:
            return sliding, step, evicted
        sliding = _in_the_way(elf, start, max(elf.sections[at].end for at in notes))
    return None, 0, None


def _is_note(elf: ElfImage, index: int) -> bool:
    return elf.sections[index].type == SHT_NOTE


def _alignment(elf: ElfImage, block: _Block) -> int:
    alignments = [elf.sections[at].alignment for at in block.sections]
    return max(1, *alignments, *(segment.alignment for segment in block.segments))


def _behind(elf: ElfImage, block: _Block, section: Section, size: int) -> _Move:
    """To just after the first `size` bytes of `section`."""
    first = elf.sections[block.sections[0]]
    address = block.offset + first.address - first.offset
    gap = (address - section.address - size) % _alignment(elf, block)
    distance, shift = section.offset - block.offset, section.address - address
    if any(elf.sections[at].address + shift + size < 0 for at in block.sections):
        raise UnknownLayoutError("the sections after its program headers are misplaced")
    return _Move(block, distance + size + gap, shift + size + gap)


def _references(elf: ElfImage, move: _Move) -> list[Edit]:
    return [*_moved_tags(elf, move.block, move.shift), *_moved_symbols(elf, move.block, move.shift)]


def _carry_out(elf: ElfImage, move: _Move) -> None:
    parts: list[Section | Segment] = [elf.sections[at] for at in move.block.sections]
    for part in (*parts, *move.block.segments):
        part.offset += move.distance
        part.address += move.shift
    for segment in move.block.segments:
        segment.physical_address = segment.address


def _in_the_way(elf: ElfImage, start: int, end: int, *, only_first: bool = False) -> _Block | None:
    """Sections that share a segment, as notes do, move together."""
    segments = [each for each in elf.segments if each.type not in (PT_LOAD, PT_PHDR) and each.size]
    parts: list[Section | Segment] = [*segments, *(e for e in elf.sections if e.end > e.offset)]
    first = None
    for part in sorted(parts, key=lambda each: each.offset):
        if part.offset < end and part.end > start:
            if first is None:
                first, end = part.offset, part.end if only_first else end
            end = max(end, part.end)
    if first is None:
        return None
    end = max(part.end for part in parts if first <= part.offset < end)
    sections = [
        at for at, each in enumerate(elf.sections) if first <= each.offset < each.end <= end
    ]
    deltas = {elf.sections[at].address - elf.sections[at].offset for at in sections}
    if first < start or len(deltas) != 1:
        raise UnknownLayoutError(_NO_ROOM)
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
