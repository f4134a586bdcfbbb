"""Rates the kernels that some GPUs would load: their occupancy under one launch."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.kernel_occupancy import next_step_of, occupancy_of
from gpuobj.gpus.occupancy import BlockSizeSource, Occupancy, check_launch
from gpuobj.gpus.residency import Limiter
from gpuobj.inventory.loaded import Loader
from gpuobj.model.kernel import Kernel

_NOT_LINKED = Occupancy(None, limitation="relocatable code has final resources only once linked")


class Rating(NamedTuple):
    """The fields that naming a GPU adds to a kernel's row, but for the costly `next_step`."""

    gpu: str
    occupancy: float | None
    occupancy_limiter: Limiter | None
    block_size: int | None
    block_size_source: BlockSizeSource | None
    occupancy_limitation: str | None


class OnGpus(Loader):
    """The GPUs and the launch that a caller asks about."""

    def __init__(self, gpus: Iterable[str], block_size: int | None, dynamic_shared: int) -> None:
        check_launch(block_size, dynamic_shared)
        super().__init__(gpus)
        self._launch = block_size, dynamic_shared

    def rating(self, kernel: Kernel, gpu: Gpu, *, relocatable: bool) -> Rating:
        found = _NOT_LINKED if relocatable else occupancy_of(kernel, str(gpu.target), *self._launch)
        size, source = found.block_size, found.block_size_source
        return Rating(gpu.name, found.fraction, found.limiter, size, source, found.limitation)

    def next_step(self, kernel: Kernel, gpu: Gpu) -> str | None:
        return next_step_of(kernel, str(gpu.target), *self._launch)
