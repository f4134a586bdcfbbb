"""ROCm's kpack archives, which hold the code objects that were moved out of libraries."""

from collections.abc import Iterator
from struct import Struct as Layout

from msgspec import Struct
from msgspec.msgpack import Decoder

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.region import Region
from gpuobj.formats.amd.bundle import refuse_heavy_overlap
from gpuobj.formats.amd.messages import Count, decode
from gpuobj.formats.base import Child, ContainerFormat, Context, Observation
from gpuobj.gpus.targets import parse_amd
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import failure, limitation
from gpuobj.model.limits import Limits, RecordBudget

_HEADER = Layout("<4xIQ")
_LENGTH = Layout("<I")
_LARGEST_REFERENCE = 1 << 16
_PATHS_NAMED = 8


class _Blob(Struct, gc=False):
    offset: Count
    size: Count


class _TocEntry(Struct, gc=False):
    ordinal: Count
    type: str = "hsaco"
    original_size: Count | None = None


class _Index(Struct):
    toc: dict[str, dict[str, _TocEntry]]
    compression_scheme: str = "none"
    blobs: list[_Blob] = []
    zstd_offset: Count = 0
    zstd_size: Count = 0


class Reference(Struct):
    kernel_name: str
    kpack_search_paths: list[str]


def _index_offset(archive: Region) -> int:
    version, offset = archive.unpack(_HEADER, 0, "the kpack header")
    if version != 1:
        raise UnsupportedError(f"the kpack archive has version {version}; gpuobj reads 1")
    if offset < _HEADER.size:
        raise MalformedError("the kpack index lies over the header")
    archive.require(offset, 1, "the kpack index")
    return int(offset)


def _frame(region: Region, offset: int, context: Context) -> Child:
    """The index runs to the end of the file, so nothing can follow an archive."""
    _index_offset(region.rest(offset))
    return Child("kpack", offset, region.size - offset, region.location(offset, _HEADER.size))


def _read(region: Region, context: Context) -> Iterator[Observation]:
    limits, stored = context.limits, region.rest(_index_offset(region))
    limits.check("note_bytes", stored.size, "bytes of kpack index")
    index = decode(Decoder(_Index), stored.read_all(), "the kpack index", RecordBudget(limits))
    limits.check("entries", sum(map(len, index.toc.values())), "kpack entries")
    blobs = _blobs(region, index, limits)
    header, payload_bytes = stored.location(0, stored.size), 0
    for name, by_target in index.toc.items():
        limits.check("bundle_id_bytes", len(name), "characters of a kpack entry's name")
        for target_id, entry in by_target.items():
            try:
                child = _child(region, entry, blobs, index.compression_scheme)
            except MalformedError as error:
                yield failure(MalformedError(f"{name!r} for {target_id!r}: {error.message}"))
                continue
            payload_bytes += child.size
            refuse_heavy_overlap(payload_bytes, region.size)
            target = parse_amd(target_id)
            child.name, child.target, child.header = name, str(target) if target else None, header
            yield child


def _blobs(region: Region, index: _Index, limits: Limits) -> list[_Blob]:
    if index.compression_scheme == "none":
        return index.blobs
    if index.compression_scheme != "zstd-per-kernel":
        raise UnsupportedError(
            f"the kpack compression scheme {index.compression_scheme[:64]!r} is unknown"
        )
    what = "the kpack frame table"
    frames = region.sub(index.zstd_offset, index.zstd_size, what)
    (count,) = frames.unpack(_LENGTH, 0, what)
    frames.require(_LENGTH.size, count * _LENGTH.size, what)
    limits.check("entries", count, "kpack frames")
    blobs: list[_Blob] = []
    position = _LENGTH.size
    # A broken length costs the frames from there on; their entries then report it.
    while len(blobs) < count and frames.holds(position, _LENGTH.size):
        (size,) = frames.unpack(_LENGTH, position, what)
        position += _LENGTH.size
        if frames.holds(position, size):
            blobs.append(_Blob(index.zstd_offset + position, size))
        position += size
    return blobs


def _child(region: Region, entry: _TocEntry, blobs: list[_Blob], scheme: str) -> Child:
    if entry.ordinal >= len(blobs):
        raise MalformedError(f"the archive has no readable payload number {entry.ordinal}")
    blob = blobs[entry.ordinal]
    region.require(blob.offset, blob.size, "the payload")
    child = Child("amdgpu", blob.offset, blob.size)
    if scheme != "none":
        child.encoding = Encoding("zstd", decoded_size=entry.original_size)
    if entry.type != "hsaco":
        child.kind = "unknown"
        child.limitations.append(
            limitation("unsupported", f"the entry has the unknown type {entry.type[:64]!r}")
        )
    return child


def read_reference(region: Region) -> Reference:
    """The content of a `.rocm_kpack_ref` section."""
    what, data = "the kpack reference", region.peek(0, _LARGEST_REFERENCE)
    try:
        return decode(Decoder(Reference), _without_padding(data), what, RecordBudget(Limits()))
    except UnsupportedError as error:
        raise MalformedError(error.message) from None


def describe_reference(region: Region) -> str:
    """Where such a section says the code is, as a clause: "it should be in ..."."""
    reference = read_reference(region)
    paths = reference.kpack_search_paths
    named = " or ".join(paths[:_PATHS_NAMED]) + (" or others" if paths[_PATHS_NAMED:] else "")
    where = f"the kpack archive {named} (relative to this file)" if paths else "a kpack archive"
    return f"it should be in {where}, under the name {reference.kernel_name}"


def _without_padding(data: bytes) -> bytes:
    """The record ends in a string or a list of them, never in a NUL of its own."""
    return data.rstrip(b"\0")


KPACK = ContainerFormat("kpack", "kpack", b"KPAK", _frame, _read, scanned=False)
