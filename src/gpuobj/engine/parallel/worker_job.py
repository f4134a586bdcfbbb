"""A job of the walk as a worker runs it."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.nodes import Node
from gpuobj.engine.parallel.jobs import Job, work
from gpuobj.engine.parallel.transport import PackedNodes, SealedTasks
from gpuobj.engine.request import Plan
from gpuobj.engine.sources import Source, pinned
from gpuobj.engine.walk.decoding import Budget
from gpuobj.engine.walk.tree import Walk
from gpuobj.model.errors import GpuobjError
from gpuobj.system.files import FileStore


class Outcome(Struct):
    packed: PackedNodes
    budget: Budget
    """What is left to the input."""
    spent: int
    """Of the budget that the job was given."""
    rest: list[Job] = []
    error: GpuobjError | None = None
    """What ended the input, after the nodes."""
    file: FileStore | None = None
    """The input that the job split, which must stay as it was until the rest is done."""

    def nodes(self) -> Iterator[Node[Any]]:
        yield from self.packed.nodes()
        if self.error:
            raise self.error


def run_job(plan: Plan, job: Job, budget: Budget) -> Outcome:
    walk, before, source = Walk(plan), budget.left, job.items[0]
    walk.budget = budget
    outcome = Outcome(PackedNodes.of([]), budget, 0)

    def walked() -> Iterator[Node[Any]]:
        try:
            with ExitStack() as resources:
                if job.way == "split" and isinstance(source, Source) and source.path:
                    resources.enter_context(pinned(source))
                    assert source.identity is not None
                    outcome.file = FileStore(source.path, source.identity)
                rest = yield from work(walk, job, plan.request, resources)
            outcome.rest = list(map(_sealed, rest))
        except GpuobjError as error:
            outcome.error = error

    outcome.packed = PackedNodes.of(list(walked()))
    outcome.budget, outcome.spent = walk.budget, before - budget.left
    return outcome


def _sealed(job: Job) -> Job:
    """Local jobs may share their readers' state, and so must travel in one pickle."""
    return job if job.way == "local" else replace(job, items=SealedTasks.of(job.items))
