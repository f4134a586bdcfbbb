"""The fatbin: one translation unit's images, each for one target."""

from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.codecs import Codec, Encoding
from gpuobj.binary.region import Region, align_up
from gpuobj.formats.base import Child, ContainerFormat, Context, Listed, Observation
from gpuobj.formats.nvidia.build_facts import entry_producer
from gpuobj.gpus.targets import CudaTarget
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError, UnsupportedError
from gpuobj.model.limitations import failure, limitation
from gpuobj.model.limits import Limits
from gpuobj.model.report import Producer

_MAGIC = b"\x50\xed\x55\xba"
_HEADER = Layout("<4sHHQ")
_ENTRY = Layout("<H2xIQIIHHIIIQ8xQ")
_SIZES = Layout("<4xIQ")
_LONGEST_OPTIONS = 4096
_PAIR = Layout("<II")

_RELOCATABLE_PTX, _GROUP = 0x40, 0x100
_KINDS = {0x01: "ptx", 0x02: "cubin", 0x08: "lto-ir", _RELOCATABLE_PTX: "ptx", 0x80: "tile-ir"}
_CODECS: dict[int, Codec] = {0x2000: "lz4", 0x8000: "zstd"}
_CODEC_FLAGS = 0xF000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_SUFFIX_FLAGS = 0x300000
_IS_COMPILED_ONLY = attrgetter("compiled_only")


class _EntryHeader(Struct, frozen=True, gc=False):
    kind: int
    header_size: int
    """In a group's member, its offset in the group's decoded bytes instead."""
    stored_size: int
    compressed_size: int
    options_offset: int
    minor: int
    major: int
    sm: int
    identifier_offset: int
    identifier_size: int
    flags: int
    decoded_size: int


def _frame(region: Region, offset: int, context: Context) -> Child:
    size = _declared_size(region, offset)
    child = Child("cuda-fatbin", offset, size, region.location(offset, _HEADER.size))
    if not region.holds(offset, size):
        # Kept, so that the entries before the cut are still read.
        child.size = region.size - offset
        message = f"the fatbin is truncated: {child.size:,} of its {size:,} bytes are there"
        child.limitations.append(limitation("malformed", message))
    return child


def _declared_size(region: Region, offset: int) -> int:
    magic, version, header_size, size = region.unpack(_HEADER, offset, "the fatbin header")
    if magic != _MAGIC:
        raise MalformedError("the data is not a fatbin")
    if version != 1:
        raise UnsupportedError(f"fatbin version {version} is not known")
    if header_size != _HEADER.size:
        raise MalformedError(f"the fatbin header claims to be {header_size} bytes long")
    return int(header_size + size)


def _read(region: Region, context: Context) -> Iterator[Observation]:
    children: list[Child] = []
    try:
        children.extend(_entries(region, context))
    except CONTENT_ERRORS as error:
        yield failure(error)
    # Only PTX records its options, and the cubins beside it are compiled with the same.
    if any(map(_IS_COMPILED_ONLY, children)):
        for child in children:
            child.compiled_only = True
    yield from children


def _is_sound(region: Region, context: Context) -> bool:
    return bool(list(_headers(region, context)))


def _headers(region: Region, context: Context) -> Iterator[tuple[int, _EntryHeader]]:
    end = min(_declared_size(region, 0), region.size)
    _refuse_too_many(region, end, context.limits)
    offset = _HEADER.size
    while offset < end:
        entry = _EntryHeader(*region.unpack(_ENTRY, offset, "a fatbin entry's header"))
        if entry.header_size < _ENTRY.size:
            raise MalformedError(f"a fatbin entry's header is only {entry.header_size} bytes long")
        region.require(offset, entry.header_size + entry.stored_size, "a fatbin entry")
        yield offset, entry
        offset += entry.header_size + entry.stored_size


