"""What to read: the selection, the facts needed, and how to run."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypedDict

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.engine.nodes import Probed
from gpuobj.formats.base import Child
from gpuobj.formats.needs import Needs
from gpuobj.gpus.targets import selects
from gpuobj.model.kernel import Kernel
from gpuobj.model.limits import Limits
from gpuobj.model.report import Analysis, GpuObject
from gpuobj.system.files import Folders

NOTHING_EXTRA = Needs(details=False, sources=False, digests=False, ptx_text=False, demangling=False)
LinkageScope = Literal["none", "of-gpu-code", "of-all"]


class Progress(NamedTuple):
    """How many bytes of the inputs are dealt with."""

    done: int
    total: int


class CancelSignal(Protocol):
    """A `threading.Event`, or anything like one."""

    def is_set(self) -> bool: ...


class ReadOptions(TypedDict, total=False):
    """The keyword arguments that every function which reads binaries accepts."""

    scan: bool
    """Also look outside the named sections. On by default."""
    jobs: int | None
    """Worker processes; by default one per core, up to 16. With 1, the reading stays here."""
    limits: Limits
    progress: Callable[[Progress], None] | None
    cancel: CancelSignal | None
    """Once it is set, the call raises `CancelledError`."""
    roots: Folders | None
    """Read only inside this folder or these folders, symlinks resolved."""


class Selection(Struct, frozen=True):
    """Which code objects to decode. An empty field selects all."""

    targets: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    object_ids: frozenset[str] = frozenset()
    """A container's id selects all that is in it."""

    def covers(self, kind: str, target: str | None) -> bool:
        if self.kinds and kind not in self.kinds:
            return False
        return not self.targets or any(selects(each, target, kind) for each in self.targets)

    def covers_id(self, object_id: str) -> bool:
        if not self.object_ids:
            return True
        while object_id and object_id not in self.object_ids:
            object_id = object_id.rpartition(".")[0]
        return bool(object_id)


class Visit(Struct, frozen=True):
    """One object or file while its bytes are at hand. The regions die when the probe returns."""

    object: GpuObject | None
    """None for an input file itself."""
    stored: Region
    decoded: Region | None
    """None if the bytes are compressed and were not decoded whole."""
    children: Sequence[Child]
    kernels: Sequence[Kernel]
    selected: bool
    """Whether this is a code object that the request selects."""
    limits: Limits


class Request(Struct, Generic[Probed], frozen=True):
    """Travels to the workers, so its functions must survive pickling."""

    analysis: Analysis = "inventory"
    selection: Selection = Selection()
    needs: Needs = NOTHING_EXTRA
    payloads: bool = False
    """Decode the selected code objects even in an inventory, for the probe."""
    choose: Callable[[Sequence[Child]], Collection[int]] | None = None
    """Narrows the selection: given the children of a container or file, the positions to keep."""
    whole: Callable[[Sequence[Child]], Collection[int]] | None = None
    """Likewise, the positions to decode whole. Of the rest, the kernels' names are enough."""
    probe: Callable[[Visit], Probed | None] | None = None
    """Runs where the bytes are; what it returns comes back as `Node.probed`.

    What it raises about a code object becomes that object's limitation.
    """
    probes_everything: bool = True
    """Without it, the probe may miss containers, code that is not selected and unknown files."""
    kernels: Literal["whole", "names", "none"] = "whole"
    """How much of the kernels comes back. The probe sees them whole."""
    linkage: LinkageScope = "none"
    """Which hosts get their `FileInfo.linkage`. With any, the lists of cuts are read too."""
    registrations: bool = False
    """Those that have GPU code also get their `FileInfo.registrations`."""

    @property
    def decodes(self) -> bool:
        return self.analysis == "kernels" or self.payloads


class Plan(Struct, frozen=True):
    """All that a worker needs to know besides its tasks."""

    request: Request[Any]
    limits: Limits
    scan: bool
