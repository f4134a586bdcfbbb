"""Writes an offload bundle again, with fewer entries or compressed."""

import hashlib
from collections.abc import Iterator
from struct import Struct as Layout

from gpuobj.binary.region import Region, align_up
from gpuobj.binary.splice import CHUNK, Piece, joined, zeros
from gpuobj.formats.amd.bundle import BUNDLE_MAGIC
from gpuobj.formats.base import Child
from gpuobj.formats.rewriting import Buffers, Change, Container, zstd_frame
from gpuobj.model.errors import UnsupportedError

ALIGNMENT = 4096
"""Also how much the HIP runtime copies from the start of a bundle, whatever its size."""
_COUNT, _RECORD = Layout("<Q"), Layout("<QQQ")
_CCOB_START = Layout("<4sHH")
# The total size and the decoded size. Version 1 has only the second.
_CCOB_SIZES = {1: Layout("<I"), 2: Layout("<II"), 3: Layout("<QQ")}
_HASH_SIZE = 8
_ZLIB, _ZSTD = 0, 1
# The one version that every runtime reads, if it reads any.
SAFEST_VERSION = 2
# The bundler's own level, and one that beats any that a build is likely to have asked for.
_LEVEL, _BEST_LEVEL = 3, 19


def write_bundle(bundle: Container, change: Change, buffers: Buffers) -> Region:
    kept = [each for at, each in enumerate(bundle.entries) if (at,) not in change.removed]
    encoding, producer = bundle.frame.encoding, bundle.frame.producer
    if encoding is None:
        plain = _plain(bundle, kept, may_move=change.may_move) if change.removed else bundle.whole
        if change.compress and plain.size < 1 << 32 and all(map(_is_found_compressed, kept)):
            packed = _compressed(plain, SAFEST_VERSION, _ZSTD, _LEVEL, buffers)
            return packed if packed.size < plain.size else plain
        return plain
    if not change.removed:
        return bundle.whole
    # The version and the codec stay, so the same runtimes read it.
    assert producer is not None
    assert producer.ccob_version is not None
    method = _ZSTD if encoding.codec == "zstd" else _ZLIB
    for level in (_LEVEL, _BEST_LEVEL):
        packed = _compressed(_plain(bundle, kept), producer.ccob_version, method, level, buffers)
        if packed.size <= bundle.whole.size:
            return packed
    raise UnsupportedError("a compressed bundle would grow by losing an entry")


def _is_found_compressed(entry: Child) -> bool:
    """The first runtimes that read compressed bundles ask them only for `hipv4-` ids."""
    return (entry.bundle_id or "").startswith(("host-", "hipv4-"))


def _plain(bundle: Container, kept: list[Child], *, may_move: bool = True) -> Region:
    """The payloads keep their order and alignment, and those that shared bytes still do."""
    offsets = [entry.offset for entry in bundle.entries if entry.size]
    alignment = min([ALIGNMENT, *(offset & -offset for offset in offsets)])
    ids = [(entry.bundle_id or "").encode() for entry in kept]
    end = len(BUNDLE_MAGIC) + _COUNT.size + sum(_RECORD.size + len(each) for each in ids)
    places = {(0, 0): align_up(end, alignment)}
    payloads: list[Piece] = []
    for offset, size in sorted({(entry.offset, entry.size) for entry in kept if entry.size}):
        places[offset, size] = start = align_up(end, alignment) if may_move else offset
        if start < end:
            raise UnsupportedError("the entries of a bundle overlap")
        payloads += zeros(start - end), bundle.contents.sub(offset, size, "a bundle entry")
        end = start + size
    directory = [BUNDLE_MAGIC, _COUNT.pack(len(kept))]
    for entry, raw_id in zip(kept, ids, strict=True):
        place = places.get((entry.offset, entry.size), places[0, 0])
        directory += _RECORD.pack(place, entry.size, len(raw_id)), raw_id
    written = joined((b"".join(directory), *payloads))
    if written.size > bundle.contents.size:
        raise UnsupportedError("the entries of a bundle overlap")
    return written


def _compressed(plain: Region, version: int, method: int, level: int, buffers: Buffers) -> Region:
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in plain.chunks(CHUNK):
        digest.update(chunk)
    chunks = zstd_frame(plain, level, far_matches=True) if method == _ZSTD else _zlib(plain)
    stream, layout = buffers.stash(chunks), _CCOB_SIZES[version]
    total = _CCOB_START.size + layout.size + _HASH_SIZE + stream.size
    sizes = layout.pack(plain.size) if version == 1 else layout.pack(total, plain.size)
    start = _CCOB_START.pack(b"CCOB", version, method)
    return joined((start + sizes + digest.digest()[:_HASH_SIZE], stream))


def _zlib(plain: Region) -> Iterator[bytes]:
    from zlib_ng import zlib_ng

    stream = zlib_ng.compressobj(9)
    yield from map(stream.compress, plain.chunks(CHUNK))
    yield stream.flush()