def _refuse_too_many(region: Region, end: int, limits: Limits) -> None:
    """No field holds the count, and listing a million entries costs far more than counting them."""
    offset, count = _HEADER.size, 0
    # Most fatbins are too short to hold so many, and are not walked at all.
    while count + (end - offset) // _ENTRY.size > limits.entries and offset + _ENTRY.size <= end:
        count += 1
        if count > limits.entries:
            limits.check("entries", count, "fatbin entries")
        header_size, stored_size = region.unpack(_SIZES, offset, "a fatbin entry's header")
        if header_size < _ENTRY.size:
            return
        offset += header_size + stored_size


def _entries(region: Region, context: Context) -> Iterator[Child]:
    for offset, entry in _headers(region, context):
        header = region.sub(offset, entry.header_size, "a fatbin entry's header")
        child = _child(entry, header, offset + entry.header_size)
        if entry.kind == _GROUP:
            members: list[Child] = []
            try:
                members.extend(_members(entry, header, context))
            except CONTENT_ERRORS as error:
                child.limitations.append(failure(error))
            child.reader = Listed(tuple(members))
            child.compiled_only = any(map(_IS_COMPILED_ONLY, members))
        yield child


@lru_cache(maxsize=256)
def _target_and_flags(sm: int, flags: int) -> tuple[str | None, str]:
    target = CudaTarget(sm, _SUFFIXES.get(flags & _SUFFIX_FLAGS, ""))
    return str(target) if sm else None, hex(flags)


def _child(entry: _EntryHeader, header: Region, offset: int) -> Child:
    kind = "cuda-group" if entry.kind == _GROUP else _KINDS.get(entry.kind, "unknown")
    child = Child(kind, offset, entry.stored_size, header.location(0, header.size))
    child.target, child.raw_flags = _target_and_flags(entry.sm, entry.flags)
    child.padded = True
    if marker := entry.flags & _CODEC_FLAGS:
        # LTO-IR is scrambled, whichever codec it names.
        codec = "unsupported" if kind == "lto-ir" else _CODECS.get(marker, "unsupported")
        child.encoding = Encoding(codec, marker, entry.decoded_size, entry.compressed_size or None)
    if kind == "ptx":
        child.producer = Producer(ptx_isa=f"{entry.major}.{entry.minor}")
        child.compiled_only = b"--compile-only" in header.peek(_ENTRY.size, _LONGEST_OPTIONS)
    if kind != "cubin" or entry.identifier_offset:
        child.producer = entry_producer(child.producer, kind, header)
    if kind == "lto-ir" or entry.kind == _RELOCATABLE_PTX:
        child.relocatable = True
    if kind == "unknown":
        message = f"fatbin entries of kind {entry.kind:#x} are listed, not decoded"
        child.limitations.append(limitation("unsupported", message))
    return child


def _members(group: _EntryHeader, header: Region, context: Context) -> Iterator[Child]:
    """A group's directory is in its header, so its targets are known without decoding it."""
    count, size = header.unpack(_PAIR, group.options_offset, "a group's directory")
    if not count:
        raise MalformedError("the group has no members")
    context.limits.check("entries", count, "members of a group")
    table = header.sub(group.options_offset, size, "a group's directory")
    offset = _PAIR.size
    for _ in range(count):
        rest = table.rest(min(offset, table.size))
        member = _EntryHeader(*rest.unpack(_ENTRY, 0, "a group member's header"))
        if member.kind == _GROUP:
            raise MalformedError("a group is a member of a group")
        length = _member_header_size(member, rest)
        yield _child(member, rest.sub(0, length, "a group member's header"), member.header_size)
        offset += length


def _member_header_size(member: _EntryHeader, header: Region) -> int:
    """No field holds it: the header ends after the last thing that it points at."""
    ends = [_ENTRY.size]
    if member.identifier_offset:
        ends.append(member.identifier_offset + member.identifier_size + 1)
    if member.options_offset:
        start, size = header.unpack(_PAIR, member.options_offset, "a group member's options")
        ends += [member.options_offset + _PAIR.size, start + size + 1]
    return align_up(max(ends), 8)


FATBIN = ContainerFormat(
    "cuda-fatbin", "cuda-fatbin", _MAGIC, _frame, _read, holds="alternatives", is_sound=_is_sound
)
