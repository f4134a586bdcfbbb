"""The records that the walk yields."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from gpuobj.model.errors import ERRORS_BY_CODE, ErrorCode, GpuobjError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitation, Limitations, limitation
from gpuobj.model.report import GpuObject, PtxArtifact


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

    path: str | None
    """As shown, such as `outer.whl!path/inside.so`; None for bytes and standard input."""
    depth: int = 0
    """0 for an input, and otherwise greater than that of the file which holds it."""
    named: bool = False
    """The caller named it, or it is the content of a compressed file that the caller named."""
    size: int | None = None
    format: str | None = None
    """None if it is not recognised, and so holds no GPU code that gpuobj could find."""
    is_archive: bool = False
    package: str | None = None
    examined_sections: int = 0
    unknown_section_names: int = 0
    limitations: Limitations = []
    error: Failure | None = None
    """Set if it could not be read at its root."""
    skimmed: bool = False
    """Its format is not known, and only its start was searched."""


_NO_FILE = FileInfo(None)


class Node(Struct):
    """One object, one file, or (for an archive member) both. Parents come before children.

    The objects of a file that is not an archive follow its node without interruption.
    """

    object: GpuObject | None = None
    file: FileInfo | None = None
    kernels: list[Kernel] = []
    ptx: PtxArtifact | None = None
    probed: Any = None
    abort: Failure | None = None
    """The current input ends here: it changed, or reading from it failed."""
    holder: FileInfo = field(default_factory=lambda: _NO_FILE)
    """The file that the node is or belongs to. A `Reading` fills it in."""
