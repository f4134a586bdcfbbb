"""Spreads the walk over worker processes, and keeps its records in order.

This process opens the large containers. Runs of their costly children, and of whole small files,
go out as jobs. The records are those of a walk in one process, whatever the number of workers.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from gpuobj.engine.code import needs_payload
from gpuobj.engine.decoding import Budget
from gpuobj.engine.nodes import Failure, FileInfo, Node
from gpuobj.engine.request import Plan
from gpuobj.engine.tasks import Source, Task
from gpuobj.engine.walk import Walk, failed_source, guarded, member_info
from gpuobj.engine.worker import NoWorkerError, WorkerLostError
from gpuobj.model.errors import CapacityError
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limitations import failure
from gpuobj.model.limits import MIB

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

JOB_COST = 24 * MIB
"""Decoded bytes per job; also the size from which a container is worth splitting."""
POOL_COST = 96 * MIB
"""The work from which starting workers pays."""
_FILE_COST = 64 << 10
_MOST_ENTRIES = 1024
_JOBS_AHEAD_PER_WORKER = 4
_POLL_SECONDS = 0.05

Item = Source | Task


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Outcome(Struct, frozen=True):
    subtrees: list[list[Node]]
    spent: int


def _run_job(plan: Plan, items: list[Item], budget: Budget) -> _Outcome:
    walk = Walk(plan)
    walk.budget, before = budget, budget.left
    subtrees = [list(walk.visit(item)) for item in items]
    return _Outcome(subtrees, before - budget.left)


class _Job:
    """Items to visit, between the finished nodes that keep their place in the order."""

    def __init__(self) -> None:
        self.entries: list[Item | Node] = []
        self.cost = 0
        self.weight = 0.0
        self.future: Future[_Outcome] | None = None

    @property
    def items(self) -> list[Item]:
        return [entry for entry in self.entries if not isinstance(entry, Node)]


class Scheduler:
    """`advance` is told of each share of the inputs' bytes that is dealt with."""

    def __init__(
        self, plan: Plan, workers: int, tick: Callable[[], None], advance: Callable[[float], None]
    ) -> None:
        self._plan = plan
        self._workers = workers
        self._tick = tick
        self._advance = advance
        self._walk = Walk(plan, tick, shared=workers > 1)
        self._pool: Executor | None = None
        self._filling = _Job()
        self._waiting: deque[_Job] = deque()
        self._cost_so_far = 0

    def run(self, sources: list[Source]) -> Generator[Node, None, None]:
        try:
            for source in sources:
                alone = len(sources) == 1 or source.layer is not None
                if alone or (source.size >= JOB_COST and self._plan.request.decodes):
                    yield from self._drain()
                    self._start_early(source)
                    yield from guarded(source, self._split(source, source.size))
                else:
                    yield from self._add(source, source.size + _FILE_COST, source.size)
            yield from self._drain()
        finally:
            self._abandon()

    def _start_early(self, source: Source) -> None:
        """Workers load their modules while this process lists and scans a large file."""
        if self._workers > 1 and source.size >= POOL_COST and self._plan.request.decodes:
            self._cost_so_far += POOL_COST
            for _ in range(self._workers if self._pool is None else 0):
                self._submit([])

    def _abandon(self) -> None:
        self._filling = _Job()
        self._waiting.clear()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def _split(self, item: Item, weight: float) -> Iterator[Node]:
        # Jobs must end before the bytes that they read go away, and must be charged in order.
        owns_bytes = isinstance(item, Source) or item.child.encoding is not None
        if owns_bytes:
            yield from self._drain()
        with ExitStack() as resources:
            try:
                node, tasks = self._walk.open(item, resources)
                total = sum(task.child.size for task in tasks)
                yield from self._add(node, 0, 0 if total else weight)
                for task in tasks:
                    yield from self._place(task, weight * task.child.size / (total or 1))
                if owns_bytes:
                    yield from self._drain()
            except BaseException:
                self._abandon()
                raise

    def _place(self, task: Task, weight: float) -> Iterator[Node]:
        child = task.child
        size = task.decoded_size or 4 * child.size
        if child.kind in CODE_KINDS:
            if needs_payload(task, self._plan.request):
                return self._add(task, size, weight)
        elif child.kind in FILE_KINDS:
            worth_splitting = self._plan.request.decodes or child.name is None
            if not child.in_order and not (size >= JOB_COST and worth_splitting):
                return self._add(task, size + _FILE_COST, weight)
        elif child.encoding is not None:
            return self._add(task, size if self._plan.request.decodes else _FILE_COST, weight)
        return self._split(task, weight)

    def _add(self, entry: Item | Node, cost: int, weight: float) -> Iterator[Node]:
        job = self._filling
        if isinstance(entry, Node) and not job.entries and not self._waiting:
            self._advance(weight)
            yield entry
            return
        # A job goes out only when another follows it, so a lone one runs here, with no pool.
        if (cost and job.cost >= JOB_COST) or len(job.entries) >= _MOST_ENTRIES:
            self._dispatch()
            job = self._filling
            while self._waiting and self._must_collect():
                yield from self._collect(self._waiting.popleft())
        job.entries.append(entry)
        job.cost += cost
        job.weight += weight

    def _must_collect(self) -> bool:
        first = self._waiting[0].future
        full = len(self._waiting) > _JOBS_AHEAD_PER_WORKER * self._workers
        return first is None or first.done() or full

    def _dispatch(self) -> None:
        job, self._filling = self._filling, _Job()
        self._cost_so_far += job.cost
        if job.cost and self._workers > 1 and self._cost_so_far >= POOL_COST:
            job.future = self._submit(job.items)
        self._waiting.append(job)

    def _submit(self, items: list[Item]) -> "Future[_Outcome]":
        if self._pool is None:
            from gpuobj.engine.pool import WorkerPool

            self._pool = WorkerPool(self._workers)
        budget = self._walk.budget
        return self._pool.submit(_run_job, self._plan, items, Budget(budget.left, budget.name))

    def _drain(self) -> Iterator[Node]:
        if self._waiting:
            self._dispatch()
        elif self._filling.entries:
            self._waiting.append(self._filling)
            self._filling = _Job()
        while self._waiting:
            yield from self._collect(self._waiting.popleft())

    def _collect(self, job: _Job) -> Iterator[Node]:
        subtrees = iter(self._subtrees(job.items, job.future))
        for entry in job.entries:
            yield from [entry] if isinstance(entry, Node) else next(subtrees)
        self._advance(job.weight)

    def _subtrees(
        self, items: list[Item], future: "Future[_Outcome] | None", *, retry: bool = True
    ) -> Iterable[Iterable[Node]]:
        if future is None:
            return map(self._walk.visit, items)
        try:
            outcome = self._wait(future)
        except NoWorkerError:
            return map(self._walk.visit, items)
        except WorkerLostError as error:
            if not retry:
                return [[_lost(items[0], error)]]
            return (
                subtree
                for item in items
                for subtree in self._subtrees([item], self._submit([item]), retry=False)
            )
        if outcome.spent > self._walk.budget.left:
            # Earlier jobs used the budget up meanwhile; only a visit in order knows where it ends.
            return map(self._walk.visit, items)
        self._walk.budget.left -= outcome.spent
        return outcome.subtrees

    def _wait(self, future: "Future[_Outcome]") -> _Outcome:
        self._tick()
        while not future.done():
            # Unlike `result`, this cannot mistake a job's own TimeoutError for the end of the wait.
            with suppress(TimeoutError):
                future.exception(_POLL_SECONDS)
            self._tick()
        return future.result()


def _lost(item: Item, cause: Exception) -> Node:
    error = CapacityError(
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
    return Node(row, info)
