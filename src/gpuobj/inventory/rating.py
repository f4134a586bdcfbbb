"""Rates the kernels that some GPUs would load: their occupancy under one launch."""

from typing import NamedTuple

from gpuobj.gpus.occupancy import BlockSizeSource, Occupancy
from gpuobj.gpus.residency import Limiter

_NOT_LINKED = Occupancy(None, limitation="relocatable code has final resources only once linked")


class Rating(NamedTuple):
    """The fields that naming a GPU adds to a kernel's row, but for the costly `next_step`."""

    gpu: str
    occupancy: float | None
    occupancy_limiter: Limiter | None
    block_size: int | None
    block_size_source: BlockSizeSource | None
    occupancy_limitation: str | None
