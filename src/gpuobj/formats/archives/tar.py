"""The entries of a tar archive: V7, ustar, GNU and pax.

`tarfile` would read names and pax headers of any size, and takes a corrupt header for the end.
"""

import re
from collections.abc import Iterator
from struct import Struct as Layout
from typing import Literal

from msgspec import Struct

from gpuobj.binary.region import Region, align_up, is_padding
from gpuobj.formats.archives.members import cut_short, member_name, refuse_too_many, stored_member
from gpuobj.formats.archives.unopened import Refusal
from gpuobj.formats.base import Child
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limitations import Limitation, Limitations, failure, limitation
from gpuobj.model.limits import MIB, Limits

EntryType = Literal["file", "sparse", "folder", "symlink", "hardlink", "special"]

_BLOCK = 512
_RECORD, _LARGEST_RECORD = 20 * _BLOCK, MIB
_END_MARKER = bytes(_BLOCK)
_HEADER = Layout("100s24x12s20xc100s6s82x155s12x")
_SIZE, _TYPE = slice(124, 136), slice(156, 157)
_CHECKSUM = slice(148, 156)
_OCTAL = re.compile(rb" *([0-7]*)[ \0]*")
_PAX_RECORD = rb"(\d{1,7}) ([^=\n]+)="
_LARGEST_EXTENSION = MIB
_LONG_FIELDS = {b"L": b"path", b"K": b"linkpath"}
_PAX_TYPES = (b"x", b"X")
_IGNORED_TYPES = (b"g", b"V")
_EXTENSION_TYPES = {*_LONG_FIELDS, *_PAX_TYPES, *_IGNORED_TYPES}
_SPARSE_FIELDS = (b"GNU.sparse.major", b"GNU.sparse.size", b"GNU.sparse.map")
# By the standard, a type that is not known is a file.
_TYPES: dict[bytes, EntryType] = {
    b"1": "hardlink",
    b"2": "symlink",
    b"3": "special",
    b"4": "special",
    b"5": "folder",
    b"6": "special",
    b"D": "folder",
    b"S": "sparse",
}
_TYPES_WITHOUT_DATA = b"123456"


class Entry(Struct, frozen=True, gc=False):
    name: str
    type: EntryType
    link: str
    """What a link points at."""
    header_offset: int
    """Of the first block that describes it."""
    offset: int
    size: int

    @property
    def has_content(self) -> bool:
        return self.type in ("file", "sparse")

    def as_member(self, region: Region, name: str, *links: str) -> Child:
        header = region.location(self.header_offset, self.offset - self.header_offset)
        member = stored_member(region, name, self.offset, self.size, header)
        member.links = links
        if self.type == "sparse":
            # Without its holes, every offset in the file would be wrong.
            member.reader = Refusal("it is stored as a sparse file; unpack it with tar first")
        return member


class _Header(Struct, gc=False):
    name: bytes
    size: int
    type: bytes
    link: bytes


def is_tar(region: Region) -> bool:
    return _has_checksum(region.head[:_BLOCK])


def list_tar(region: Region, limits: Limits) -> tuple[list[Entry], Limitations]:
    """The entries that could be read, and limitations if those may not be all."""
    entries: list[Entry] = []
    problems: Limitations = []
    try:
        for found in _walk(region, limits):
            if isinstance(found, Entry):
                entries.append(found)
            else:
                problems.append(found)
    except (MalformedError, CapacityError) as error:
        problems.append(failure(error))
    return entries, problems


