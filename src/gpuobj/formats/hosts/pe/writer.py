"""Puts rewritten containers back into a PE image.

A section may be shorter in the file than in memory, so no address changes but the containers'.
"""

from collections.abc import Iterator, Mapping, Sequence

from gpuobj.binary.coff import (
    CERTIFICATES,
    PAIR,
    RAW_OFFSET_FIELD,
    RAW_SIZE_FIELD,
    SYMBOL_SIZE,
    U32,
    CoffSection,
    PeImage,
)
from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import CHUNK, Edit, is_zero, overwrite, padded, same_bytes, spliced
from gpuobj.formats.hosts.packing import (
    Moves,
    Rebuilt,
    Slot,
    in_place,
    moved_pointers,
    pack,
    why_pinned,
)
from gpuobj.formats.hosts.pe.references import pointers_into, require_known_cpu
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits

_PAGE = 4096


def write_pe(file: Region, sections: Mapping[int, Sequence[Slot]], limits: Limits) -> Rebuilt:
    """`sections` has every container of each section that changes, by the section's index."""
    file, unshrunk = _unsigned(PeImage(file, limits)), None
    for index, slots in sections.items():
        image = PeImage(file, limits)
        section = image.sections[index]
        try:
            file, why = _shrunk(image, section, slots)
        except UnknownLayoutError as error:
            file, why = spliced(file, in_place(section.offset, slots)), str(error)
        unshrunk = unshrunk or why
    return Rebuilt(_with_checksum(PeImage(file, limits)), unshrunk)


def _unsigned(image: PeImage) -> Region:
    """Any edit voids a signature, and a void one is worse than none."""
    offset, size = image.directory(CERTIFICATES)
    if not size:
        return image.file
    edits = [overwrite(image.directory_field(CERTIFICATES), bytes(PAIR.size))]
    if offset >= _end_of_sections(image) and offset + size == image.file.size:
        edits.append(Edit(offset, size, b""))
    return spliced(image.file, edits)


def _end_of_sections(image: PeImage) -> int:
    return max(each.offset + each.raw_size for each in image.sections)


def _shrunk(image: PeImage, section: CoffSection, slots: Sequence[Slot]) -> Rebuilt:
    _require_plain_layout(image, section)
    pointers = pointers_into(image, section)
    packed = pack(slots, min(section.virtual_size, section.raw_size), pointers)
    raw_size = align_up(packed.contents.size, image.file_alignment)
    removed = section.raw_size - raw_size
    if removed <= 0:
        raise UnknownLayoutError(why_pinned(slots) or "less than a block of the file is freed")
    edits = [*moved_pointers(image.file, pointers, packed.moves)]
    edits.append(Edit(section.offset, section.raw_size, padded(packed.contents, raw_size)))
    edits.append(overwrite(section.header_offset + RAW_SIZE_FIELD, U32.pack(raw_size)))
    data_size = max(0, image.u32(image.data_size_field) - removed)
    edits.append(overwrite(image.data_size_field, U32.pack(data_size)))
    fields = [each.header_offset + RAW_OFFSET_FIELD for each in image.sections]
    for field in (*fields, image.symbols_field, *image.debug_fields()):
        if (offset := image.u32(field)) >= section.offset + section.raw_size:
            edits.append(overwrite(field, U32.pack(offset - removed)))
    return Rebuilt(spliced(image.file, edits), why_pinned(slots))


def _require_plain_layout(image: PeImage, section: CoffSection) -> None:
    require_known_cpu(image)
    alignment = image.file_alignment
    if image.section_alignment < _PAGE or not alignment or section.raw_size % alignment:
        raise UnknownLayoutError("its sections are aligned in an unusual way")
    start, end = section.offset, section.offset + section.raw_size
    others = (each for each in image.sections if each is not section)
    if any(max(start, each.offset) < min(end, each.offset + each.raw_size) for each in others):
        raise UnknownLayoutError("another section covers the same bytes")
    if not is_zero(image.contents(section).rest(min(section.virtual_size, section.raw_size))):
        raise UnknownLayoutError("the section's padding holds data")
    known_end = _end_of_sections(image)
    if symbols := image.u32(image.symbols_field):
        strings = symbols + image.u32(image.symbols_field + U32.size) * SYMBOL_SIZE
        known_end = max(known_end, strings + image.u32(strings))
    # An installer's payload may hold offsets from the start of the file.
    if not is_zero(image.file.rest(min(known_end, image.file.size))):
        raise UnknownLayoutError("data is appended to it")


def _with_checksum(image: PeImage) -> Region:
    """The sum of all 16-bit words with the carries added in, which is a remainder."""
    field = image.checksum_field
    if not image.u32(field):
        return image.file
    blank = spliced(image.file, [overwrite(field, bytes(U32.size))])
    total = sum(int.from_bytes(chunk, "little") % 0xFFFF for chunk in blank.chunks(CHUNK))
    checksum = (total % 0xFFFF or 0xFFFF) + image.file.size
    return spliced(image.file, [overwrite(field, U32.pack(checksum & 0xFFFFFFFF))])


def pe_differences(
    old_file: Region, new_file: Region, moves: Mapping[int, Moves], limits: Limits
) -> Iterator[str]:
    """What differs that should not. `moves` says where the containers are found in the new file."""
    old, new = PeImage(old_file, limits), PeImage(new_file, limits)
    if _fixed_fields(old) != _fixed_fields(new):
        yield "the section table changed"
        return
    edits: list[Edit] = []
    for index, section_moves in moves.items():
        if any(start != moved for start, moved in section_moves.items()):
            pointers = pointers_into(old, old.sections[index])
            edits += moved_pointers(old_file, pointers, section_moves)
    for before, after in zip(old.debug_fields(), new.debug_fields(), strict=True):
        size = old.u32(before - 8)
        if old_file.peek(old.u32(before), size) != new_file.peek(new.u32(after), size):
            yield "the debug directory names other bytes"
        edits.append(overwrite(before, U32.pack(new.u32(after))))
    expected = PeImage(spliced(old_file, edits), limits)
    for index, (was, now) in enumerate(zip(old.sections, new.sections, strict=True)):
        if index not in moves and not same_bytes(expected.contents(was), new.contents(now)):
            yield f"the section {was.name} changed"


def _fixed_fields(image: PeImage) -> list[tuple[str | None, int, int, int]]:
    return [(s.name, s.header_offset, s.virtual_size, s.address) for s in image.sections]
