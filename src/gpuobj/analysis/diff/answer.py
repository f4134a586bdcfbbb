"""The answers of `diff` and `save_baseline`."""

from typing import Literal

from msgspec import Struct

from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing

Form = Literal["binaries", "report", "baseline"]
Resource = Literal[
    "spills",
    "occupancy",
    "registers",
    "shared",
    "private",
    "sgpr",
    "agpr",
    "max_threads",
    "dynamic_stack",
    "stub",
    "wavefront",
    "wgp_mode",
    "barriers",
    "allocated_vgprs",
    "spill_bytes",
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
    namesakes: int = 0
    """For an added or removed kernel, how many different kernels of this name both sides have."""


class Rename(Struct):
    """A kernel whose code and arguments are the same under another name."""

    name: str
    demangled_name: str | None
    old_name: str
    old_demangled_name: str | None
    paths: list[str]


class BuildChange(Struct, frozen=True):
    """Flags or values that only one side's code records."""

    field: str
    """`options`, `debug`, `source`, `toolkit`, or a fact of the image such as `ptx_version`."""
    removed: list[str]
    added: list[str]
    targets: list[str]
    paths: list[str]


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
    code_changed: list[KernelName] = []
    """With the targets on which their instructions, or those of a function they call, differ."""
    renamed: list[Rename] = []


class Violation(Struct, frozen=True):
    gate: str
    """A gate's name, or `unreadable` or `no-kernels`, which fail any gate."""
    message: str
    name: str | None = None
    demangled_name: str | None = None
    target: str | None = None
    path: str | None = None


class Diff(Passing, kw_only=True):
    """What changed. Anything unchanged is left out."""

    targets: NameChanges
    """The targets that were added and removed."""
    gpus: GpuChanges
    """The GPUs that were gained and lost."""
    min_driver: list[DriverChange]
    """Where the oldest NVIDIA driver changed."""
    size: SizeChange
    """The sizes on both sides."""
    paths: NameChanges
    """The files with GPU code that have no counterpart."""
    kernels: KernelChanges
    """The kernels that were added, removed, renamed or changed."""
    gates: list[str]
    """Those that were applied."""
    passed: bool | None
    """Whether no gate is violated; null if none was named."""
    violations: list[Violation]
    """What fails them."""
    limitations: Limitations
    old: Side
    """How the old side was read."""
    new: Side
    """How the new side was read."""
    min_rocm: list[RocmChange]
    """Where the oldest ROCm changed."""
    data_changed: list[KernelName]
    """The device variables whose size or initial value differs."""
    functions_changed: list[KernelName]
    """The device functions whose instructions differ, where they stand apart from kernels."""
    symbols: NameChanges
    """The variables and those functions that only one side has, by demangled name."""
    builds: list[BuildChange]
    """The compiler options and toolkits that changed."""
    code_not_compared: int
    """How many kernels' instructions one side does not record."""
    passed_over: list[str] = []
    """The gates of `regressions` that had nothing to compare."""
    copies_changed: list[KernelName] = []
    """The kernels of which a file holds more or fewer equal copies than before."""

    @property
    def is_empty(self) -> bool:
        """Size does not count: the hashes in two builds of one source compress differently."""
        kernels = self.kernels
        lists = (
            *(self.targets.added, self.targets.removed, self.paths.added, self.paths.removed),
            *(self.gpus.gained, self.gpus.lost, self.min_driver, self.min_rocm),
            *(kernels.added, kernels.removed, kernels.signature_changed, kernels.changed),
            *(kernels.code_changed, kernels.renamed, self.data_changed, self.functions_changed),
            *(self.symbols.added, self.symbols.removed, self.builds, self.copies_changed),
        )
        return not any(lists)


class SavedBaseline(Struct, frozen=True):
    """What went into a baseline."""

    path: str
    """Where it was written."""
    file_count: int
    """How many files it describes."""
    source: Side
    """How they were read."""
    limitations: Limitations


class TargetCodeDiff(Struct, frozen=True):
    target: str
    changed: bool
    text: str
    """A unified diff. Empty although `changed` if the instructions read the same."""
    causes: list[str] = []
    """What changed that the diff does not show, or shows only as numbers."""


class CodeDiff(Struct, frozen=True):
    """One kernel's instructions on the targets that both sides have."""

    name: str
    demangled_name: str | None
    targets: list[TargetCodeDiff]
    """The difference on each."""
    only_old: list[str]
    """The targets that only the old side has."""
    only_new: list[str]
    """The targets that only the new side has."""
    limitations: Limitations
    old: Side
    """How the old side was read."""
    new: Side
    """How the new side was read."""
