"""AOTriton's AKS2 files: the variants of one kernel, with their directory in one xz stream."""

from collections.abc import Iterator
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.amd.bundle import refuse_heavy_overlap
from gpuobj.formats.base import Child, ContainerFormat, Context, Observation
from gpuobj.model.errors import MalformedError

_HEADER = Layout("<4xIII")
# After the shared bytes and the threads of the launch: the image's range, and the name's length.
_ENTRY = Layout("<8xIII")
_DIRECTORY = "the AKS2 directory"


class _Images(Struct, frozen=True):
    """Reads the decoded stream, with what only the header tells."""

    count: int
    directory_size: int

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        directory = region.sub(0, self.directory_size, _DIRECTORY)
        directory.require(0, self.count * _ENTRY.size, _DIRECTORY)
        context.limits.check("entries", self.count, "AKS2 entries")
        position = image_bytes = 0
        for _ in range(self.count):
            offset, size, name_size = directory.unpack(_ENTRY, position, _DIRECTORY)
            header = directory.location(position, _ENTRY.size + name_size)
            context.limits.check("bundle_id_bytes", name_size, "bytes of an AKS2 entry's name")
            name = directory.read(position + _ENTRY.size, name_size, _DIRECTORY).rstrip(b"\0")
            position += header.size
            image_bytes += size
            refuse_heavy_overlap(image_bytes, region.size)
            # A variant that did not compile is listed without an image.
            if size:
                yield Child("amdgpu", directory.size + offset, size, header, name=text_of(name))
        if position != directory.size:
            raise MalformedError(f"{_DIRECTORY} is longer than its {self.count:,} entries")


def _frame(region: Region, offset: int, context: Context) -> Child:
    """The stream runs to the end of the file."""
    decoded_size, count, directory_size = region.unpack(_HEADER, offset, "the AKS2 header")
    if not directory_size:
        raise MalformedError("the AKS2 file has no directory")
    start = offset + _HEADER.size
    child = Child("aks2", start, region.size - start, region.location(offset, _HEADER.size))
    child.encoding = Encoding("xz", decoded_size=decoded_size)
    child.reader = _Images(count, directory_size)
    return child


def _read(region: Region, context: Context) -> Iterator[Observation]:
    yield _frame(region, 0, context)


AKS2 = ContainerFormat("aks2", "aks2", b"AKS2", _frame, _read, scanned=False, holds="loose-code")
