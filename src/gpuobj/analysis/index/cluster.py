"""A Dask cluster behind `concurrent.futures.Executor`."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

import distributed
from distributed.client import ClosedClientError

from gpuobj.analysis.index.executors import Workers
from gpuobj.model.errors import NotFoundError

_CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 120

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    connect: Any = _Client
    try:
        client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise NotFoundError(f"{address}: no Dask scheduler answers ({error})") from error
    try:
        cluster = _Cluster(client, address)
        yield Workers(cluster, cluster.size, distributed.KilledWorker)
    finally:
        _close(client)


def _close(client: Any) -> None:
    """This cancels the jobs. Once the scheduler is gone it can fail, which changes nothing."""
    with suppress(OSError, RuntimeError):
        client.close(timeout=_CONNECT_SECONDS)


class _Client(distributed.Client):
    """Dask leaves a failed client to the garbage collector, where it can block the next one."""

    def start(self, **options: Any) -> None:
        client: Any = super()
        try:
            client.start(**options)
        except Exception:
            _close(self)
            raise


class _Cluster(Executor):
    """Dask's own executor never ends a future whose job fails while its result is being fetched."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._last_had_workers = time.monotonic()

    def submit(
        self,
        fn: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        with self._connected():
            # A job reads and writes files, so an earlier result must never stand in for it.
            job = self._client.submit(partial(fn, *args, **kwargs), pure=False)
            return asyncio.run_coroutine_threadsafe(
                self._result(job), self._client.loop.asyncio_loop
            )

    async def _result(self, job: Any) -> Any:
        with self._connected():
            return await self._client.gather(job, asynchronous=True)

    def size(self) -> int:
        with self._connected():
            threads: int = sum(self._client.nthreads().values())
        if threads:
            self._last_had_workers = time.monotonic()
        elif time.monotonic() - self._last_had_workers >= WORKER_WAIT_SECONDS:
            raise NotFoundError(f"{self._address} has no workers; start `dask worker`")
        # Jobs queue at the scheduler while a worker is starting or restarting.
        return max(1, threads)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = NotFoundError(
            f"{self._address}: the Dask scheduler is gone or dropped the jobs;"
            " run again to continue"
        )
        if self._client.status != "running":
            raise lost
        try:
            yield
        except (OSError, CancelledError, asyncio.CancelledError, ClosedClientError) as error:
            raise lost from error
