"""Decompression in bounded steps. Each codec's library is imported when it is first needed."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from struct import Struct as Layout
from typing import Any, Literal, TypeVar

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.binary.streams import LARGEST_WINDOW, Inflater, RegionFile, XzReader, ZipLzmaReader
from gpuobj.model.errors import CapacityError, GpuobjError, MalformedError, UnsupportedError
from gpuobj.model.limits import Limits, check_expansion

Codec = Literal[
    "none", "zstd", "lz4", "zlib", "deflate", "gzip", "xz", "lzma", "bzip2", "lzo", "unsupported"
]

_In = TypeVar("_In")
_Out = TypeVar("_Out")

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
GZIP_MAGIC = b"\x1f\x8b\x08"
_FIRST_CHUNK = 4096
LARGEST_CHUNK = 1 << 20
_WINDOW_BITS = {"zlib": 15, "deflate": -15, "gzip": 31}
_ZSTD_INPUT_STEP = _ZSTD_BLOCK = 1 << 17
_ZSTD_START_STEP = 1 << 14
_LARGEST_IDLE_CONTEXT = 16 << 20
_idle_zstd: list[Any] = []
"""Contexts to use again. Each is taken off the list while it is in use, so threads share none."""
_ZSTD_START = Layout("<4sB")
_SKIPPABLE_FRAME, _SKIPPABLE_MAGIC = Layout("<II"), 0x184D2A50


class Encoding(Struct, frozen=True):
    """How an object's stored bytes become its decoded bytes."""

    codec: Codec
    marker: int | None = None
    """The container's own number for the codec."""
    decoded_size: int | None = None
    stream_size: int | None = None
    """The length of the compressed stream, where padding follows it."""
    crc32: int | None = None
    md5_prefix: bytes | None = None
    single: bool = False
    """The stream is one gzip member, whatever follows it."""


def decode_chunks(
    encoding: Encoding, stored: Region, largest: int = LARGEST_CHUNK
) -> Iterator[bytes]:
    """Decode piece by piece, small pieces first, so that a look at the start costs little."""
    if encoding.codec == "none":
        yield from stored.chunks(largest)
        return
    if encoding.codec == "lz4":
        yield decode_whole(encoding, stored, encoding.decoded_size or 0)
        return
    read = _translated(encoding, partial(_open, encoding), stored)
    size = _FIRST_CHUNK
    while chunk := _translated(encoding, read, size):
        yield chunk
        size = min(size * 4, largest)
    if encoding.codec == "zstd" and encoding.decoded_size is None:
        _require_whole_frames(_stream_of(encoding, stored))


def _require_whole_frames(stream: Region) -> None:
    """The library's reader takes a cut frame for the end of the stream."""
    offset = 0
    while offset < stream.size:
        magic, size = stream.unpack(_SKIPPABLE_FRAME, offset, "the zstd stream")
        if magic >> 4 == _SKIPPABLE_MAGIC >> 4:
            offset += _SKIPPABLE_FRAME.size + size
        else:
            offset += zstd_frame_sizes(stream.rest(offset))[0]
    stream.require(0, offset, "the zstd stream")


def decode_whole(encoding: Encoding, stored: Region, size: int) -> bytes:
    """Decode a stream that should give `size` bytes; a longer one gives one byte more."""
    if encoding.codec == "lz4":
        from lz4.block import decompress

        block = _stream_of(encoding, stored).read_all()
        # The library allocates the declared size at once, and LZ4 cannot expand further.
        if size > 255 * len(block):
            raise MalformedError(f"{len(block):,} bytes of lz4 cannot give the declared {size:,}")
        return bytes(_translated(encoding, lambda n: decompress(block, uncompressed_size=n), size))
    if encoding.codec == "lzo":
        from lzallright import LZOCompressor

        block = _stream_of(encoding, stored).read_all()
        return _translated(encoding, partial(LZOCompressor.decompress, block), size)[: size + 1]
    if encoding.codec != "zstd":
        return _translated(encoding, lambda most: _open(encoding, stored)(most), size + 1)
    # The one-shot call ignores its output cap; the reader does not. Given a whole frame, it
    # decodes straight into the output, without a window.
    frames = _stream_of(encoding, stored).read_all()
    decompressor = _borrow_zstd()
    reader = decompressor.stream_reader(frames, _ZSTD_INPUT_STEP, read_across_frames=True)
    data: bytes = _translated(encoding, reader.read, size + 1)
    _return_zstd(decompressor)
    return data


def decode_start(encoding: Encoding, stored: Region) -> Generator[bytes, None, None]:
    """Block by block, for a caller that may stop early, and then closes it."""
    if encoding.codec != "zstd":
        yield from decode_chunks(encoding, stored)
        return
    decompressor = _borrow_zstd()
    source = RegionFile(_stream_of(encoding, stored))
    reader = decompressor.stream_reader(source, _ZSTD_START_STEP)
    try:
        while piece := _translated(encoding, reader.read1, _ZSTD_BLOCK):
            yield piece
    finally:
        _return_zstd(decompressor)


