"""Cuts the walk into jobs of about equal cost.

What lies in a container is known only once it is open. So a job goes on until it has done its
share or found plenty to hand out, and returns all that remains as further jobs, in walk order.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Literal

from msgspec import Struct

from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Request
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.code_object import needs_payload
from gpuobj.engine.walk.tasks import Task
from gpuobj.engine.walk.tree import Walk
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limits import MIB

JOB_COST = 48 * MIB
"""Decoded bytes per job; also the size from which a file is worth splitting."""
_FILE_COST = 64 << 10
_MOST_ITEMS = 1024
_MOST_VISITS = 8192
_USUAL_EXPANSION = 4

Item = Source | Task
_Way = Literal["whole", "split", "local"]
"""An item is read whole by one job, or opened so that its children can go to several.

Only the coordinating process opens a `local` one: its decoded bytes must outlast the jobs that
read them, or its reader keeps state for the next layer of an image.
"""


class Job(Struct):
    """Several whole inputs, one input to split, or consecutive objects of one input."""

    items: Sequence[Item]
    cost: int
    weight: float
    """The share of the inputs' bytes that it stands for."""
    way: _Way = "whole"
    """That of its only item, if that is an input or local."""
    is_retry: bool = False
    """It has one item and opens one level, so that a worker's death names its cause."""

    @property
    def is_of_inputs(self) -> bool:
        """It leaves sealed tasks sealed."""
        return isinstance(self.items, list) and isinstance(self.items[0], Source)


class _Sized(Struct, gc=False):
    item: Item
    way: _Way
    cost: int


def jobs_for(sources: Sequence[Source], request: Request[Any]) -> Iterator[Job]:
    def sized(source: Source) -> _Sized:
        if len(sources) == 1 or source.layer:
            return _Sized(source, "local", source.size if request.decodes else 0)
        if source.size >= JOB_COST:
            return _Sized(source, "local" if source.data else "split", source.size)
        return _Sized(source, "whole", source.size + _FILE_COST)

    return _grouped(map(sized, sources), 1.0)


def work(
    walk: Walk, job: Job, request: Request[Any], resources: ExitStack
) -> Generator[Node[Any], None, list[Job]]:
    """Yields the job's nodes, and returns the jobs that follow from it.

    It also stops once it has many nodes, so that these can be on their way.
    """
    first = job.items[0]
    if isinstance(first, Source) and job.way == "whole":
        for source in job.items:
            yield from walk.visit(source)
        return []
    todo = deque(_sized(item, request) for item in job.items)
    taken, visits, rate = _known_cost(todo), 0, _rate(job.weight, job.items)
    while todo and visits < _MOST_VISITS and not (visits and _must_stop(todo[0], taken)):
        each = todo.popleft()
        visits += 1
        if each.way == "whole":
            yield from _whole(walk, each.item, resources)
            continue
        node, tasks = walk.open(each.item, resources)
        yield node
        if each.item is first and job.way != "whole":
            rate = _rate(job.weight, tasks)
        children = [_sized(task, request) for task in tasks]
        todo.extendleft(reversed(children))
        taken += _known_cost(children)
        if job.is_retry or _is_plenty(children):
            break
    rest = _grouped(todo, rate)
    return [single for each in rest for single in retries(each)] if job.is_retry else list(rest)


def retries(job: Job) -> list[Job]:
    rate, cost = _rate(job.weight, job.items), job.cost // len(job.items)
    return [Job([item], cost, rate * _stored(item), job.way, True) for item in job.items]


def _whole(walk: Walk, item: Item, resources: ExitStack) -> Iterable[Node[Any]]:
    if isinstance(item, Task) and item.child.kind in CODE_KINDS:
        return [walk.open(item, resources)[0]]
    return walk.visit(item)


def _must_stop(following: _Sized, taken: int) -> bool:
    if following.way == "split" and taken >= 2 * JOB_COST:
        return True
    return following.way == "local"


def _is_plenty(items: list[_Sized]) -> bool:
    """Whether a second worker would have a job's worth to do."""
    if len(items) < 2:
        return False
    costs = [each.cost for each in items]
    return sum(costs) - max(costs) >= JOB_COST


def _known_cost(items: Iterable[_Sized]) -> int:
    return sum([each.cost for each in items if each.way == "whole"])


def _sized(item: Item, request: Request[Any]) -> _Sized:
    if isinstance(item, Source):
        return _Sized(item, "split", item.size)
    child = item.child
    size = item.decoded_size or _USUAL_EXPANSION * child.size
    if child.kind in CODE_KINDS:
        return _Sized(item, "whole", size if needs_payload(item, request) else 0)
    if child.kind in FILE_KINDS:
        if child.in_order:
            return _Sized(item, "local", 0)
        if size >= JOB_COST and (request.decodes or child.name is None):
            return _Sized(item, "local", 0) if child.encoding else _Sized(item, "split", size)
        return _Sized(item, "whole", size + _FILE_COST)
    if child.encoding is not None:
        return _Sized(item, "whole", size if request.decodes else _FILE_COST)
    return _Sized(item, "split", child.size * _decoded_per_byte(request))


def _decoded_per_byte(request: Request[Any]) -> int:
    """A guess, for a container that is still closed."""
    if not request.decodes or request.selection.object_ids:
        return 0
    return 1 if request.choose or request.selection.targets else _USUAL_EXPANSION


def _grouped(items: Iterable[_Sized], rate: float) -> Iterator[Job]:
    batch: list[Item] = []
    cost = 0
    for each in items:
        alone = each.way == "local" or (each.way == "split" and isinstance(each.item, Source))
        if batch and (alone or len(batch) >= _MOST_ITEMS or (each.cost and cost >= JOB_COST)):
            yield Job(batch, cost, rate * sum(map(_stored, batch)))
            batch, cost = [], 0
        if alone:
            yield Job([each.item], each.cost, rate * _stored(each.item), each.way)
        else:
            batch.append(each.item)
            cost += each.cost
    if batch:
        yield Job(batch, cost, rate * sum(map(_stored, batch)))


def _stored(item: Item) -> int:
    return item.size if isinstance(item, Source) else item.child.size


def _rate(weight: float, items: Iterable[Item]) -> float:
    return weight / (sum(map(_stored, items)) or 1)
