"""Checks a shrunk ELF file against its original, as a loader would see the two."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from msgspec.structs import replace

from gpuobj.binary.elf import (
    DYNAMIC,
    HEADER,
    PT_LOAD,
    PT_PHDR,
    SEGMENT,
    SHT_DYNAMIC,
    SHT_DYNSYM,
    SHT_SYMTAB,
    SYMBOL,
    TAG_BY_SECTION_TYPE,
    Section,
)
from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK, Edit, same_bytes, spliced
from gpuobj.formats.cut_record import SECTION_NAME
from gpuobj.formats.hosts.elf.cut import PAGE
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.hosts.elf.references import references
from gpuobj.formats.hosts.packing import Moves, moved_pointers
from gpuobj.model.limits import Limits


def elf_differences(
    old_file: Region, new_file: Region, moves: Mapping[int, Moves], limits: Limits
) -> Iterator[str]:
    """What differs that should not. `moves` says where the containers are found in the new file."""
    old, new = ElfImage(old_file, limits), ElfImage(new_file, limits)
    if old.names != new.names or old.header.entry != new.header.entry:
        yield "the section table or the entry point changed"
        return
    edits: list[Edit] = []
    for index, section_moves in moves.items():
        if all(start == moved for start, moved in section_moves.items()):
            continue
        before, after = references(old, index)[0], references(new, index)[0]
        if [section_moves.get(each.target) for each in before] != [each.target for each in after]:
            yield "a wrapper names another container"
            return
        edits += moved_pointers(old_file, before, section_moves)
    expected = ElfImage(spliced(old_file, edits), limits)
    moved = {at for at, each in enumerate(old.sections) if each.address != new.sections[at].address}
    for index, name in enumerate(old.names):
        if not _is_same_section(expected, new, index, set(moves), moved):
            yield f"the section {name} changed"
    if not old.is_object:
        yield from _segment_differences(old, new)


def marking_differences(old_file: Region, new_file: Region, limits: Limits) -> Iterator[str]:
    """What differs besides the record of the cut, its name and the place of the section table."""
    old, new = ElfImage(old_file, limits), ElfImage(new_file, limits)
    table = {"sections_offset": old.header.sections_offset, "section_count": len(old.sections)}
    names = old.names if SECTION_NAME in old.names else [*old.names, SECTION_NAME]
    if replace(new.header, **table) != old.header or new.names != names:
        yield "the header or the section table changed"
    rewritten = (old.header.names_index, names.index(SECTION_NAME))
    staying = [at for at in range(len(old.sections)) if at not in rewritten]
    if any(old.sections[at] != new.sections[at] for at in staying):
        yield "a section moved"
    ends = [old.sections[at].end for at in staying if old.sections[at].has_bytes]
    size = max(old.segment_table_end, *ends, *(each.end for each in old.segments)) - HEADER.size
    if not same_bytes(*(file.sub(HEADER.size, size, "the file") for file in (old_file, new_file))):
        yield "the record of the cut covers other bytes"


def _is_same_section(
    old: ElfImage, new: ElfImage, index: int, rewritten: set[int], moved: set[int]
) -> bool:
    was, now = old.sections[index], new.sections[index]
    size = was.size if index in rewritten else now.size
    if replace(now, offset=was.offset, address=was.address, size=size) != was:
        return False
    if _mapping(old, was) not in (None, _mapping(new, now)) and not (
        index in moved and _mapping(new, now)
    ):
        return False
    if index in rewritten:
        return index not in moved
    if was.type == SHT_DYNAMIC:
        return _tags(old) == _tags(new)
    if was.type in (SHT_SYMTAB, SHT_DYNSYM):
        free = moved | rewritten if was.type == SHT_SYMTAB else moved
        return _same_symbols(old.contents(was), new.contents(now), free)
    return same_bytes(old.contents(was), new.contents(now))


def _mapping(elf: ElfImage, section: Section) -> int | None:
    """The permissions with which the section's bytes appear at its address, if they do."""
    if not (section.is_loaded and section.has_bytes and section.size):
        return None
    load = elf.load_of(section.address, section.size)
    is_there = load and load.offset + section.address - load.address == section.offset
    return load.flags if load and is_there else None


def _tags(elf: ElfImage) -> list[tuple[int, int | str]]:
    """A tag that holds a table's address stands for that table, wherever it is."""
    tables: dict[tuple[int | None, int], str] = {
        (TAG_BY_SECTION_TYPE.get(each.type), each.address): f"section {at}"
        for at, each in enumerate(elf.sections)
        if each.is_loaded
    }
    rows = (row for table in elf.of_type(SHT_DYNAMIC) for _, row in elf.rows(table, DYNAMIC))
    return [(tag, tables.get((tag, value), value)) for tag, value in rows]


def _same_symbols(old: Region, new: Region, free: set[int]) -> bool:
    """Only the value and size of a symbol in one of the `free` sections may differ."""
    step = CHUNK // SYMBOL.size * SYMBOL.size
    for before, after in zip(old.chunks(step), new.chunks(step), strict=True):
        whole = len(before) - len(before) % SYMBOL.size
        if before == after:
            continue
        rows = zip(
            SYMBOL.iter_unpack(before[:whole]), SYMBOL.iter_unpack(after[:whole]), strict=True
        )
        if any(a != b and (a[:4] != b[:4] or a[3] not in free) for a, b in rows):
            return False
    return True


def _segment_differences(old: ElfImage, new: ElfImage) -> Iterator[str]:
    if _load_faults(new) - _load_faults(old):
        yield min(_load_faults(new) - _load_faults(old))
    if max(_memory_ends(old, zero_filled=True), default=0) not in (0, *_memory_ends(new)):
        yield "the zero-filled memory changed"
    others = [[each for each in elf.segments if each.type != PT_LOAD] for elf in (old, new)]
    if [_described(old, each) for each in range(len(others[0]))] != [
        _described(new, each) for each in range(len(others[1]))
    ]:
        yield "a program header no longer describes the same sections"


def _memory_ends(elf: ElfImage, *, zero_filled: bool = False) -> list[int]:
    loads = (each for each in elf.loads if each.memory_size > each.size or not zero_filled)
    return [load.address + load.memory_size for load in loads]


def _load_faults(elf: ElfImage) -> set[str]:
    faults = set()
    for load in elf.loads:
        if (load.address - load.offset) % max(load.alignment, PAGE):
            faults.add("a segment is misaligned")
        if load.end > elf.region.size or load.size > load.memory_size:
            faults.add("a segment reaches past the end of the file")
    if any(a.address + a.memory_size > b.address for a, b in pairwise(elf.loads)):
        faults.add("two segments overlap")
    return faults


def _described(elf: ElfImage, number: int) -> tuple[object, ...]:
    """What a segment other than a load covers, in terms that do not depend on where it is."""
    segment = [each for each in elf.segments if each.type != PT_LOAD][number]
    is_mapped = not segment.size or elf.offset_of(segment.address, 1) == segment.offset
    if segment.type == PT_PHDR:
        table = elf.header.segments_offset, len(elf.segments) * SEGMENT.size
        return PT_PHDR, is_mapped, (segment.offset, segment.size) == table
    covered = [
        (at, each.offset - segment.offset)
        for at, each in enumerate(elf.sections)
        if segment.offset <= each.offset < each.end <= segment.end
    ]
    return segment.type, segment.flags, segment.size, segment.memory_size, is_mapped, covered
