"""Clang offload bundles: a directory of ids, then one payload for each."""

from collections.abc import Iterator
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.elf import elf_machine
from gpuobj.binary.region import Region
from gpuobj.formats.base import Child, ContainerFormat, Context, Observation, code_kind
from gpuobj.gpus.targets import parse_amd, parse_cuda
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import MIB, Limits

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_HEADER = Layout("<24sQ")
_RECORD = Layout("<QQQ")


class _DirectoryRecord(Struct, gc=False):
    id: str
    offset: int
    size: int
    record_offset: int
    record_end: int


def _read_entry(bundle: Region, position: int, limits: Limits) -> _DirectoryRecord:
    offset, size, id_size = bundle.unpack(_RECORD, position, "the bundle's directory")
    id_offset = position + _RECORD.size
    bundle.require(id_offset, id_size, "a bundle entry's id")
    limits.check("bundle_id_bytes", id_size, "bytes of a bundle entry's id")
    raw_id = bundle.read(id_offset, id_size, "a bundle entry's id")
    # Directories inside directories would make a signature scan read each record many times.
    if not raw_id or raw_id.endswith(b"\0") or BUNDLE_MAGIC in raw_id:
        raise MalformedError("a bundle entry has no valid id")
    try:
        entry_id = raw_id.decode()
    except UnicodeDecodeError:
        raise MalformedError("a bundle entry's id is not UTF-8") from None
    if size:
        bundle.require(offset, size, f"the bundle entry {entry_id!r}")
    return _DirectoryRecord(entry_id, offset, size, position, id_offset + id_size)


def _read_directory(bundle: Region, limits: Limits) -> list[_DirectoryRecord]:
    """At least one entry, and every payload within the region and behind the directory."""
    magic, count = bundle.unpack(_HEADER, 0, "the bundle's header")
    if magic != BUNDLE_MAGIC:
        raise MalformedError("the data is not an offload bundle")
    # The magic and then NULs is a string constant in any program that reads bundles.
    if not count:
        raise MalformedError("the bundle has no entries")
    bundle.require(_HEADER.size, count * _RECORD.size, "the bundle's directory")
    limits.check("entries", count, "bundle entries")
    entries, position = [], _HEADER.size
    for _ in range(count):
        entries.append(_read_entry(bundle, position, limits))
        position = entries[-1].record_end
    for entry in entries:
        if entry.size and entry.offset < position:
            raise MalformedError(f"the bundle entry {entry.id!r} lies over the directory")
    return entries


def refuse_heavy_overlap(payload_bytes: int, container_bytes: int) -> None:
    """Entries may share bytes, but not so as to multiply the work of reading them."""
    if payload_bytes > 8 * container_bytes + 16 * MIB:
        raise CapacityError("the entries overlap so much that they far exceed their container")


def _frame(region: Region, offset: int, context: Context) -> Child:
    entries = _read_directory(region.rest(offset), context.limits)
    directory_end = entries[-1].record_end
    end = max((e.offset + e.size for e in entries if e.size), default=directory_end)
    return Child("hip-bundle", offset, end, region.location(offset, directory_end))


def read_bundle(region: Region, context: Context) -> Iterator[Observation]:
    entries = _read_directory(region, context.limits)
    refuse_heavy_overlap(sum(entry.size for entry in entries), region.size)
    compiled = True
    for entry in entries:
        # An empty entry's offset is aligned like any other, which can put it past the end.
        offset = min(entry.offset, region.size)
        payload = region.sub(offset, entry.size, "a bundle entry")
        child = entry_for(entry.id, payload, offset, context, compiled=compiled)
        if child.kind in ("amdgpu", "bitcode"):
            compiled = child.kind == "amdgpu"
        child.header = region.location(entry.record_offset, entry.record_end - entry.record_offset)
        yield child


def entry_for(
    bundle_id: str, payload: Region, offset: int, context: Context, *, compiled: bool = True
) -> Child:
    """The entry with this id, whose payload is at `offset` in the caller's region.

    A payload deep in a compressed stream is not looked at: it is presumed to be a code object,
    or bitcode if the entries before it were not `compiled`.
    """
    child = Child("host", offset, payload.size, bundle_id=bundle_id)
    if bundle_id.partition("-")[0] == "host":
        return child
    target = parse_amd(bundle_id) or parse_cuda("sm_" + bundle_id.rpartition("-sm_")[2])
    child.target = str(target) if target else None
    if not payload.size or payload.is_near(0):
        child.kind = payload_kind(payload, context)
    else:
        child.kind = _presumed_kind(bundle_id, compiled)
    if child.kind == "bitcode":
        child.relocatable = True
    if child.kind == "unknown":
        what = "SYCL code" if bundle_id.startswith("sycl") else "data in an unknown format"
        child.limitations.append(
            limitation("unsupported", f"the entry holds {what if payload.size else 'no bytes'}")
        )
    return child


def payload_kind(payload: Region, context: Context) -> str:
    """OpenMP can offload to a CPU, so a device image may be host code."""
    return code_kind(payload, context) or ("host" if elf_machine(payload.head) else "unknown")


def _presumed_kind(bundle_id: str, compiled: bool) -> str:
    if "spirv" in bundle_id:
        return "spirv"
    if not compiled:
        return "bitcode"
    if "-nvptx" in bundle_id:
        return "cubin"
    return "amdgpu" if "-amd" in bundle_id or parse_amd(bundle_id) else "unknown"


BUNDLE = ContainerFormat(
    "hip-bundle", "hip-bundle", BUNDLE_MAGIC, _frame, read_bundle, holds="one-or-alternatives"
)
