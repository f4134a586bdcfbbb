"""What a format offers to the walk, and what it may yield.

A reader yields findings. It raises `MalformedError`, `UnsupportedError` or `CapacityError` when it
cannot go on, and yields a limitation when it can; whatever it yielded before raising is kept.
A container yields children and never calls their readers.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from gpuobj.binary.blocks import Blocks
from gpuobj.binary.codecs import Encoding
from gpuobj.binary.elf import GPU_ELF_START
from gpuobj.binary.region import Region
from gpuobj.formats.needs import Needs
from gpuobj.model.kernel import Kernel, Location
from gpuobj.model.limitations import Limitation, Limitations
from gpuobj.model.limits import Limits
from gpuobj.model.report import CudaTargetHeader, FoundBy, Producer


class Context(Struct, frozen=True):
    limits: Limits
    formats: "tuple[Format, ...]" = ()
    needs: Needs = Needs()
    scan: bool = True
    identity_only: bool = False
    """A code reader stops once it has yielded its `Identity`."""
    padded: bool = False
    """The container pads its payloads with NULs, which are no part of them."""


class Child(Struct):
    """An object that a container declares, at `offset` in the region that the reader was given."""

    kind: str
    offset: int
    size: int
    header: Location | None = None
    encoding: Encoding | None = None
    name: str | None = None
    """A member's path. A member without one, as in a .gz file, goes by its parent's."""
    target: str | None = None
    """In short form."""
    bundle_id: str | None = None
    raw_flags: str | None = None
    producer: Producer | None = None
    section_index: int | None = None
    section_name: str | None = None
    found_by: FoundBy = "declaration"
    relocatable: bool | None = None
    """None leaves it to the parent, and failing that to the payload."""
    compiled_only: bool = False
    """Compiled for a device link, which makes it relocatable unless an ancestor says otherwise."""
    padded: bool = False
    limitations: Limitations = []
    reader: "Reader | None" = None
    """Replaces the reader that the kind implies. It must survive pickling."""
    in_order: bool = False
    """The reader shares state with its siblings', so all run in one process, in order."""
    blocks: Blocks | None = None
    """In place of `encoding`, for a member that can be read by range although it is compressed."""
    links: Sequence[str] = ()
    """The further names that hard links give a member."""

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def decoded_size(self) -> int:
        """The stored size, where no other is declared."""
        return (self.encoding and self.encoding.decoded_size) or self.size


class Identity(Struct, frozen=True):
    """What a code object says of itself. A later one replaces an earlier one."""

    target: str | None
    """As the payload spells it."""
    producer: Producer | None = None
    cuda_header: CudaTargetHeader | None = None
    relocatable: bool = False


class PtxText(Struct, frozen=True):
    """The module's text, which starts at offset 0. Yielded only if `Needs.ptx_text`."""

    text: str


class SectionCount(Struct, frozen=True):
    """How many section headers a host has, and how many of them have no readable name."""

    examined: int
    unnamed: int


Observation: TypeAlias = Child | Kernel | Identity | PtxText | SectionCount | Limitation
"""The walk fills in a kernel's id, object id and target."""
Reader: TypeAlias = Callable[[Region, Context], Iterator[Observation]]
Sniffer: TypeAlias = Callable[[Region], bool]
"""Uses only `head` and `peek`, since the region's size may not be known yet."""


class FileFormat(Struct, frozen=True):
    """A host or an archive: a file whose children are listed, and which has no row itself."""

    name: str
    sniff: Sniffer
    read: Reader
    is_archive: bool = False
    extent: Callable[[Region, Limits], int] | None = None
    """Where its own bytes end, for formats to which installers append an archive."""


class ContainerFormat(Struct, frozen=True):
    """A container of GPU code. It says where it ends, so several can stand back to back."""

    name: str
    kind: str
    magic: bytes
    frame: Callable[[Region, int, Context], Child]
    """Describes the container whose magic is at this offset; the next one follows its `end`."""
    read: Reader
    scanned: bool = True
    """Whether the signature scan looks for it."""
    holds: Literal["alternatives", "one-or-alternatives", "loose-code"] = "loose-code"
    """Whether its images are builds of one source, of which a GPU needs one.

    With `one-or-alternatives`, a container for a single target counts as loose code, since its
    tools also write one container for each target.
    """
    is_sound: Callable[[Region, Context], bool] | None = None
    """For the scan: whether reading it would give entries and no failure, if that is quicker."""

    def sniff(self, region: Region) -> bool:
        return region.head.startswith(self.magic)


class CodeFormat(Struct, frozen=True):
    """A code object. Its name is its kind. Without a reader it is listed and not decoded."""

    name: str
    sniff: Sniffer
    read: Reader | None = None
    measure: Callable[[Region, Limits], int] | None = None
    """The length of the object that starts the region, for formats that the scan looks for."""
    general_purpose: bool = False
    """Not only GPUs use it, so a file counts only if the user names it."""
    signature: bytes = GPU_ELF_START
    """What the scan looks for."""
    locate: Callable[[Region, int, Limits], tuple[int, int]] | None = None
    """In place of `measure`: the range of an object that may start before its signature."""
    names: Callable[[Iterator[bytes], Identity], Sequence[str] | None] | None = None
    """Its kernels' names, at less cost than reading it. It is given piece by piece.

    None if it must be read after all, as when it may not be what its container declares.
    """


Format: TypeAlias = FileFormat | ContainerFormat | CodeFormat


class Listed(Struct, frozen=True):
    """A reader for children that were declared outside their container's own bytes."""

    children: tuple[Child, ...] = ()

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        return iter(self.children)


def recognise(region: Region, formats: tuple[Format, ...]) -> Format | None:
    for candidate in formats:
        if candidate.sniff(region):
            return candidate
    return None


def code_kind(payload: Region, context: Context) -> str | None:
    """The kind of code that these bytes are, if any."""
    code = (each for each in context.formats if isinstance(each, CodeFormat))
    return next((each.name for each in code if each.sniff(payload)), None)
