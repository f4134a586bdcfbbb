"""RPM packages: two headers, and a compressed cpio archive."""

import stat
from collections import Counter
from collections.abc import Iterator

from gpuobj.binary.region import Region, align_up
from gpuobj.formats.archives.cpio import CpioFile, CpioReader
from gpuobj.formats.archives.streams import stream_encoding
from gpuobj.formats.base import Child, Context, Observation
from gpuobj.model.errors import MalformedError
from gpuobj.packages.rpm_header import INODES, LARGE_SIZES, MODES, RpmHeader

_LEAD, _MAGIC, _BEFORE_COUNTS = 96, b"\x8e\xad\xe8\x01", 8


def read_rpm(region: Region, context: Context) -> Iterator[Observation]:
    _, end = _header_at(region, _LEAD)
    header, start = _header_at(region, align_up(end, 8))
    payload = Child("member", start, region.size - start)
    if not payload.size:
        raise MalformedError("the rpm package ends after its header")
    payload.encoding = stream_encoding(region.rest(start))
    if header.numbers(LARGE_SIZES):
        payload.reader = CpioReader(tuple(_files(header)))
    yield payload


def _header_at(region: Region, offset: int) -> tuple[RpmHeader, int]:
    if not region.read(offset, _BEFORE_COUNTS, "the rpm header").startswith(_MAGIC):
        raise MalformedError(f"there is no rpm header at offset {offset:,}")
    header = RpmHeader(region.rest(offset + _BEFORE_COUNTS))
    return header, offset + _BEFORE_COUNTS + header.size


def _files(header: RpmHeader) -> Iterator[CpioFile]:
    inodes = header.numbers(INODES)
    links, left = Counter(inodes), Counter(inodes)
    columns = header.paths(), header.numbers(MODES), header.numbers(LARGE_SIZES), inodes
    for path, mode, size, inode in zip(*columns, strict=False):
        left[inode] -= 1
        has_bytes = stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and not left[inode])
        yield CpioFile(path, mode, size * has_bytes, links[inode] > 1)
