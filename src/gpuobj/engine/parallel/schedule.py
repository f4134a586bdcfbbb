"""Spreads the jobs of a walk over worker processes, and keeps their records in order.

The records are those of a walk in one process, whatever the number of workers.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING, Any

from gpuobj.engine.nodes import Failure, FileInfo, Node
from gpuobj.engine.parallel.jobs import Item, Job, jobs_for, retries, work
from gpuobj.engine.request import Plan
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.decoding import Budget
from gpuobj.engine.walk.tree import Walk, failed_source, guarded, member_info
from gpuobj.model.errors import ShortageError
from gpuobj.model.limitations import failure
from gpuobj.model.limits import MIB
from gpuobj.system.files import FileStore

if TYPE_CHECKING:
    from concurrent.futures import Future

    from gpuobj.engine.parallel.worker_job import Outcome
    from gpuobj.system.pool import WorkerPool

POOL_COST = 96 * MIB
"""The work from which starting workers pays."""
_RUNNING_PER_WORKER = 3
# While one job is slow, the others go on and their records wait, up to these bounds.
_AHEAD_PER_WORKER = 64
_AHEAD_BYTES = 24 * MIB
_POLL_SECONDS = 0.05


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Pending:
    """A job in the queue. All those of one input share its budget."""

    def __init__(self, job: Job, budget: Budget) -> None:
        self.job = job
        self.budget = budget
        self.future: Future[Outcome] | None = None
        self._rest: list[_Pending] | None = None

    @property
    def outcome(self) -> "Outcome | None":
        future = self.future
        return future.result() if future and future.done() and not future.exception() else None

    def rest(self, outcome: "Outcome") -> "list[_Pending]":
        if self._rest is None:
            budget = outcome.budget if self.job.is_of_inputs else self.budget
            self._rest = [_Pending(job, budget) for job in outcome.rest]
        return self._rest


class Scheduler:
    """For one walk. `advance` is told of each share of the inputs' bytes that is dealt with."""

    def __init__(
        self, plan: Plan, workers: int, tick: Callable[[], None], advance: Callable[[float], None]
    ) -> None:
        self._plan = plan
        self._workers = workers
        self._tick = tick
        self._advance = advance
        self._walk = Walk(plan, tick, shared=workers > 1)
        self._pool: WorkerPool | None = None
        self._queue: deque[_Pending] = deque()
        self._cost_so_far = 0

    def start_workers(self) -> None:
        """They load their modules while this process lists a folder or scans a large file."""
        if self._pool is None and self._workers > 1:
            from gpuobj.system.pool import WorkerPool

            self._pool = WorkerPool(self._workers)
            for _ in range(self._workers):
                self._pool.submit(_load, self._plan)

    def close(self) -> None:
        """Stops the workers. Jobs that they had are sent again if the walk goes on."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
            self._queue = deque(_Pending(each.job, each.budget) for each in self._queue)

    def run(self, sources: list[Source]) -> Generator[Node[Any], None, None]:
        try:
            self._put_first(list(jobs_for(sources, self._plan.request)), self._walk.budget)
            if self._cost_so_far >= POOL_COST:
                self.start_workers()
            yield from self._all_but(0)
        finally:
            self._queue.clear()
            self.close()

    def _put_first(self, jobs: list[Job], budget: Budget) -> None:
        self._cost_so_far += sum(job.cost for job in jobs)
        self._queue.extendleft(_Pending(job, budget) for job in reversed(jobs))

    def _all_but(self, last: int) -> Iterator[Node[Any]]:
        while len(self._queue) > last:
            job = self._queue[0].job
            if job.way == "whole":
                with ExitStack() as resources:
                    yield from self._first(resources)
            else:
                yield from guarded(job.items[0], self._first_and_rest())

    def _first_and_rest(self) -> Iterator[Node[Any]]:
        """The jobs that follow from the first must end before the bytes that they read go away."""
        others = len(self._queue) - 1
        with ExitStack() as resources:
            try:
                yield from self._first(resources)
                yield from self._all_but(others)
            except BaseException:
                if len(self._queue) > others:
                    self.close()
                while len(self._queue) > others:
                    self._queue.popleft()
                raise

    def _first(self, resources: ExitStack) -> Iterator[Node[Any]]:
        """Takes the first job off the queue, and puts those that follow from it in its place."""
        first = self._queue[0]
        self._await(first)
        self._queue.popleft()
        job, outcome = first.job, first.outcome
        if first.future is None:
            yield from self._here(first, resources)
        elif outcome is None:
            yield from self._after_failure(first, resources)
        elif outcome.spent > first.budget.left:
            # Earlier jobs used the budget up meanwhile; only a visit in order knows where it ends.
            yield from self._here(first, resources)
        else:
            first.budget.left -= outcome.spent
            self._queue.extendleft(reversed(first.rest(outcome)))
            yield from outcome.nodes()
            if outcome.file:
                resources.push(_unchanged_at_the_end(outcome.file))
            self._done(job, outcome.rest)

    def _here(self, first: _Pending, resources: ExitStack) -> Iterator[Node[Any]]:
        self._walk.budget = first.budget
        rest = yield from work(self._walk, first.job, self._plan.request, resources)
        self._put_first(rest, self._walk.budget)
        self._done(first.job, rest)

    def _done(self, job: Job, rest: list[Job]) -> None:
        self._advance(max(0, job.weight - sum(each.weight for each in rest)))

    def _after_failure(self, first: _Pending, resources: ExitStack) -> Iterator[Node[Any]]:
        from gpuobj.system.worker import NoWorkerError, WorkerLostError

        assert first.future is not None
        try:
            first.future.result()
        except NoWorkerError:
            self._workers = 1
            self.close()
            yield from self._here(first, resources)
        except WorkerLostError as error:
            if first.job.is_retry:
                yield _lost(first.job.items[0], error)
                self._done(first.job, [])
            else:
                self._put_first(retries(first.job), first.budget)

    def _await(self, first: _Pending) -> None:
        self._tick()
        # A lone job runs here, since nothing could run beside it.
        if self._cost_so_far >= POOL_COST and len(self._queue) > 1:
            self.start_workers()
        if self._pool is None:
            return
        from concurrent.futures import FIRST_COMPLETED, wait

        while (running := self._send_ahead(self._pool)) and first.future in running:
            wait(running, _POLL_SECONDS, FIRST_COMPLETED)
            self._tick()

    def _send_ahead(self, pool: "WorkerPool") -> "list[Future[Outcome]]":
        from gpuobj.engine.parallel.worker_job import run_job

        running, held = [], 0
        for each in islice(self._upcoming(), _AHEAD_PER_WORKER * self._workers):
            if each.future is None and each.job.way != "local":
                budget = Budget(each.budget.left, each.budget.name)
                each.future = pool.submit(run_job, self._plan, each.job, budget)
            if each.future and not each.future.done():
                running.append(each.future)
            elif outcome := each.outcome:
                held += outcome.packed.size
            if len(running) >= _RUNNING_PER_WORKER * self._workers or held >= _AHEAD_BYTES:
                break
        return running

    def _upcoming(self) -> Iterator[_Pending]:
        """In walk order, with the jobs that follow from those which have ended."""
        levels = [iter(self._queue)]
        while levels:
            if (each := next(levels[-1], None)) is None:
                levels.pop()
                continue
            yield each
            if outcome := each.outcome:
                levels.append(iter(each.rest(outcome)))


def _load(plan: Plan) -> None:
    """Unpickling this and its argument imports what the jobs need."""


def _unchanged_at_the_end(file: FileStore) -> Callable[..., None]:
    return lambda kind, *_: file.require_unchanged() if kind is None else None


def _lost(item: Item, cause: Exception) -> Node[Any]:
    error = ShortageError(
        f"a worker process died twice while reading this ({cause}); if memory is short, use fewer"
        " jobs, and with one job no worker is needed"
    )
    if isinstance(item, Source):
        return failed_source(item, error)
    row = item.row()
    row.limitations, row.inspection = [failure(error)], "capacity"
    info: FileInfo | None = member_info(item)
    if info:
        info.limitations, info.error = row.limitations, Failure.of(error)
    return Node(row, file=info)
