"""Rewrites a file that holds containers: a host, or bare fatbins and bundles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, same_bytes, spliced
from gpuobj.formats.base import Child, FileFormat
from gpuobj.formats.hosts.elf.marking import marked_elf
from gpuobj.formats.hosts.elf.proof import elf_differences, marking_differences
from gpuobj.formats.hosts.elf.writer import write_elf
from gpuobj.formats.hosts.packing import Moves, Rebuilt, Slot, in_place, pack
from gpuobj.formats.hosts.pe.writer import pe_differences, write_pe
from gpuobj.formats.rewriting import children_of
from gpuobj.model.limits import Limits
from gpuobj.rewrite.changes import Outcome, RequestedChanges, require_same, with_ids
from gpuobj.rewrite.containers import Row
from gpuobj.rewrite.resources import RewriteResources


class _HostWriter(NamedTuple):
    write: Callable[[Region, Mapping[int, Sequence[Slot]], Limits], Rebuilt]
    differences: Callable[[Region, Region, Mapping[int, Moves], Limits], Iterator[str]]


HOST_WRITERS = {
    "elf": _HostWriter(write_elf, elf_differences),
    "pe": _HostWriter(write_pe, pe_differences),
    "coff": None,
}
"""By format. Without a writer, the freed bytes are zeroed where they stand."""
_LARGEST_PAGE = 1 << 16


def rewrite_bare(
    file: Region, file_id: str | None, changes: RequestedChanges, shared: RewriteResources
) -> tuple[Region, Outcome]:
    row = Row(file, file_id, changes, shared)
    if not any(slot.is_changed for slot in row.slots):
        return file, Outcome(file.size)
    new = pack(row.slots, 0).contents
    row.found_in(new)
    return new, Outcome(new.size, row.compressed)


def rewrite_host(
    host: FileFormat,
    file: Region,
    file_id: str | None,
    changes: RequestedChanges,
    shared: RewriteResources,
    *,
    may_shrink: bool,
) -> tuple[Region, Outcome]:
    sections = _sections(host, file, file_id, shared)
    rows = {}
    for section_id, section in sections.items():
        if changes.concern(section_id):
            row = Row(_contents(file, section), section_id, changes, shared)
            if any(slot.is_changed for slot in row.slots):
                rows[section_id] = row
    if not rows:
        return file, Outcome(file.size)
    writer = HOST_WRITERS[host.name] if may_shrink else None
    if writer:
        slots = {_index(sections[key]): row.slots for key, row in rows.items()}
        new, unshrunk = writer.write(file, slots, shared.limits)
    else:
        edits = (in_place(sections[key].offset, row.slots) for key, row in rows.items())
        new = spliced(file, (edit for each in edits for edit in each))
        unshrunk = "it is a COFF object" if may_shrink else "its archive has fixed offsets"

    found = _sections(host, new, file_id, shared)
    if found.keys() != sections.keys():
        require_same(["the sections with GPU code changed"])
    moves = {
        _index(found[key]): row.found_in(_contents(new, found[key])) for key, row in rows.items()
    }
    if not _is_rewritten_in_place(file, new, [sections[key] for key in rows], moves):
        differences = writer and writer.differences(file, new, moves, shared.limits)
        require_same(differences or ["bytes outside the GPU code changed"])
    compressed = [each for row in rows.values() for each in row.compressed]
    freed = sum(row.freed for row in rows.values())
    zeroed = max(0, freed - (file.size - new.size))
    is_notable = new.size == file.size or zeroed > _LARGEST_PAGE
    if host.name == "elf" and may_shrink and (mark := changes.marks.get(file_id)):
        marked = marked_elf(new, mark.cut, shared.limits)
        if marked is not None:
            require_same(marking_differences(new, marked, shared.limits))
            new = marked
    return new, Outcome(new.size, compressed, zeroed, unshrunk if is_notable else None)


def _sections(
    host: FileFormat, file: Region, file_id: str | None, shared: RewriteResources
) -> dict[str, Child]:
    return dict(with_ids(file_id, children_of(host.read(file, shared.context))))


def _contents(file: Region, section: Child) -> Region:
    return file.sub(section.offset, section.size, "a section")


def _index(section: Child) -> int:
    assert section.section_index is not None
    return section.section_index


def _is_rewritten_in_place(
    old: Region, new: Region, sections: list[Child], moves: Mapping[int, Moves]
) -> bool:
    """No container has moved, and no byte outside their sections has changed."""
    if old.size != new.size or any(a != b for each in moves.values() for a, b in each.items()):
        return False
    without = [Edit(section.offset, section.size, b"") for section in sections]
    return same_bytes(spliced(old, without), spliced(new, without))
