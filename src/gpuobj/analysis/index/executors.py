"""Where jobs run: the local pool or a Dask cluster, each behind `concurrent.futures.Executor`."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple

from gpuobj.system.pool import WorkerPool
from gpuobj.system.worker import WorkerLostError


class Workers(NamedTuple):
    executor: Executor
    size: Callable[[], int]
    """How many jobs can run at once now. It raises if the workers are gone for good."""
    lost: type[Exception]
    """What a job's future raises when its worker died."""


@contextmanager
def local_workers(size: int) -> Iterator[Workers]:
    pool = WorkerPool(size)
    try:
        yield Workers(pool, lambda: size, WorkerLostError)
    finally:
        pool.shutdown(cancel_futures=True)
