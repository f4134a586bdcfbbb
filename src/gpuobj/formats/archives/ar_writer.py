"""Puts rewritten members back into a static library."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import Edit, joined, overwrite, spliced
from gpuobj.formats.base import Child
from gpuobj.model.errors import MalformedError

_FIRST_HEADER, _HEADER_SIZE, _SIZE_FIELD, _SIZE_WIDTH = 8, 60, 48, 10
_GNU_INDEXES = {b"/": Layout(">I"), b"/SYM64/": Layout(">Q")}


class _Index(NamedTuple):
    """The GNU symbol table's list of where each symbol's member starts."""

    offset: int
    layout: Layout
    members: list[int]


def can_resize(archive: Region) -> bool:
    """Windows and BSD archives have further tables of offsets, so their members keep their size."""
    name, size = _header_at(archive, _FIRST_HEADER)
    if name in _GNU_INDEXES:
        following = _FIRST_HEADER + _HEADER_SIZE + size + size % 2
        return archive.peek(following, 16).rstrip(b" ") != b"/"
    return not name.startswith((b"#1/", b"__.SYMDEF"))


def write_ar(archive: Region, changed: Sequence[tuple[Child, Region]]) -> Region:
    """`changed` is in the archive's order."""
    edits, starts, savings = [], [], []
    for member, new in changed:
        if new.size == member.size:
            edits.append(Edit(member.offset, member.size, new))
            continue
        assert member.header is not None
        start = member.header.offset - archive.offset
        size = member.offset - start - _HEADER_SIZE + new.size
        room = min(member.size + member.end % 2, archive.size - member.offset)
        data = joined((new, b"\n" * (size % 2)))
        edits.append(overwrite(start + _SIZE_FIELD, b"%-*d" % (_SIZE_WIDTH, size)))
        edits.append(Edit(member.offset, room, data))
        starts.append(start)
        savings.append(room - data.size)
    if starts and (index := _index_of(archive)):
        saved = [0, *accumulate(savings)]
        offsets = (old - saved[bisect_left(starts, old)] for old in index.members)
        edits.append(overwrite(index.offset, b"".join(map(index.layout.pack, offsets))))
    return spliced(archive, edits)


def indexed_members(archive: Region, members: Sequence[Child]) -> Iterator[int | None]:
    """For each symbol, the position of the member that the linker would take it from."""
    positions = {m.header.offset - archive.offset: at for at, m in enumerate(members) if m.header}
    index = _index_of(archive)
    if index:
        yield from map(positions.get, index.members)


def _header_at(archive: Region, offset: int) -> tuple[bytes, int]:
    header = archive.read(offset, _HEADER_SIZE, "an ar header")
    size = header[_SIZE_FIELD : _SIZE_FIELD + _SIZE_WIDTH].strip()
    if not size.isdigit():
        raise MalformedError(f"the ar header at offset {offset:,} is corrupt")
    return header[:16].rstrip(b" "), int(size)


def _index_of(archive: Region) -> _Index | None:
    name, size = _header_at(archive, _FIRST_HEADER)
    if (layout := _GNU_INDEXES.get(name)) is None:
        return None
    start, what = _FIRST_HEADER + _HEADER_SIZE, "the archive's symbol table"
    table = archive.sub(start, size, what)
    (count,) = table.unpack(layout, 0, what)
    members = [offset for (offset,) in table.table(layout, layout.size, count, what)]
    return _Index(start + layout.size, layout, members)
