"""What `extract`, `read_code_objects` and `disassemble` return."""

from typing import Literal

from msgspec import Struct

from gpuobj.analysis.listing.answer import KernelAnswer
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.inventory.answers import Listing
from gpuobj.model.kernel import Location


class Origin(Struct):
    path: str | None
    """The file that holds the object, such as `outer.whl!path/inside.so`."""
    object_id: str
    kind: str
    target: str | None
    relocatable: bool
    compression: str
    """How it was stored."""
    location: Location
    size: int
    """Of the extracted bytes."""
    sha256: str
    """Of the extracted bytes."""


class ExtractedObject(Origin):
    """A decoded code object, and where it came from."""

    data: bytes
    """Its bytes, decompressed."""


class ExtractedFile(Origin):
    """A code object that was written, and where it came from."""

    file: str
    """Its name in the output folder."""
    kernel: str | None = None
    """The raw name of the kernel, if the file holds only its instructions."""
    code_location: Location | None = None
    """Where those are in the decoded object."""


class Manifest(Listing[ExtractedFile]):
    """The content of `manifest.json`."""

    manifest_version: Literal[1] = 1
    """The version of this format."""


class Disassembly(KernelAnswer):
    """`rows` has the one copy of the kernel that `text` is of; `symbols`, of anything else."""

    text: str | None = None
    """As the tool printed it, so it may hold any character of the input."""
    tool: str | None = None
    """The disassembler's path; null for PTX, which needs none."""
    other_targets: list[str] = []
    """The selectors for the kernel's other copies; PTX goes by `compute_90`."""
    copies: int = 0
    """How many of the selected code objects hold the kernel."""


class DisassembledSymbol(SymbolRow, gc=False):
    """One copy of a kernel or device function, with its instructions."""

    text: str | None
    """Its instructions. Null if the tool could not read them; its file has a limitation then."""
    tool: str | None = None
    """The disassembler's path; null for PTX."""
