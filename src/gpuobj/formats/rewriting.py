"""What a writer is given and what it returns. Like a reader, it opens no files."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.formats.base import Child, Observation
from gpuobj.model.errors import MalformedError
from gpuobj.model.limitations import Limitation

EntryPath = tuple[int, ...]
"""An entry's position in its container, then its position in a group if it is in one."""


class Buffers(Protocol):
    """Room for the bytes that a writer cannot describe as pieces of its input."""

    def decoded(self, encoding: Encoding | None, stored: Region) -> Region: ...

    def stash(self, chunks: Iterable[bytes]) -> Region: ...


class Change(NamedTuple):
    """What to do to one container."""

    removed: Collection[EntryPath] = ()
    compress: bool = False
    may_move: bool = True
    """Without it, each entry that stays keeps its offset."""


class Container(NamedTuple):
    """A fatbin or a bundle as its reader lists it."""

    whole: Region
    """As stored, header included."""
    frame: Child
    contents: Region
    """Decoded. The offsets of `entries` count here."""
    entries: list[Child]


ContainerWriter = Callable[[Container, Change, Buffers], Region]
"""Returns `whole` itself if there is nothing to change, and never anything larger."""


class UnknownLayoutError(Exception):
    """Why a host cannot be made smaller. Its containers can still be rewritten where they are."""


def children_of(findings: Iterable[Observation]) -> list[Child]:
    """A reader's children. A list with a gap in it is no basis for rewriting."""
    children = []
    for finding in findings:
        if isinstance(finding, Child):
            children.append(finding)
        elif isinstance(finding, Limitation) and finding.is_problem:
            raise MalformedError(finding.text)
    return children


def zstd_frame(data: Region, level: int, *, far_matches: bool = False) -> Iterator[bytes]:
    """One frame that states its size, with no checksum, as both vendors' tools write it."""
    import zstandard

    far = {"enable_ldm": True, "window_log": 27} if far_matches else {}
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=level, write_content_size=True, **far
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters)
    # Only one call over all the data gives the very bytes that nvcc writes.
    if data.size <= 64 * CHUNK:
        yield compressor.compress(data.read_all())
        return
    stream = compressor.compressobj(data.size)
    yield from map(stream.compress, data.chunks(CHUNK))
    yield stream.flush()
