"""The answers of `diff` and `save_baseline`."""

from typing import Literal

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus

Form = Literal["binaries", "report", "baseline"]
Resource = Literal[
    "spills", "occupancy", "registers", "shared", "private", "sgpr", "agpr", "max_threads"
]


class Side(Struct, frozen=True):
    """What was read as OLD or NEW."""

    form: Form
    kernel_count: int
    """The distinct kernels of each file, after the filters."""
    complete: bool
    """False if a part that could hold selected kernels was not read."""
    files: list[FileStatus]
    """Empty for a report or a baseline."""
    counts: FileCounts


class NameChanges(Struct, frozen=True):
    added: list[str]
    removed: list[str]


class GpuChanges(Struct, frozen=True):
    """By the catalogue's product names."""

    gained: list[str]
    lost: list[str]


class DriverChange(Struct, frozen=True):
    """The oldest NVIDIA driver branch, for GPUs that both sides serve. Null is unknown."""

    old: int | None
    new: int | None
    gpus: list[str]


class RocmChange(Struct, frozen=True):
    """The oldest ROCm, for GPUs that both sides serve. Null where nothing is known to need one."""

    old: str | None
    new: str | None
    gpus: list[str]


class Amounts(Struct, frozen=True):
    """Null is unknown."""

    old: int | None
    new: int | None


class SizeChange(Struct, frozen=True):
    code_bytes: Amounts
    """The selected GPU code, as stored."""
    file_bytes: Amounts
    """The binaries that hold it, outside any archive."""


class KernelName(Struct):
    """`name` is the raw name without the hashes of its build."""

    name: str
    demangled_name: str | None
    paths: list[str]
    targets: list[str]


class SignatureChange(Struct):
    """A kernel whose parameters changed, in their types or only in their layout."""

    name: str
    demangled_name: str | None
    old_name: str
    old_demangled_name: str | None
    old_layout: str | None
    """`size@offset` for each argument, or `none`; null if it is unknown."""
    new_layout: str | None
    paths: list[str]


class Delta(Struct, frozen=True, gc=False):
    """Null is unknown. `shared` is static shared memory; `occupancy` runs from 0 to 1."""

    field: Resource
    old: int | float | None
    new: int | float | None


class ResourceChange(Struct):
    """One kernel on one target, or with `gpus` on one GPU."""

    name: str
    demangled_name: str | None
    path: str
    target: str
    new_target: str | None
    """The code that serves `target` now; null if the kernel has none that does."""
    gpu: str | None
    changes: list[Delta]


class KernelChanges(Struct, frozen=True):
    added: list[KernelName]
    removed: list[KernelName]
    signature_changed: list[SignatureChange]
    changed: list[ResourceChange]
    """Worst first."""


class Violation(Struct, frozen=True):
    gate: str
    """A gate's name, or `unreadable` or `no-kernels`, which fail any gate."""
    message: str
    name: str | None = None
    demangled_name: str | None = None
    target: str | None = None
    path: str | None = None


class Diff(Struct, frozen=True, kw_only=True):
    """What changed. Anything unchanged is left out."""

    targets: NameChanges
    gpus: GpuChanges
    min_driver: list[DriverChange]
    size: SizeChange
    paths: NameChanges
    """The files with GPU code that have no counterpart."""
    kernels: KernelChanges
    gates: list[str]
    violations: list[Violation]
    limitations: list[str]
    old: Side
    new: Side
    min_rocm: list[RocmChange] = []

    @property
    def is_empty(self) -> bool:
        """Size does not count: the hashes in two builds of one source compress differently."""
        kernels = self.kernels
        lists = (
            *(self.targets.added, self.targets.removed, self.paths.added, self.paths.removed),
            *(self.gpus.gained, self.gpus.lost, self.min_driver, self.min_rocm),
            *(kernels.added, kernels.removed, kernels.signature_changed, kernels.changed),
        )
        return not any(lists)


class SavedBaseline(Struct, frozen=True):
    path: str
    file_count: int
    source: Side
    limitations: list[str]
