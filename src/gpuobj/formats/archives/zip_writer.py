"""Writes a zip again with some members replaced. The others keep their compressed bytes."""

import zipfile
from collections.abc import Iterator, Mapping
from copy import copy
from struct import Struct as Layout
from struct import error as LayoutError  # noqa: N812
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import Piece, joined
from gpuobj.binary.streams import RegionFile
from gpuobj.model.errors import MalformedError, UnsupportedError

_LOCAL = Layout("<4sHHHHHIIIHH")
_RECORD = Layout("<4sBBHHHHHIIIHHHHHII")
_END = Layout("<4s4xHHIIH")
_END64 = Layout("<4sQHH8xQQQQ")
_LOCATOR64 = Layout("<4s4xQI")
_EXTRA, _WIDE = Layout("<HH"), Layout("<Q")
_ZIP64_TAG, _ZIP64_VERSION = 1, 45
_MOST_BYTES, _MOST_MEMBERS = 0xFFFFFFFF, 0xFFFF
# Some readers take the 32-bit fields for signed.
_WIDE_FROM = 1 << 31
_ENCRYPTED, _HAS_DESCRIPTOR, _UTF8_NAME = 0x1, 0x8, 0x800


class Stored(NamedTuple):
    """A member's bytes as they stand in the archive."""

    data: Region
    method: int
    crc32: int
    decoded_size: int


class Member(NamedTuple):
    info: zipfile.ZipInfo
    stored: Stored


class Zip(NamedTuple):
    members: dict[int, Member]
    """By the offset of their data, in the directory's order, folders and links included."""
    comment: bytes


def open_zip(archive: Region) -> Zip:
    """For an archive that has been read within the limits, which `zipfile` knows nothing of."""
    try:
        with zipfile.ZipFile(RegionFile(archive)) as opened:
            infos, comment = opened.infolist(), opened.comment
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, LayoutError) as error:
        raise MalformedError(f"the zip directory is corrupt ({error})") from error
    members = {}
    for info in infos:
        if info.flag_bits & _ENCRYPTED:
            raise UnsupportedError("it has an encrypted member")
        magic, *_, name_size, extra_size = archive.unpack(_LOCAL, info.header_offset, "a member")
        start = info.header_offset + _LOCAL.size + name_size + extra_size
        if magic != b"PK\3\4" or start in members:
            raise MalformedError(f"the member {info.filename!r} is not where the directory says")
        data = archive.sub(start, info.compress_size, "a member")
        members[start] = Member(info, Stored(data, info.compress_type, info.CRC, info.file_size))
    if sum(member.stored.data.size for member in members.values()) > archive.size:
        raise MalformedError("the zip's members overlap")
    return Zip(members, comment)


def with_member_before(old: Zip, start: int, name: str, stored: Stored) -> Zip:
    """The new member gets the date and mode of the one at `start`, and a key that is no offset."""
    info = copy(old.members[start].info)
    info.filename, info.orig_filename, info.extra, info.comment = name, name, b"", b""
    members = list(old.members.items())
    members.insert(list(old.members).index(start), (-start, Member(info, stored)))
    return Zip(dict(members), old.comment)


def write_zip(old: Zip, replaced: Mapping[int, Stored | None]) -> Region:
    """`replaced` goes by the offsets of `old.members`; None leaves a member out."""
    pieces: list[Piece] = []
    directory, offset = [], 0
    for start, (info, old_stored) in old.members.items():
        if (stored := replaced.get(start, old_stored)) is not None:
            header, record = _headers(info, stored, offset)
            pieces += header, stored.data
            directory.append(record)
            offset += len(header) + stored.data.size
    table = b"".join(directory)
    return joined((*pieces, table, _end(len(directory), len(table), offset, old.comment)))


def _headers(info: zipfile.ZipInfo, stored: Stored, offset: int) -> tuple[bytes, bytes]:
    name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")
    extra = b"".join(_fields_but_zip64(info.extra))
    wide = [stored.decoded_size, stored.data.size, offset]
    local_extra = record_extra = extra
    version, (decoded_size, size, offset) = info.extract_version, wide
    if max(wide) >= _WIDE_FROM:
        version, decoded_size, size, offset = max(version, _ZIP64_VERSION), *[_MOST_BYTES] * 3
        local_extra, record_extra = _zip64_field(wide[:2]) + extra, _zip64_field(wide) + extra
    year, month, day, hour, minute, second = info.date_time
    moment = hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day
    flags = info.flag_bits & ~_HAS_DESCRIPTOR
    shared = version, flags, stored.method, *moment, stored.crc32, size, decoded_size, len(name)
    header = _LOCAL.pack(b"PK\3\4", *shared, len(local_extra)) + name + local_extra
    record = _RECORD.pack(
        *(b"PK\1\2", info.create_version, info.create_system, *shared),
        *(len(record_extra), len(info.comment), 0, info.internal_attr, info.external_attr, offset),
    )
    return header, record + name + record_extra + info.comment


def _fields_but_zip64(extra: bytes) -> Iterator[bytes]:
    offset = 0
    while offset + _EXTRA.size <= len(extra):
        tag, size = _EXTRA.unpack_from(extra, offset)
        if tag != _ZIP64_TAG:
            yield extra[offset : offset + _EXTRA.size + size]
        offset += _EXTRA.size + size


def _zip64_field(values: list[int]) -> bytes:
    return _EXTRA.pack(_ZIP64_TAG, _WIDE.size * len(values)) + b"".join(map(_WIDE.pack, values))


def _end(count: int, size: int, offset: int, comment: bytes) -> bytes:
    wide = b""
    if count >= _MOST_MEMBERS or max(size, offset) >= _WIDE_FROM:
        versions = _ZIP64_VERSION, _ZIP64_VERSION
        wide = _END64.pack(b"PK\6\6", _END64.size - 12, *versions, count, count, size, offset)
        wide += _LOCATOR64.pack(b"PK\6\7", offset + size, 1)
        count, size, offset = _MOST_MEMBERS, _MOST_BYTES, _MOST_BYTES
    return wide + _END.pack(b"PK\5\6", count, count, size, offset, len(comment)) + comment
