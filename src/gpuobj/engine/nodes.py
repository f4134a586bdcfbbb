"""The records that the walk yields."""

from collections.abc import Iterable, Sequence
from sys import intern
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct, field

from gpuobj.formats.hosts.linkage import Linkage
from gpuobj.model.errors import ERRORS_BY_CODE, ErrorCode, GpuobjError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitation, Limitations, limitation
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject, PtxArtifact
from gpuobj.packages.lists import PackageList
from gpuobj.packages.names import PackageName
from gpuobj.packages.notes import PackageNote

if TYPE_CHECKING:
    from gpuobj.formats.hosts.elf.registration import Registrations
else:
    Registrations = Any

Probed = TypeVar("Probed", covariant=True)
"""What a request's probe returns."""


class Failure(Struct, frozen=True):
    """An error as data."""

    code: ErrorCode
    message: str

    @classmethod
    def of(cls, error: GpuobjError) -> "Failure":
        return cls(error.code, error.message)

    @classmethod
    def first_in(cls, limitations: Iterable[Limitation]) -> "Failure | None":
        """The first limitation at which reading stopped."""
        for each in limitations:
            code = "unsupported" if each.code == "internal-error" else each.code
            if code in ERRORS_BY_CODE:
                return cls(ERRORS_BY_CODE[code].code, each.text)
        return None

    def as_limitation(self) -> Limitation:
        return limitation(self.code, self.message)

    def as_error(self, path: str | None) -> GpuobjError:
        return ERRORS_BY_CODE[self.code](f"{path}: {self.message}" if path else self.message)


class FileInfo(Struct):
    """A file on disk or in an archive."""

    path: NestedPath
    depth: int = 0
    """0 for an input, and otherwise greater than that of the file which holds it."""
    named: bool = False
    """The caller named it, or it is the content of a compressed file that the caller named."""
    size: int | None = None
    format: str | None = None
    """None if it is not recognised, and so holds no GPU code that gpuobj could find."""
    is_archive: bool = False
    package: PackageName | None = None
    """That of a member may be known only once its input has ended."""
    examined_sections: int = 0
    unknown_section_names: int = 0
    limitations: Limitations = []
    error: Failure | None = None
    """Set if it could not be read at its root."""
    skimmed: bool = False
    """Its format is not known, and only its start was searched."""
    linkage: Linkage | None = None
    registrations: "Registrations | None" = None
    package_list: PackageList | None = None
    """What it says, if it is a member that lists the files of a package."""
    cut_list: str | None = None
    """Its text, if it is the file in which a package lists what was pruned."""
    package_note: PackageNote | None = None
    links: tuple[NestedPath, ...] = ()
    """The further paths that hard links in its archive give it."""


_NO_FILE = FileInfo(NestedPath(None))


class KernelNames(Struct, frozen=True, gc=False):
    """The kernels of one code object."""

    count: int
    names: Sequence[str] = ()
    """Raw. An old index has only the first few, and a count needs none."""
    stubs: Sequence[str] | None = None
    """Those that only exit or trap; None unless that was asked and is known."""
    unregistered: Sequence[str] | None = None
    """Those that the host never registers, and so cannot launch; likewise."""
    without_decoding: bool = False
    """They are all of its kernels, although the object was not decoded whole."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel]) -> "KernelNames":
        if not kernels:
            return _NO_KERNELS
        known = any(kernel.stub is not None for kernel in kernels)
        stubs = [kernel.name for kernel in kernels if kernel.stub] if known else None
        return cls(len(kernels), [intern(kernel.name) for kernel in kernels], stubs)


_NO_KERNELS = KernelNames(0)


class Node(Struct, Generic[Probed]):
    """One object, one file, or (for an archive member) both. Parents come before children.

    The objects of a file that is not an archive follow its node without interruption.
    """

    object: GpuObject | None = None
    kernels: list[Kernel] = []
    file: FileInfo | None = None
    ptx: PtxArtifact | None = None
    names: KernelNames | None = None
    """In place of `kernels`, if the request wants no more."""
    probed: Probed | None = None
    abort: Failure | None = None
    """The current input ends here: it changed, or reading from it failed."""
    holder: FileInfo = field(default_factory=lambda: _NO_FILE)
    """The file that the node is or belongs to. A `Reading` fills it in."""
