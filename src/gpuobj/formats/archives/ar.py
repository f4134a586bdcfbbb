"""ar archives: static libraries (GNU, BSD and Windows) and .deb packages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct as Layout

from gpuobj.binary.region import Region, align_up
from gpuobj.formats.archives.members import (
    LONGEST_NAME,
    cut_short,
    member_name,
    refuse_too_many,
    stored_member,
)
from gpuobj.formats.base import Context, FileFormat, Observation
from gpuobj.model.errors import MalformedError
from gpuobj.model.limitations import limitation

_MAGIC = b"!<arch>\n"
_THIN_MAGIC = b"!<thin>\n"
_HEADER = Layout("16s32x10s2s")
_NAME_TABLE = b"//"
_SYMBOL_TABLES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<XFGHASHMAP>/", b"/<HYBRIDMAP>/")
_BSD_SYMBOL_TABLE = "__.SYMDEF"
_BSD_NAME = b"#1/"
# GNU ends a long name with a slash and a newline, Windows with a NUL.
_NAME_END = re.compile(rb"/?\n|\0")


def _sniff(region: Region) -> bool:
    return region.head.startswith((_MAGIC, _THIN_MAGIC))


def _read(region: Region, context: Context) -> Iterator[Observation]:
    if region.head.startswith(_THIN_MAGIC):
        yield limitation(
            "external-code",
            "a thin archive only names its members; inspect the files that `ar t` lists",
        )
        return
    refuse_too_many(region, _ends(region), _HEADER.size, context.limits, "ar members")
    long_names = Region.of(b"")
    offset, count, last_indexed = len(_MAGIC), 0, 0
    while region.holds(offset, _HEADER.size):
        count += 1
        field, size = _header(region, offset)
        start = offset + _HEADER.size
        end = start + size
        if field == _NAME_TABLE:
            long_names = region.sub(start, min(size, region.size - start), "the ar name table")
        elif field == b"/" and count == 1 and end <= region.size:
            last_indexed = _last_indexed(region.sub(start, size, "the ar index"))
        elif field not in _SYMBOL_TABLES:
            yield from _member(region, offset, field, size, long_names)
        if end > region.size:
            yield cut_short("ar", "inside a member")
            return
        offset = align_up(end, 2)
    if region.peek(offset, _HEADER.size).strip(b"\n\0"):
        yield cut_short("ar", "inside a header")
    elif last_indexed >= region.size:
        yield cut_short("ar", "before the last member that its index names")


def _ends(region: Region) -> Iterator[int]:
    offset = len(_MAGIC)
    with suppress(MalformedError):
        while True:
            offset = align_up(offset + _HEADER.size + _header(region, offset)[1], 2)
            yield offset


def _last_indexed(index: Region) -> int:
    """The index is a count, and then for each symbol the offset of its member, in order."""
    count = int.from_bytes(index.peek(0, 4), "big")
    return int.from_bytes(index.peek(4 * count, 4), "big")


def _header(region: Region, offset: int) -> tuple[bytes, int]:
    field, size, terminator = region.unpack(_HEADER, offset, "an ar header")
    if terminator != b"`\n" or not size.strip().isdigit():
        raise MalformedError(f"the ar header at offset {offset:,} is corrupt")
    return field.rstrip(b" "), int(size)


def _member(
    region: Region, offset: int, field: bytes, size: int, long_names: Region
) -> Iterator[Observation]:
    start, name_size = offset + _HEADER.size, 0
    if field.startswith(_BSD_NAME) and field[len(_BSD_NAME) :].isdigit():
        name_size = int(field[len(_BSD_NAME) :])
        if name_size > min(size, LONGEST_NAME):
            raise MalformedError(f"the ar member at offset {offset:,} has an overlong name")
        raw_name = region.read(start, name_size, "an ar member's name").rstrip(b"\0")
    elif field.startswith(b"/") and field[1:].isdigit():
        # A member whose long name is lost is still worth reading.
        raw_name = _long_name(long_names, int(field[1:])) or field
    else:
        raw_name = field.removesuffix(b"/")
    name = member_name(raw_name)
    if not name.startswith(_BSD_SYMBOL_TABLE):
        header = region.location(offset, _HEADER.size + name_size)
        yield stored_member(region, name, start + name_size, size - name_size, header)


def _long_name(table: Region, offset: int) -> bytes | None:
    text = table.peek(offset, LONGEST_NAME)
    end = _NAME_END.search(text)
    return text[: end.start()] if end else None


AR = FileFormat("ar", _sniff, _read, is_archive=True)
