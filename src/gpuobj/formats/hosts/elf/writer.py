"""Puts rewritten containers back into an ELF file, and cuts out the room that they free."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from gpuobj.binary.elf import SHT_SYMTAB, STT_SECTION, SYMBOL, ElfFile
from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, overwrite, spliced
from gpuobj.formats.hosts.elf.cut import cut_section
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.hosts.elf.references import references
from gpuobj.formats.hosts.packing import (
    Moves,
    Rebuilt,
    Slot,
    in_place,
    moved_pointers,
    pack,
    why_pinned,
)
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits


def write_elf(file: Region, sections: Mapping[int, Sequence[Slot]], limits: Limits) -> Rebuilt:
    """`sections` has every container of each section that changes, by the section's index."""
    unshrunk = None
    for index, slots in sections.items():
        try:
            file, why = _shrunk(ElfImage(file, limits), index, slots, limits)
        except UnknownLayoutError as error:
            offset = ElfFile(file, limits).sections[index].offset
            file, why = spliced(file, in_place(offset, slots)), str(error)
        unshrunk = unshrunk or why
    return Rebuilt(file, unshrunk)


def _shrunk(elf: ElfImage, index: int, slots: Sequence[Slot], limits: Limits) -> Rebuilt:
    pointers, _ = references(elf, index)
    packed = pack(slots, elf.sections[index].size, pointers)
    edits = [*moved_pointers(elf.region, pointers, packed.moves)]
    edits += _moved_symbols(elf, index, slots, packed.moves)
    try:
        file = cut_section(ElfImage(spliced(elf.region, edits), limits), index, packed.contents)
    except UnknownLayoutError as error:
        raise UnknownLayoutError(why_pinned(slots) or str(error)) from None
    return Rebuilt(file, why_pinned(slots))


def _moved_symbols(
    elf: ElfImage, index: int, slots: Sequence[Slot], moves: Moves
) -> Iterator[Edit]:
    base = 0 if elf.is_object else elf.sections[index].address
    starts = [slot.offset for slot in slots]
    for table in elf.of_type(SHT_SYMTAB):
        for at, row in elf.rows(table, SYMBOL):
            if row[3] != index or row[1] & 0xF == STT_SECTION:
                continue
            offset, size = row[4] - base, row[5]
            slot = slots[bisect_right(starts, offset) - 1]
            if 0 <= offset - slot.offset < slot.size:
                inside = min(offset - slot.offset, slot.new.size)
                value = base + moves[slot.offset] + inside
                yield overwrite(at, SYMBOL.pack(*row[:4], value, min(size, slot.new.size - inside)))
