"""Compressed files: each is an archive of one nameless member."""

import re
from collections.abc import Iterator

from gpuobj.binary.codecs import GZIP_MAGIC, ZSTD_MAGIC, Codec, Encoding
from gpuobj.binary.region import Region
from gpuobj.formats.base import Child, Context, FileFormat, Observation, Sniffer

_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_MOST_SKIPPABLE_FRAMES = 64


def _is_gzip(region: Region) -> bool:
    # Deflate is the only method, and the top three flags are reserved.
    return region.head.startswith(GZIP_MAGIC) and region.head[3:4] < b"\x20"


def _is_xz(region: Region) -> bool:
    return region.head.startswith(b"\xfd7zXZ\0")


def _is_bzip2(region: Region) -> bool:
    # The first block's magic, or the end's if the stream is empty.
    head = region.head
    return head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90")


def _is_zstd(region: Region) -> bool:
    head, offset = region.head, 0
    # pzstd and others start their output with frames that decoders skip.
    for _ in range(_MOST_SKIPPABLE_FRAMES):
        if not _SKIPPABLE_FRAME.match(head):
            break
        offset += 8 + int.from_bytes(head[4:8], "little")
        head = region.peek(offset, 8)
    else:
        return True
    return head.startswith(ZSTD_MAGIC) and len(head) > 4 and not head[4] & 0x08


_SNIFFERS: dict[Codec, Sniffer] = {
    "gzip": _is_gzip,
    "xz": _is_xz,
    "bzip2": _is_bzip2,
    "zstd": _is_zstd,
}


def stream_encoding(region: Region) -> Encoding | None:
    """How the region is compressed, if it is.

    The decoded size stays unknown: a stated one covers one stream, and more may follow.
    """
    return next((Encoding(codec) for codec, sniff in _SNIFFERS.items() if sniff(region)), None)


def _read(region: Region, context: Context) -> Iterator[Observation]:
    yield Child("member", 0, region.size, encoding=stream_encoding(region))


STREAMS = tuple(
    FileFormat(codec, sniff, _read, is_archive=True) for codec, sniff in _SNIFFERS.items()
)
