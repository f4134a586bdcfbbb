"""LLVM offload binaries, as OpenMP and clang's new driver put in `.llvm.offloading`."""

from collections.abc import Iterator
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.codecs import ZSTD_MAGIC, Encoding, zstd_frame_sizes
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.amd.bundle import payload_kind, refuse_heavy_overlap
from gpuobj.formats.base import Child, ContainerFormat, Context, Observation, recognise
from gpuobj.gpus.targets import parse_target
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import failure, limitation

_HEADER = Layout("<4xIQQQ")
_INFLATED_SIZE = Layout("<32xQ")
"""The header of version 3. The size includes the header, and is 0 unless the rest is compressed."""
_ENTRY = Layout("<4xIQQQQ")
# A key's offset and a value's offset; version 2 adds the value's size.
_STRINGS = {1: Layout("<QQ"), 2: Layout("<QQQ"), 3: Layout("<QQQ")}
_WITHOUT_IMAGE = 1
_ARCH_KEY = b"arch\0"
_LONGEST_ARCH = 256


def _frame(region: Region, offset: int, context: Context) -> Child:
    version, size, first, count = region.unpack(_HEADER, offset, "the offload binary's header")
    if version not in _STRINGS:
        raise UnsupportedError(f"the offload binary has version {version}; gpuobj reads 1 to 3")
    if size < _HEADER.size:
        raise MalformedError(f"the offload binary's size of {size} is less than its header's")
    header_size = _INFLATED_SIZE.size if version >= 3 else _HEADER.size
    binary = region.sub(offset, size, "the offload binary")
    child = Child("offload-binary", offset, size, binary.location(0, header_size))
    if version >= 3 and (inflated := binary.unpack(_INFLATED_SIZE, 0, "its header")[0]):
        if first != header_size or inflated < header_size:
            raise MalformedError("the compressed offload binary's header contradicts itself")
        child.offset, child.size = offset + header_size, size - header_size
        child.encoding = _encoding(binary.rest(header_size), inflated - header_size)
        child.reader = _Directory(version, first, count, base=header_size)
    return child


def _encoding(body: Region, size: int) -> Encoding:
    if body.head.startswith(ZSTD_MAGIC):
        return Encoding("zstd", decoded_size=size, stream_size=zstd_frame_sizes(body)[0])
    return Encoding("zlib", decoded_size=size)


def _read(region: Region, context: Context) -> Iterator[Observation]:
    region = region.sub(0, _frame(region, 0, context).size, "the offload binary")
    version, _, first, count = region.unpack(_HEADER, 0, "the offload binary's header")
    # In version 1 the field holds the size of the only entry.
    return _Directory(version, first, 1 if version == 1 else count)(region, context)


class _Directory(Struct, frozen=True):
    version: int
    first: int
    count: int
    base: int = 0
    """The offset, as entries count it, at which the region starts."""

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        if not self.count:
            raise MalformedError("the offload binary has no entries")
        first, row = self.first - self.base, _STRINGS[self.version]
        region.require(first, self.count * _ENTRY.size, "the offload binary's directory")
        context.limits.check("entries", self.count, "offload entries")
        strings = image_bytes = 0
        for index, entry in enumerate(region.table(_ENTRY, first, self.count, "the directory")):
            flags, table, string_count, offset, size = entry
            if self.version > 1 and flags & _WITHOUT_IMAGE:
                continue
            table, offset = table - self.base, offset - self.base
            try:
                image = region.sub(offset, size, f"image {index}")
                region.require(table, string_count * row.size, "a string table")
                strings, image_bytes = strings + string_count, image_bytes + size
                context.limits.check("records", strings, "strings")
                refuse_heavy_overlap(image_bytes, region.size)
                arch = self._arch(region, region.table(row, table, string_count, "strings"))
            except MalformedError as error:
                yield failure(error)
                continue
            child = _image(image, offset, arch, context)
            child.header = region.location(first + index * _ENTRY.size, _ENTRY.size)
            yield child

    def _arch(self, region: Region, strings: Iterator[tuple[int, ...]]) -> str:
        for key, value, *size in strings:
            if region.peek(key - self.base, len(_ARCH_KEY)) != _ARCH_KEY:
                continue
            if size:
                text = region.read(value - self.base, min(size[0], _LONGEST_ARCH), "an arch")
                return text_of(text.rstrip(b"\0"))
            return text_of(region.cstring(value - self.base, _LONGEST_ARCH, "an image's arch"))
        return ""


def _image(image: Region, offset: int, arch: str, context: Context) -> Child:
    """The kind comes from the bytes, as packagers often declare none."""
    found = recognise(image, context.formats)
    kind = found.kind if isinstance(found, ContainerFormat) else payload_kind(image, context)
    child = Child(kind, offset, image.size, padded=kind == "ptx")
    if isinstance(found, ContainerFormat):
        child.reader = _read_container
    elif kind != "host" and (target := parse_target(arch)):
        child.target = str(target)
    if kind == "bitcode":
        child.relocatable = True
    if kind == "unknown":
        child.limitations.append(limitation("unsupported", "the image is in an unknown format"))
    return child


def _read_container(image: Region, context: Context) -> Iterator[Observation]:
    found = recognise(image, context.formats)
    assert isinstance(found, ContainerFormat)
    framed = found.frame(image, 0, context)
    if framed.offset or framed.encoding:
        yield framed
    else:
        yield from found.read(image.sub(0, framed.size, "the image"), context)


OFFLOAD_BINARY = ContainerFormat(
    "offload-binary",
    "offload-binary",
    b"\x10\xff\x10\xad",
    _frame,
    _read,
    scanned=False,
    holds="one-or-alternatives",
)