def _walk(region: Region, limits: Limits) -> Iterator[Entry | Limitation]:
    refuse_too_many(region, _ends(region), _BLOCK, limits, "tar members")
    first = offset = count = extensions = 0
    fields: dict[bytes, bytes] = {}
    while len(block := region.peek(offset, _BLOCK)) == _BLOCK and block != _END_MARKER:
        header = _parse_header(block, offset)
        offset += _BLOCK
        if header.type in _EXTENSION_TYPES:
            extensions += 1
            # One entry can have a pax header, a long name and a long link.
            limits.check("entries", extensions // 3, "extended tar headers")
            fields |= _extension(region, header, offset)
            offset += align_up(header.size, _BLOCK)
            continue
        count += 1
        limits.check("entries", count, "tar members")
        if header.type == b"S":
            offset = _after_sparse_map(region, block, offset)
        entry = _entry(header, fields, first, offset)
        yield entry
        if not region.holds(offset, entry.size):
            yield cut_short("tar", f"inside {entry.name!r}")
            return
        first = offset = offset + align_up(entry.size, _BLOCK)
        fields = {}
    if block != _END_MARKER:
        yield cut_short("tar", "without its end marker")
    elif (more := region.skip_zeros(offset)) < region.size:
        yield limitation(
            "unrecognised-bytes", f"data follows the tar archive's end, from offset {more:,}"
        )
    elif not is_padding(offset + 2 * _BLOCK, region.size, _RECORD, _LARGEST_RECORD):
        yield cut_short("tar", f"in {region.size - offset:,} zeros")


def _ends(region: Region) -> Iterator[int]:
    offset = 0
    while len(block := region.peek(offset, _BLOCK)) == _BLOCK and block != _END_MARKER:
        if (size := _number(block[_SIZE])) is None:
            return
        offset += _BLOCK + (0 if block[_TYPE] in _TYPES_WITHOUT_DATA else align_up(size, _BLOCK))
        if block[_TYPE] not in _EXTENSION_TYPES:
            yield offset


def _has_checksum(block: bytes) -> bool:
    stated = _OCTAL.fullmatch(block[_CHECKSUM])
    if len(block) < _BLOCK or not stated or not stated[1]:
        return False
    # The field itself counts as spaces.
    return int(stated[1], 8) == sum(block) - sum(block[_CHECKSUM]) + 8 * ord(" ")


def _parse_header(block: bytes, offset: int) -> _Header:
    name, size_field, type_flag, link, magic, prefix = _HEADER.unpack(block)
    size = _number(size_field)
    if size is None or not _has_checksum(block):
        raise MalformedError(f"the tar header at offset {offset:,} is corrupt")
    name = _until_nul(name)
    # GNU's format, whose magic ends in a space, keeps other things in the prefix's place.
    if magic == b"ustar\0" and prefix[0]:
        name = _until_nul(prefix) + b"/" + name
    return _Header(name, size, type_flag, _until_nul(link))


def _number(field: bytes) -> int | None:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    digits = _OCTAL.fullmatch(field)
    return int(digits[1] or b"0", 8) if digits else None


def _until_nul(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _extension(region: Region, header: _Header, offset: int) -> dict[bytes, bytes]:
    """What an extended header says of the entry that follows it."""
    if header.type in _IGNORED_TYPES:
        return {}
    if header.size > _LARGEST_EXTENSION:
        raise MalformedError(f"an extended tar header claims {header.size:,} bytes")
    data = region.read(offset, header.size, "an extended tar header")
    if header.type in _LONG_FIELDS:
        return {_LONG_FIELDS[header.type]: _until_nul(data)}
    wanted = (b"path", b"linkpath", b"size", b"GNU.sparse.name", *_SPARSE_FIELDS)
    return {key: value for key, value in _pax_records(data) if key in wanted}


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = 0
    while offset < len(data) and data[offset]:
        record = re.compile(_PAX_RECORD).match(data, offset)
        if not record or not record.end() < offset + int(record[1]) <= len(data):
            raise MalformedError("a pax header of the tar archive is corrupt")
        offset += int(record[1])
        yield record[2], data[record.end() : offset - 1]


def _after_sparse_map(region: Region, block: bytes, offset: int) -> int:
    """An old GNU sparse map runs on in blocks that the entry's size leaves out."""
    continues = block[482]
    while continues:
        continues = region.read(offset, _BLOCK, "a sparse tar member's map")[504]
        offset += _BLOCK
    return offset


def _entry(header: _Header, fields: dict[bytes, bytes], first: int, offset: int) -> Entry:
    name = fields.get(b"GNU.sparse.name") or fields.get(b"path") or header.name
    size = header.size
    if stated := fields.get(b"size"):
        if not stated.isdigit() or len(stated) > 20:
            raise MalformedError("a pax header of the tar archive has an invalid size")
        size = int(stated)
    if header.type in _TYPES_WITHOUT_DATA:
        size = 0
    entry_type = _TYPES.get(header.type, "file")
    if entry_type == "file" and name.endswith(b"/") and not size:
        entry_type = "folder"
    elif entry_type == "file" and any(key in fields for key in _SPARSE_FIELDS):
        entry_type = "sparse"
    link = member_name(fields.get(b"linkpath") or header.link)
    return Entry(member_name(name), entry_type, link, first, offset, size)
