"""Rates the kernels that some GPUs would load: their occupancy under one launch."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuobj.analysis.listing.triton import TritonRecords, Unreadable, record_path
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Source
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.kernel_occupancy import next_step_of, occupancy_of, usage_of
from gpuobj.gpus.launching import GivenLaunch, Launchability, launchability
from gpuobj.gpus.occupancy import BlockSizeSource, NextStep, Occupancy, check_launch
from gpuobj.gpus.residency import MAX_BLOCK_SIZE, Limiter
from gpuobj.inventory.loaded import Loader
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitation, Limitations, condensed, limitation
from gpuobj.model.options import option
from gpuobj.model.paths import NestedPath
from gpuobj.model.wording import counted

_WARP = 32
_NOT_LINKED = Occupancy(None, limitation="relocatable code has final resources only once linked")
_NOT_KNOWN = Launchability(None, None, None, None)
_NO_LAUNCH = Occupancy(None, limitation="Triton's JSON beside the file cannot be read")


class Rating(NamedTuple):
    """The fields that naming a GPU adds to a kernel's row, but for the costly `next_step`."""

    gpu: str
    occupancy: float | None
    occupancy_limiter: Limiter | None
    block_size: int | None
    block_size_source: BlockSizeSource | None
    occupancy_limitation: str | None
    dynamic_shared_bytes: int
    launch: str | None
    launch_reason: str | None
    max_block_size: int | None
    max_dynamic_shared_bytes: int | None


class OnGpus(Loader):
    """The GPUs and the launch that a caller asks about.

    With the `path` of a kernel's file, what the caller left open may come from Triton's record.
    """

    def __init__(self, gpus: Iterable[str], block_size: int | None, dynamic_shared: int) -> None:
        check_launch(block_size, dynamic_shared)
        super().__init__(gpus)
        self._given = GivenLaunch(block_size, dynamic_shared)
        self._unread: dict[NestedPath, Limitation] = {}
        """By a kernel's path, the limitation of a record that is needed and cannot be read."""
        self._rated_without_shared: set[str] = set()
        self._triton: TritonRecords | None = None

    def find_launches_in(self, sources: list[Source], options: ReadOptions) -> None:
        self._triton = TritonRecords(sources, options)

    def _launch(self, kernel: Kernel, path: NestedPath) -> GivenLaunch:
        if self._triton is None:
            return self._given
        recorded = self._triton.beside(path)
        if isinstance(recorded, Unreadable):
            if not (self._given.block_size and self._given.dynamic_shared):
                message = f"{record_path(path)} may hold Triton's launch, and cannot be read"
                self._unread[path] = limitation("metadata-missing", f"{message}: {recorded.why}")
            return self._given
        if recorded is None or recorded.name != kernel.name:
            return self._given
        threads = recorded.num_warps * (kernel.launch.wavefront_size or _WARP)
        block_size = self._given.block_size or min(threads, MAX_BLOCK_SIZE)
        return GivenLaunch(block_size, self._given.dynamic_shared or recorded.shared)

    def launch_limitations(self) -> Limitations:
        found = condensed(list(self._unread.values()))
        if count := len(self._rated_without_shared):
            text = (
                f"{counted(count, 'kernel')} with dynamic shared memory rated with none, so the"
                f" occupancy may be too high; give the size with {option('dynamic_shared')}"
            )
            found.append(limitation("not-recorded", text))
        return found

    @property
    def has_given_launch(self) -> bool:
        return any(self._given)

    def rating(self, kernel: Kernel, gpu: Gpu, *, relocatable: bool, path: NestedPath) -> Rating:
        launch = self._launch(kernel, path)
        verdict = _NOT_KNOWN
        if relocatable:
            found = _NOT_LINKED
        elif path in self._unread:
            found = _NO_LAUNCH
        else:
            found = occupancy_of(kernel, str(gpu.target), *launch)
            verdict = launchability(str(gpu.target), usage_of(kernel), *launch)
            if kernel.launch.dynamic_shared and not launch.dynamic_shared:
                self._rated_without_shared.add(kernel.name)
        size, source = found.block_size, found.block_size_source
        if source and launch.block_size != self._given.block_size:
            source = "triton"
        return Rating(
            gpu.name,
            found.fraction,
            found.limiter,
            size,
            source,
            found.limitation,
            launch.dynamic_shared,
            *verdict,
        )

    def step(self, kernel: Kernel, gpu: Gpu, path: NestedPath) -> NextStep | None:
        launch = self._launch(kernel, path)
        step = next_step_of(kernel, str(gpu.target), *launch)
        # Triton compiles a kernel for one block size.
        return None if step and not step.savings and launch is not self._given else step

    def next_step(self, kernel: Kernel, gpu: Gpu, path: NestedPath) -> str | None:
        return str(step) if (step := self.step(kernel, gpu, path)) else None
