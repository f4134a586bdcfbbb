"""Zip archives, and so wheels and .conda packages.

`zipfile` would load the whole directory before any limit applies, give up the archive over one bad
name, and tell neither where a record lies nor where a member's data starts.
"""

import stat
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct as Layout
from typing import NamedTuple

from msgspec import Struct

from gpuobj.binary.codecs import Codec, Encoding
from gpuobj.binary.region import Region
from gpuobj.formats.archives.members import member_name
from gpuobj.formats.base import Child, Context, FileFormat, Observation
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import limitation

LOCAL_MAGIC = b"PK\3\4"
_RECORD_MAGIC = b"PK\1\2"
_END_MAGIC = b"PK\5\6"
_SPLIT_MAGIC = b"PK\7\x08PK\3\4"
_LOCAL = Layout("<4s22xHH")
_RECORD = Layout("<4sxB2xHH4xIIIHHH4xII")
_END = Layout("<4xH4xHII2x")
_LOCATOR64 = Layout("<4s4xQ4x")
_END64 = Layout("<16xI12xQQQ")
_EXTRA = Layout("<HH")
_LONGEST_COMMENT = 0xFFFF
_IN_ZIP64 = 0xFFFFFFFF
_UNIX = 3
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_CODECS: dict[int, Codec] = {0: "none", 8: "deflate", 12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz"}


class _Directory(Struct, frozen=True):
    disk: int
    entries: int
    size: int
    offset: int


class _Record(NamedTuple):
    magic: bytes
    system: int
    flags: int
    method: int
    crc32: int
    stored_size: int
    decoded_size: int
    name_size: int
    extra_size: int
    comment_size: int
    attributes: int
    local_offset: int

    @property
    def size(self) -> int:
        return _RECORD.size + self.name_size + self.extra_size + self.comment_size


def _sniff(region: Region) -> bool:
    return region.head.startswith((LOCAL_MAGIC, _SPLIT_MAGIC, _END_MAGIC + bytes(16)))


def _read(region: Region, context: Context) -> Iterator[Observation]:
    return _members(region, _find_directory(region), 0, context)


def zip_behind_prefix(region: Region, context: Context) -> tuple[int, Iterator[Observation]] | None:
    """Where the zip starts that ends this file, and its members.

    Its offsets count from its own start if it was appended, and else from the file's.
    """
    for directory, end in _directories(region):
        shift = end - directory.size - directory.offset
        if shift >= 0 and region.peek(end - directory.size, 4) == _RECORD_MAGIC:
            with suppress(MalformedError):
                first = _Record._make(region.unpack(_RECORD, end - directory.size, "a record"))
                start = first.local_offset + shift
                if region.peek(start, 4) == LOCAL_MAGIC:
                    return start, _members(region, directory, shift, context)
    return None


def _members(
    region: Region, directory: _Directory, shift: int, context: Context
) -> Iterator[Observation]:
    context.limits.check("entries", directory.entries, "zip members")
    offset, count = directory.offset + shift, 0
    end = offset + directory.size
    # The size decides, since writers without zip64 let the count wrap at 65,536.
    while offset < end:
        count += 1
        context.limits.check("entries", count, "zip members")
        record = _Record._make(region.unpack(_RECORD, offset, "the zip directory"))
        if record.magic != _RECORD_MAGIC:
            raise MalformedError(f"the zip directory is corrupt at offset {offset:,}")
        try:
            yield from _member(region, record, offset, shift)
        except MalformedError as error:
            yield limitation("malformed", f"zip member {count:,} is skipped: {error.message}")
        offset += record.size
    if count < directory.entries:
        raise MalformedError(f"the zip directory holds {count:,} of {directory.entries:,} members")


def _directories(region: Region) -> Iterator[tuple[_Directory, int]]:
    """What each possible end record declares, the last one first."""
    start = max(0, region.size - _END.size - _LONGEST_COMMENT)
    tail = region.peek(start, region.size)
    found = max(0, len(tail) - _END.size + len(_END_MAGIC))
    # A comment can hold the magic, and so does a zip stored in a truncated one.
    while (found := tail.rfind(_END_MAGIC, 0, found)) >= 0:
        directory, end = _directory_at(region, start + found)
        if not directory.disk:
            yield directory, end


def _find_directory(region: Region) -> _Directory:
    for directory, end in _directories(region):
        if directory.offset + directory.size == end:
            return directory
    if region.head.startswith(_SPLIT_MAGIC):
        raise UnsupportedError("this is one part of a split zip; join the parts with `zip -s 0`")
    raise MalformedError(
        "the zip archive has no directory at its end, so it looks like a truncated download;"
        " fetch it again"
    )


def _directory_at(region: Region, end: int) -> tuple[_Directory, int]:
    """What the end record at this offset declares, and where that directory must stop."""
    if end >= _LOCATOR64.size:
        locator = end - _LOCATOR64.size
        magic, stated = region.unpack(_LOCATOR64, locator, "the zip64 locator")
        if magic == b"PK\6\7":
            # Behind a prefix the stated offset is off, and the record is right before the locator.
            for end64 in (stated, locator - _END64.size):
                if region.holds(end64, _END64.size) and region.peek(end64, 4) == b"PK\6\6":
                    return _Directory(*region.unpack(_END64, end64, "the zip64 end record")), end64
    return _Directory(*region.unpack(_END, end, "the zip end record")), end


def _member(region: Region, record: _Record, offset: int, shift: int) -> Iterator[Child]:
    text = region.read(offset + _RECORD.size, record.name_size + record.extra_size, "its name")
    raw_name, extra = text[: record.name_size], text[record.name_size :]
    record = _widened(record, extra)
    if not _is_file(record, raw_name):
        return
    name = member_name(_as_utf8(raw_name, record))
    what = f"the header of {name!r}"
    magic, name_size, extra_size = region.unpack(_LOCAL, record.local_offset + shift, what)
    if magic != LOCAL_MAGIC:
        raise MalformedError(f"{what} is not where the directory says")
    start = record.local_offset + shift + _LOCAL.size + name_size + extra_size
    region.require(start, record.stored_size, f"the data of {name!r}")
    header = region.location(offset, record.size)
    member = Child("member", start, record.stored_size, header, _encoding(record), name)
    if record.flags & _ENCRYPTED:
        member.limitations = [limitation("unsupported", "it is encrypted; unzip it first")]
    yield member


def _is_file(record: _Record, raw_name: bytes) -> bool:
    mode = record.attributes >> 16 if record.system == _UNIX else 0
    if stat.S_ISLNK(mode):
        return False
    # Whatever else has data is a file: `zip` gives what it read from a pipe the pipe's mode.
    is_special = raw_name.endswith(b"/") or stat.S_IFMT(mode) not in (0, stat.S_IFREG)
    return record.decoded_size > 0 or not is_special


def _as_utf8(raw_name: bytes, record: _Record) -> bytes:
    """Unflagged names are code page 437 by the standard, and often UTF-8 in practice."""
    try:
        raw_name.decode()
    except UnicodeDecodeError:
        if not record.flags & _UTF8_NAME:
            return raw_name.decode("cp437").encode()
    return raw_name


def _encoding(record: _Record) -> Encoding:
    codec = _CODECS.get(record.method, "unsupported")
    if record.flags & _ENCRYPTED:
        codec = "unsupported"
    return Encoding(codec, record.method, record.decoded_size, crc32=record.crc32)


def _widened(record: _Record, extra: bytes) -> _Record:
    """The record with the values that did not fit in 32 bits."""
    values = [record.decoded_size, record.stored_size, record.local_offset]
    if _IN_ZIP64 not in values:
        return record
    wide, offset = Region.of(_zip64_field(extra)), 0
    for index, value in enumerate(values):
        if value == _IN_ZIP64:
            values[index] = int.from_bytes(wide.read(offset, 8, "its zip64 field"), "little")
            offset += 8
    return record._replace(decoded_size=values[0], stored_size=values[1], local_offset=values[2])


def _zip64_field(extra: bytes) -> bytes:
    offset = 0
    while offset + _EXTRA.size <= len(extra):
        tag, size = _EXTRA.unpack_from(extra, offset)
        offset += _EXTRA.size + size
        if tag == 1:
            return extra[offset - size : offset]
    return b""


ZIP = FileFormat("zip", _sniff, _read, is_archive=True)
