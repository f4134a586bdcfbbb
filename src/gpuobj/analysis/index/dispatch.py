"""Hands batches of inputs to the workers, and commits their rows as they arrive."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Literal

from gpuobj.analysis.index.change_scan import ChangeScan, Input
from gpuobj.analysis.index.executors import Workers
from gpuobj.analysis.index.job import Job, run_job
from gpuobj.analysis.index.store import Spooled, Store
from gpuobj.engine.nodes import Failure
from gpuobj.model.errors import CapacityError, NotFoundError
from gpuobj.model.limits import MIB
from gpuobj.system.worker import NoWorkerError

COMMIT_SECONDS = 5.0
JOB_COST = 64 * MIB
_COMMIT_BYTES = 256 * MIB
_FILE_COST = MIB // 4
_JOBS_PER_WORKER = 4
_POLL_SECONDS = 0.1
_KILLER = Failure("capacity", "each worker that read this file died, perhaps for lack of memory")
_Attempt = Literal["batch", "single", "alone"]


class Dispatch:
    """`advance` is told of the bytes of input that are dealt with, and raises to cancel."""

    def __init__(self, store: Store, workers: Workers, advance: Callable[[int], None]) -> None:
        self._store = store
        self._workers = workers
        self._advance = advance
        self._running: dict[Future[Spooled], tuple[Job, _Attempt]] = {}
        self._suspects: deque[Input] = deque()
        self._lost_twice: deque[Input] = deque()
        self._finished: list[Spooled] = []

    def run(self, changes: ChangeScan) -> None:
        try:
            self._read(changes)
        except NotFoundError:
            # The cluster is gone, but the rows that it delivered hold.
            self._commit()
            raise
        self._commit()

    def _read(self, changes: ChangeScan) -> None:
        size = self._workers.size()
        share = (changes.due_bytes + changes.due * _FILE_COST) // (size * _JOBS_PER_WORKER)
        batches = _batches(changes.due_inputs(), min(JOB_COST, share))
        deadline = time.monotonic() + COMMIT_SECONDS
        while self._fill(batches, size * _JOBS_PER_WORKER):
            self._advance(0)
            for future in wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done:
                self._collect(future)
            waiting = sum(sum(each.sizes.values()) for each in self._finished)
            if waiting >= _COMMIT_BYTES or time.monotonic() >= deadline:
                size = self._workers.size()
                self._fill(batches, size * _JOBS_PER_WORKER)
                self._commit()
                deadline = time.monotonic() + COMMIT_SECONDS

    def _fill(self, batches: Iterator[list[Input]], room: int) -> bool:
        """Whether any job is running."""
        while len(self._running) < room:
            if self._suspects:
                self._submit([self._suspects.popleft()], "single")
            elif inputs := next(batches, None):
                self._submit(inputs, "batch")
            else:
                break
        # Dask also blames jobs that only waited on a dead worker, so the last try runs alone.
        if self._lost_twice and not self._running:
            self._submit([self._lost_twice.popleft()], "alone")
        return bool(self._running)

    def _submit(self, inputs: list[Input], attempt: _Attempt) -> None:
        job = Job(self._store.manifest.settings, self._store.spool, inputs)
        self._running[self._workers.executor.submit(run_job, job)] = job, attempt

    def _collect(self, future: Future[Spooled]) -> None:
        job, attempt = self._running.pop(future)
        try:
            self._finished.append(future.result())
        except NoWorkerError as error:
            raise CapacityError(f"an index needs a worker process, and {error}") from error
        except self._workers.lost:
            if attempt != "alone":
                (self._suspects if attempt == "batch" else self._lost_twice).extend(job.inputs)
                return
            job.failure = _KILLER
            self._finished.append(run_job(job))
        self._advance(sum(each.size for each in job.inputs))

    def _commit(self) -> None:
        if self._finished:
            self._store.add(self._finished)
            self._finished = []


def _batches(inputs: Iterator[Input], job_cost: int) -> Iterator[list[Input]]:
    batch, cost = [], 0
    for each in inputs:
        batch.append(each)
        cost += each.size + _FILE_COST
        if cost >= job_cost:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch
