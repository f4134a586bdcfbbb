"""One side of a comparison, in one form for binaries, reports and baselines."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct

from gpuobj.gpus.image import Image
from gpuobj.gpus.kernel_occupancy import usage_of
from gpuobj.gpus.launching import GivenLaunch
from gpuobj.gpus.occupancy import Usage, occupancy
from gpuobj.gpus.residency import MAX_BLOCK_SIZE
from gpuobj.gpus.targets import natural_order, selector_for
from gpuobj.inventory.units import Unit
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.name_patterns import NamePattern, name_pattern
from gpuobj.model.report import GpuObject

NO_ARGUMENTS = NO_FEATURES = "none"
DIGEST_LENGTH = 16
"""Hexadecimal digits: enough against chance, and short enough for a baseline."""
Value = TypeVar("Value")
Recordable = Literal[
    "code", "dynamic stacks", "image needs", "stand-ins", "pools", "stubs", "clusters"
]
"""What a snapshot may lack. An image needs a ROCm release and an address size. Stand-ins are the
images of a device link or an emptied container."""


class ImageKey(NamedTuple):
    """What sets one of a kernel's images apart from its others."""

    kind: str
    target: str | None
    relocatable: bool = False

    @property
    def label(self) -> str:
        return selector_for(self.kind, self.target)

    @property
    def image(self) -> Image:
        return Image(self.kind, self.target, relocatable=self.relocatable)


def key_of(code: Image | GpuObject) -> ImageKey:
    return ImageKey(code.kind, code.target, code.relocatable)


def labels_of(slots: Iterable[ImageKey]) -> list[str]:
    return sorted({slot.label for slot in slots}, key=lambda label: (natural_order(label), label))


def by_slot(pairs: Iterable[tuple[ImageKey, Value]]) -> dict[ImageKey, set[Value]]:
    found: dict[ImageKey, set[Value]] = {}
    for slot, value in pairs:
        found.setdefault(slot, set()).add(value)
    return found


class SymbolKey(NamedTuple):
    sort: str
    """`function` or `data`."""
    name: str


class BuildFact(NamedTuple):
    field: str
    value: str


class KernelResources(Struct, frozen=True, gc=False):
    """A kernel as compiled for one slot. It holds the inputs of occupancy, never the result, so
    that both sides are judged by the same formulas."""

    registers: int | None = None
    sgpr: int | None = None
    agpr: int | None = None
    allocated_vgprs: int | None = None
    shared: int | None = None
    private: int | None = None
    spills: int | None = None
    barriers: int | None = None
    wavefront: int | None = None
    wgp_mode: int | None = None
    max_threads: int | None = None
    required_threads: int | None = None
    dynamic_stack: bool = False
    stub: bool = False
    spill_bytes: int | None = None
    """Stored and loaded. Only where it spills."""
    block: str | None = None
    """The shape of the required threads, unless they form one row."""
    cluster: str | None = None
    """Its shape, such as `2x1x1`."""
    layout: str | None = None
    """`size@offset` for each argument that the caller passes."""

    def occupancy(self, kind: str, target: str | None, launch: GivenLaunch) -> float | None:
        if not KINDS[kind].is_machine_code or target is None:
            return None
        return occupancy(target, self.usage(kind), *launch).fraction

    @property
    def most_threads(self) -> int:
        """By its bounds alone."""
        return self.required_threads or self.max_threads or MAX_BLOCK_SIZE

    def usage(self, kind: str) -> Usage:
        return Usage(
            registers=self.allocated_vgprs if KINDS[kind].has_vgprs else self.registers,
            shared_bytes=self.shared,
            barriers=self.barriers,
            sgprs=self.sgpr,
            wavefront_size=self.wavefront,
            wgp_mode=None if self.wgp_mode is None else bool(self.wgp_mode),
            max_block_size=self.max_threads,
            required_block_size=self.required_threads,
        )


class KernelFacts(Struct, gc=False):
    builds: dict[tuple[ImageKey, KernelResources], int] = {}
    """How many copies there are of each: translation units may each bring their own."""
    absent: frozenset[ImageKey] = frozenset()
    """The images of its fatbins or bundles that lack it. A GPU may prefer one of those."""
    code: set[tuple[ImageKey, str]] = set()
    """The digests of its copies, where they are known."""
    uses: set[tuple[ImageKey, str]] = set()
    """The features of its copies, where they are known: joined by commas, or `NO_FEATURES`."""

    @property
    def slots(self) -> frozenset[ImageKey]:
        return frozenset(slot for slot, _ in self.builds)

    def features_in(self, slot: ImageKey) -> list[set[str]]:
        """Those of each different copy. Empty if they are unknown."""
        return [set(text.split(",")) for at, text in self.uses if at == slot]


class Unread(NamedTuple):
    """Something that could not be read."""

    code: str
    slot: ImageKey | None = None
    """None if it may hide code of any kind and target."""


class FileFacts(Struct):
    size: int | None = None
    stored: dict[ImageKey, int] = {}
    """The stored bytes of all its code objects."""
    units: list[Unit] = []
    kernels: dict[str, KernelFacts] = {}
    """By name, without the compiler's hashes."""
    gaps: set[Unread] = set()
    is_loose: bool = False
    """Its code is pooled with that of its neighbours."""
    symbols: dict[SymbolKey, set[tuple[ImageKey, str]]] = {}
    """The digests of its variables and device functions."""
    undigested: set[ImageKey] = set()
    """Where `symbols` may lack some."""
    build: set[tuple[ImageKey, BuildFact]] = set()
    is_bare: bool = False
    """It has no host, so a program elsewhere launches its kernels by name."""
    first_lines: dict[str, str] = {}
    """By kernel, `file:line`, where that was asked for. A baseline does not keep them."""
    with_dynamic_shared: set[str] = set()
    """Likewise, the kernels that are known to use dynamic shared memory."""

    @property
    def awaits_link(self) -> bool:
        return bool(self.stored) and all(slot.relocatable for slot in self.stored)


class Filter(Struct, frozen=True):
    targets: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    name: str | None = None
    is_old: bool = False
    """Before format 3, a pattern heeded case, and an anchor the return type and parameters."""

    @property
    def pattern(self) -> NamePattern | None:
        return name_pattern(self.name, as_of_old=self.is_old)


class Snapshot(Struct):
    files: dict[str, FileFacts] = {}
    """By their path within the input."""
    filter: Filter = Filter()
    """What a baseline was limited to when it was saved."""
    has_relocatable: bool = False
    """Whether relocatable copies of linked code were kept."""
    lacks: frozenset[Recordable] = frozenset()
    """What an old baseline or a report does not record."""


def build_of(kernel: Kernel) -> KernelResources:
    usage, registers = usage_of(kernel), kernel.registers
    is_amd = kernel.representation == "amdgpu-metadata"
    return KernelResources(
        registers.vgpr if is_amd else registers.physical,
        registers.sgpr,
        registers.agpr,
        usage.registers if is_amd else None,
        usage.shared_bytes,
        kernel.private_bytes,
        kernel.spills,
        usage.barriers,
        usage.wavefront_size,
        None if usage.wgp_mode is None else int(usage.wgp_mode),
        usage.max_block_size,
        usage.required_block_size,
        bool(kernel.launch.dynamic_stack),
        bool(kernel.stub),
        (kernel.spill_store_bytes or 0) + (kernel.spill_load_bytes or 0) or None,
        _shape(block) if (block := kernel.launch.required_block) and block[1:] != (1, 1) else None,
        _shape(cluster) if (cluster := kernel.launch.cluster_shape) else None,
        _layout(kernel),
    )


def _shape(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _layout(kernel: Kernel) -> str | None:
    """Hidden arguments are left out: the runtime fills them in, wherever they lie."""
    if kernel.parameter_count != len(kernel.parameters):
        return None
    text = ",".join([f"{p.size}@{p.offset}" for p in kernel.parameters if not p.hidden])
    return None if "None" in text else text or NO_ARGUMENTS
