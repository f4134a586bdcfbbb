"""The answer of `check`."""

from msgspec import Struct

from gpuobj.gpus.fit import SERVING, Verdict
from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations
from gpuobj.model.verdicts import Passing


class Tally(Struct, frozen=True):
    """How many units or kernels a GPU gets as machine code, by compiling, not, or perhaps."""

    native: int = 0
    jit: int = 0
    missing: int = 0
    unknown: int = 0

    @property
    def covered(self) -> int:
        return self.native + self.jit

    @property
    def total(self) -> int:
        return self.covered + self.missing + self.unknown


class BestCovered(Struct, frozen=True):
    """Of the vendor's well-known GPUs and the one asked about, that with the greatest share."""

    gpu: str
    share: float


class Judgement(Struct, kw_only=True):
    """What is said both of a file and of all files together."""

    verdict: Verdict
    """`native`, `jit`, `partial`, `no` or `unknown`."""
    reason: str
    """Why, in one sentence."""
    min_driver: int | None
    """The oldest NVIDIA branch that loads the code which serves; null if unknown or none serves."""
    min_driver_reason: str | None
    """What needs that driver."""
    units: Tally
    """Fatbins, bundles and pools, less those known to hold no kernels, each by its worst kernel."""
    kernels: Tally
    """Each counts once in its unit. Those of `uncounted_units` come on top."""
    uncounted_units: int
    """How many fatbins or bundles hold kernels that could not be counted."""
    share: float | None
    """Of the counted kernels, the part that is covered, from 0 to 1."""
    best: BestCovered | None
    """The vendor's GPU that gets the greatest share."""
    served_by: list[str]
    """Such as `cubin sm_90`, the one with most kernels first."""
    conditions: list[str]
    """What must also hold, such as `the device runs with xnack-`."""
    min_rocm: str | None
    """The oldest ROCm known to load the code which serves; null if nothing is known to need one."""
    min_rocm_reason: str | None
    """What needs that ROCm."""
    remarks: list[str]
    """What is worth knowing, and changes no verdict."""


class FileVerdict(Judgement, kw_only=True):
    """How one file fares on one GPU. It is true if all its kernels are served."""

    path: str | None
    """A folder, where several loose code objects are judged as one pool."""
    package: str | None
    """`name==version`, if the file belongs to one."""
    built_for: list[str]
    """The targets of the units that are missing."""
    missing_examples: list[str]
    """The names of a few kernels that are missing."""
    only_driver_too_old: bool
    """Whether units are missing, and each of them only because of the given driver."""
    problems: Limitations
    """What could not be read, if that may change the verdict."""
    stub_kernels: int | None = None
    """With `deep`, the served kernels that only exit or trap, and have a body on another target."""
    unregistered_kernels: int | None = None
    """With `deep`, the served kernels that the host never registers; null if that is not known."""
    stub_names: list[str] = []
    """Those that `stub_kernels` counts."""
    unregistered_names: list[str] = []
    """Those that `unregistered_kernels` counts."""

    def __bool__(self) -> bool:
        return self.verdict in SERVING


class GpuVerdict(Judgement, Passing, kw_only=True):
    """How all the files fare on one GPU."""

    gpu: str
    target: str
    passed: bool
    """Whether the verdict is within what was allowed."""
    gate_reason: str | None
    """Why it did not pass, where more than the verdict has a say in that."""
    remedies: list[str]
    """What would mend it."""
    files: list[FileVerdict]
    """Those that count for this GPU, the worst first."""
    other_vendor_files: int
    """Left out because they hold only another vendor's code."""
    link_only_files: int
    """Left out because they hold only relocatable code, LTO-IR or bitcode."""


class Expectation(Struct, frozen=True):
    """How the targets of one file differ from those expected, in selector spelling."""

    path: str | None
    """Null for a vendor's targets when no file has code for that vendor."""
    missing: list[str]
    """Those that the file lacks, for all its kernels or for some."""
    extra: list[str]
    """Those that it has, and that were not expected."""
    reasons: list[str] = []
    """Why it fails where its list of targets does not show it."""
    missing_examples: list[str] = []
    """Some kernels that lack a target which others have."""

    @property
    def is_met(self) -> bool:
        return not (self.missing or self.extra or self.reasons)

    def __bool__(self) -> bool:
        return self.is_met


class CheckAnswer(Passing, kw_only=True):
    """The verdict on each GPU. It is true if it has `passed`."""

    verdicts: list[GpuVerdict]
    """One for each GPU."""
    passed: bool | None
    """Whether the gate is passed; null if neither a GPU nor a target was named."""
    driver: int | None
    """The NVIDIA branch that entered the verdicts."""
    files: list[FileStatus]
    counts: FileCounts
    ignored_files: int
    """How many files `ignore` left out."""
    limitations: Limitations
    rocm: str | None
    deep: bool
    """Whether all the code was decoded."""
    expectation: list[Expectation] | None
    """With `expect`, one for each file with GPU code."""
