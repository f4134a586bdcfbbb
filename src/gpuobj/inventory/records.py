"""What judging needs to know of a file, wherever that knowledge comes from."""

from msgspec import Struct

from gpuobj.model.report import GpuObject

EXAMPLES = 3


class KernelSample(Struct, frozen=True, gc=False):
    """The kernels of one code object."""

    count: int
    names: tuple[str, ...] = ()
    """The first few, raw or demangled."""


class FileRecord(Struct):
    path: str | None
    package: str | None = None
    format: str | None = None
    problems: list[str] = []
    """Why the file may hold code that `objects` lacks: its error, and its own limitations."""
    objects: list[GpuObject] = []
    """Containers and code objects, parents first, without those of an archive's members."""
    kernels: dict[str, KernelSample] = {}
    """By object id. An object is absent unless it has kernels or is known to have none."""
