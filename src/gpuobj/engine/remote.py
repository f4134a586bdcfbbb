"""A job of the walk as a worker runs it."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import starmap

from msgspec import Struct
from msgspec.structs import astuple, replace

from gpuobj.engine.decoding import Budget
from gpuobj.engine.files import FileStore
from gpuobj.engine.jobs import Job, SealedTasks, work
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Plan
from gpuobj.engine.sources import pinned
from gpuobj.engine.summaries import Summarise, Summary
from gpuobj.engine.tasks import Source
from gpuobj.engine.walk import Walk
from gpuobj.model.errors import GpuobjError


class Outcome(Struct):
    budget: Budget
    """What is left to the input."""
    spent: int = 0
    """Of the budget that the job was given."""
    pickled: bytes = b""
    """The nodes, which take much less memory like this while they wait for their turn."""
    rest: list[Job] = []
    error: GpuobjError | None = None
    """What ended the input, after the nodes."""
    file: FileStore | None = None
    """The input that the job split, which must stay as it was until the rest is done."""

    def nodes(self) -> Iterator[Node]:
        yield from starmap(Node, pickle.loads(self.pickled))
        if self.error:
            raise self.error


def _pickled(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def run_job(plan: Plan, job: Job, budget: Budget, summarise: Summarise | None) -> Outcome:
    walk, outcome, before = Walk(plan), Outcome(budget), budget.left
    walk.budget = budget

    source = job.items[0]

    def walked() -> Iterator[Node]:
        try:
            with ExitStack() as resources:
                if job.way == "split" and isinstance(source, Source) and source.path:
                    resources.enter_context(pinned(source))
                    assert source.identity is not None
                    outcome.file = FileStore(source.path, source.identity)
                rest = yield from work(walk, job, plan.request, resources, in_pieces=not summarise)
            outcome.rest = [replace(each, items=SealedTasks(_pickled(each.items))) for each in rest]
        except GpuobjError as error:
            outcome.error = error

    nodes = list(walked())
    if summarise and isinstance(source, Source) and not (outcome.rest or outcome.error):
        nodes, outcome.file = [Node(probed=Summary.of(nodes, summarise, plan))], None
    # Tuples are pickled several times as fast as objects.
    outcome.pickled = _pickled(list(map(astuple, nodes)))
    outcome.budget, outcome.spent = walk.budget, before - budget.left
    return outcome
