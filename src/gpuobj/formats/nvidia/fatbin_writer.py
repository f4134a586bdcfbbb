"""Writes a fatbin again, with fewer entries or with zstd."""

from struct import Struct as Layout

from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import joined, overwrite, padded, spliced
from gpuobj.formats.base import Child, Listed
from gpuobj.formats.rewriting import Buffers, Change, Container, zstd_frame
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.kinds import KERNEL_KINDS

ALIGNMENT = 8
_U32, _U64, _PAIR = Layout("<I"), Layout("<Q"), Layout("<II")
_LENGTH = 8
# Fields of an entry's header.
_HEADER_SIZE, _STORED_SIZE, _STREAM_SIZE, _OPTIONS, _FLAGS, _DECODED_SIZE = 4, 8, 16, 20, 40, 56
_CODEC_FLAGS, _ZSTD_FLAG = 0xF000, 0x8000
# nvcc's own levels for `--compress-mode=default` and `size`.
_LEVEL, _BEST_LEVEL = 5, 19


def write_fatbin(fatbin: Container, change: Change, buffers: Buffers) -> Region:
    pieces: list[Region] = []
    end = _LENGTH + _U64.size
    for position, entry in enumerate(fatbin.entries):
        if (position,) in change.removed:
            continue
        members = entry.reader.children if isinstance(entry.reader, Listed) else ()
        kept = [each for at, each in enumerate(members) if (position, at) not in change.removed]
        if len(kept) == len(members):
            new = _entry(fatbin.whole, entry, change.compress, buffers)
        elif kept:
            new = _smaller_group(fatbin.whole, entry, kept, change.compress, buffers)
        else:
            continue
        pieces.append(new if change.may_move else _with_header_of(entry.offset - end, new))
        end += pieces[-1].size
    body = joined(pieces)
    start = fatbin.whole.read(0, _LENGTH, "the fatbin header")
    written = joined((start, _U64.pack(body.size), body))
    return written if change.removed or written.size < fatbin.whole.size else fatbin.whole


def _with_header_of(size: int, entry: Region) -> Region:
    """Zeros at the end of its header fill the room of the entries that were removed before it."""
    (own_size,) = entry.unpack(_U32, _HEADER_SIZE, "an entry's header")
    if size >= 1 << 32:
        raise UnsupportedError("over 4 GiB would be removed in front of one entry")
    header = spliced(
        entry.sub(0, own_size, "its header"), [overwrite(_HEADER_SIZE, _U32.pack(size))]
    )
    return joined((padded(header, size), entry.rest(own_size)))


def _header_of(fatbin: Region, entry: Child) -> bytes:
    assert entry.header is not None
    return fatbin.read(entry.header.offset - fatbin.offset, entry.header.size, "an entry's header")


def identity_of(fatbin: Region, entry: Child) -> bytes:
    """An entry's header without what tells where and how its payload is stored."""
    header = _header_of(fatbin, entry)
    (flags,) = _U64.unpack_from(header, _FLAGS)
    kept = header[:_HEADER_SIZE], header[_OPTIONS:_FLAGS], header[_FLAGS + 8 : _DECODED_SIZE]
    return b"".join(
        (*kept, _U64.pack(flags & ~_CODEC_FLAGS), header[_DECODED_SIZE + 8 :].rstrip(b"\0"))
    )


def _entry(fatbin: Region, entry: Child, compress: bool, buffers: Buffers) -> Region:
    header, stored = _header_of(fatbin, entry), fatbin.sub(entry.offset, entry.size, "an entry")
    codec = entry.encoding.codec if entry.encoding else "none"
    known = entry.kind in KERNEL_KINDS or isinstance(entry.reader, Listed)
    if compress and known and codec in ("none", "lz4"):
        decoded = buffers.decoded(entry.encoding, stored)
        smaller = _encoded(header, decoded, "zstd", _LEVEL, buffers)
        if smaller.size < len(header) + stored.size:
            return smaller
    return joined((header, stored))


def _encoded(old_header: bytes, data: Region, codec: str, level: int, buffers: Buffers) -> Region:
    header = bytearray(old_header)
    stream = data
    if codec == "zstd":
        stream = buffers.stash(zstd_frame(data, level))
        (flags,) = _U64.unpack_from(header, _FLAGS)
        _U64.pack_into(header, _FLAGS, flags & ~_CODEC_FLAGS | _ZSTD_FLAG)
    elif codec == "lz4":
        from lz4.block import compress

        stream = buffers.stash([compress(data.read_all(), "high_compression", store_size=False)])
    if codec != "none":
        _U32.pack_into(header, _STREAM_SIZE, stream.size)
        _U64.pack_into(header, _DECODED_SIZE, data.size)
    stored_size = align_up(stream.size, ALIGNMENT)
    _U64.pack_into(header, _STORED_SIZE, stored_size)
    return joined((bytes(header), padded(stream, stored_size)))


def _smaller_group(
    fatbin: Region, group: Child, kept: list[Child], compress: bool, buffers: Buffers
) -> Region:
    """A group compresses its members as one, so those that stay are compressed again."""
    old_header = _header_of(fatbin, group)
    blob = buffers.decoded(group.encoding, fatbin.sub(group.offset, group.size, "a group"))
    table, payloads, offset = bytearray(), [], 0
    for member in kept:
        row = bytearray(_header_of(fatbin, member))
        _U32.pack_into(row, _HEADER_SIZE, offset)
        table += row
        payload = blob.sub(member.offset, member.size, "a group's member")
        payloads.append(padded(payload, align_up(member.size, ALIGNMENT)))
        offset += payloads[-1].size
    (directory,) = _U32.unpack_from(old_header, _OPTIONS)
    header = bytearray(old_header[:directory])
    header += _PAIR.pack(len(kept), _PAIR.size + len(table)) + table
    _U32.pack_into(header, _HEADER_SIZE, len(header))
    codec = "zstd" if compress else group.encoding.codec if group.encoding else "none"
    for level in (_LEVEL, _BEST_LEVEL):
        written = _encoded(bytes(header), joined(payloads), codec, level, buffers)
        if written.size < len(old_header) + group.size:
            return written
    raise UnsupportedError("a group of fatbin entries would grow by losing a member")