def _borrow_zstd() -> Any:
    try:
        return _idle_zstd.pop()
    except IndexError:
        return _zstd_decompressor()


def _return_zstd(decompressor: Any) -> None:
    if decompressor.memory_size() <= _LARGEST_IDLE_CONTEXT:
        _idle_zstd.append(decompressor)


def _zstd_decompressor() -> Any:
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=LARGEST_WINDOW)


def _stream_of(encoding: Encoding, stored: Region) -> Region:
    size = stored.size if encoding.stream_size is None else encoding.stream_size
    return stored.sub(0, size, "the compressed stream")


def _translated(encoding: Encoding, step: Callable[[_In], _Out], given: _In) -> _Out:
    try:
        return step(given)
    except (GpuobjError, MemoryError):
        raise
    except EOFError as error:
        raise MalformedError(f"the {encoding.codec} stream is truncated") from error
    # The libraries share no base class: OSError, ZstdError, LZMAError, zlib.error and more.
    except Exception as error:
        if "too much memory" in str(error) or "Memory usage limit" in str(error):
            raise CapacityError(
                f"the {encoding.codec} stream needs a window of over {LARGEST_WINDOW:,} bytes;"
                " decompress it first"
            ) from error
        raise MalformedError(f"the {encoding.codec} stream is corrupt ({error})") from error


def _open(encoding: Encoding, stored: Region) -> Callable[[int], bytes]:
    """A `read(size)` that gives fewer bytes than asked only at the end of the stream."""
    stream = _stream_of(encoding, stored)
    source: Any = RegionFile(stream)
    match encoding.codec:
        case "zstd":
            reader = _zstd_decompressor().stream_reader(
                source, _ZSTD_INPUT_STEP, read_across_frames=True
            )
            return reader.read  # type: ignore[no-any-return]
        case "zlib" | "deflate" | "gzip" if encoding.codec != "gzip" or encoding.single:
            return Inflater(source, _WINDOW_BITS[encoding.codec]).read
        case "gzip":
            from zlib_ng import gzip_ng

            return gzip_ng.GzipNGFile(fileobj=source, mode="rb").read  # type: ignore[no-untyped-call]
        case "xz":
            return XzReader(stream).read
        case "lzma":
            return ZipLzmaReader(stream, encoding.decoded_size or 0).read
        case "bzip2":
            import bz2

            return bz2.BZ2File(source).read
    marker = "" if encoding.marker is None else f" {encoding.marker:#x}"
    raise UnsupportedError(f"the compression method{marker} is not one that gpuobj can decode")


def zlib_stream_size(stored: Region, most_decoded: int) -> int:
    """The length of the zlib stream that starts the region, found by decoding it."""
    source = RegionFile(stored)
    inflater = Inflater(source, _WINDOW_BITS["zlib"])
    while not inflater.state.eof:
        most_decoded -= len(_translated(Encoding("zlib"), inflater.read, LARGEST_CHUNK))
        if most_decoded < 0:
            raise MalformedError("the zlib stream holds more than its declared size")
    return source.tell() - len(inflater.state.unused_data)


def gzip_member_sizes(stored: Region, limits: Limits) -> tuple[int, int, bool]:
    """The stored and decoded length of the member that starts the region, and whether it is whole.

    Decoding stops at a fault, or at the limit on expansion.
    """
    source = RegionFile(stored)
    inflater, decoded, step = Inflater(source, _WINDOW_BITS["gzip"]), 0, _FIRST_CHUNK
    with suppress(MalformedError, CapacityError):
        while not inflater.state.eof:
            check_expansion(limits, source.tell(), decoded)
            decoded += len(_translated(Encoding("gzip"), inflater.read, step))
            step = min(step * 2, LARGEST_CHUNK)
    state = inflater.state
    return max(source.tell() - len(state.unused_data), len(GZIP_MAGIC)), decoded, state.eof


def zstd_frame_sizes(stored: Region) -> tuple[int, int | None]:
    """The length of the zstd frame that starts the region, and its decoded size if it says."""
    magic, descriptor = stored.unpack(_ZSTD_START, 0, "the zstd frame")
    if magic != ZSTD_MAGIC or descriptor & 0x08:
        raise MalformedError("the data is not a zstd frame")
    single_segment = descriptor >> 5 & 1
    offset = _ZSTD_START.size + (1 - single_segment) + (0, 1, 2, 4)[descriptor & 3]
    width = (single_segment, 2, 4, 8)[descriptor >> 6]
    stated = int.from_bytes(stored.read(offset, width, "the zstd frame"), "little")
    offset += width
    last = False
    while not last:
        block = int.from_bytes(stored.read(offset, 3, "the zstd frame"), "little")
        last, block_type, size = bool(block & 1), block >> 1 & 3, block >> 3
        # No encoder writes an empty inner block, and a run of NULs would read as millions.
        if block_type == 3 or size > _ZSTD_BLOCK or not block:
            raise MalformedError("the zstd frame has an invalid block")
        offset += 3 + (1 if block_type == 1 else size)
    if descriptor & 4:
        offset += 4
    stored.require(0, offset, "the zstd frame")
    return offset, stated + (256 if width == 2 else 0) if width else None
