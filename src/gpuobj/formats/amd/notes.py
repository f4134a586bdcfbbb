"""Observation the metadata notes of a code object, by its sections or else by its segments."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.elf import PT_NOTE, SHT_NOTE, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.amd.processors import target_of_isa
from gpuobj.gpus.targets import AmdTarget
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Location
from gpuobj.model.limits import RecordBudget

_MSGPACK, _YAML = (b"AMDGPU", 32), (b"AMD", 10)
_VERSION, _ISA = (b"AMD", 1), (b"AMD", 3)
_MAJOR_VERSION, _ISA_VERSION = Layout("<I"), Layout("<4xIII")
_OPENING_NOTES = 16


class NoteArea(NamedTuple):
    offset: int
    size: int
    section_index: int | None = None
    section_name: str | None = None


class MetadataNote(NamedTuple):
    is_yaml: bool
    data: Region
    area: NoteArea

    def locate(self, offset: int, size: int) -> Location:
        data, area = self.data, self.area
        return Location(
            data.space, data.offset + offset, size, area.section_index, area.section_name
        )


def areas_of_sections(elf: ElfFile) -> list[NoteArea]:
    return [
        NoteArea(section.offset, section.size, index, elf.name_of(section))
        for index, section in enumerate(elf.sections)
        if section.type == SHT_NOTE
    ]


def areas_of_segments(elf: ElfFile) -> list[NoteArea]:
    return [NoteArea(each.offset, each.size) for each in elf.segments if each.type == PT_NOTE]


def early_identity(elf: ElfFile) -> tuple[int | None, AmdTarget | None]:
    """The version and the target, which versions 1 and 2 keep in their first notes."""
    version = target = None
    with suppress(MalformedError):
        for area in (areas_of_sections(elf) or areas_of_segments(elf))[:1]:
            notes = elf.notes(elf.region.sub(area.offset, area.size, "a note section"))
            for note in islice(notes, _OPENING_NOTES):
                if (note.owner, note.type) == _VERSION:
                    (version,) = note.data.unpack(_MAJOR_VERSION, 0, "the version note")
                elif (note.owner, note.type) == _ISA:
                    target = target_of_isa(*note.data.unpack(_ISA_VERSION, 0, "the ISA note"))
    return version, target


def metadata_notes(
    elf: ElfFile, areas: list[NoteArea], budget: RecordBudget
) -> Iterator[MetadataNote | MalformedError]:
    """Each note once, however many headers describe it; a fault ends only its own area."""
    distinct: dict[tuple[int, int], NoteArea] = {}
    for area in areas:
        if elf.region.holds(area.offset, area.size):
            distinct.setdefault((area.offset, area.size), area)
        else:
            yield MalformedError("a note section is truncated or lies outside the code object")
    budget.limits.check("note_bytes", sum(size for _, size in distinct), "bytes of notes")
    seen = set()
    for area in distinct.values():
        try:
            for note in elf.notes(elf.region.sub(area.offset, area.size, "a note section")):
                budget.spend(1)
                kind = note.owner, note.type
                if kind in (_MSGPACK, _YAML) and note.data.offset not in seen:
                    seen.add(note.data.offset)
                    yield MetadataNote(kind == _YAML, note.data, area)
        except MalformedError as error:
            yield error
