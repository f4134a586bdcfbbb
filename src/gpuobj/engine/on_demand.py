"""Walks one input in this process, only as far as the caller asks, and lets it come back."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from msgspec.structs import replace

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.nodes import Node, Probed
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Request
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.decoding import Budget
from gpuobj.engine.walk.tasks import Task
from gpuobj.engine.walk.tree import Walk
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.report import GpuObject


class _Lease:
    """Keeps a container's decoded bytes for as long as anything in it can still be asked for."""

    def __init__(self, parent: "_Lease | None") -> None:
        self._parent = parent
        self.resources = ExitStack()
        self.end = weakref.finalize(self, self.resources.close)


class Unopened(NamedTuple):
    """A code object as its container declares it."""

    row: GpuObject
    task: Task
    lease: _Lease | None


class OnDemand:
    """`resources` ends it. The `reading` gives the limits, and is not otherwise used."""

    def __init__(self, reading: Reading[Any], source: Source, resources: ExitStack) -> None:
        self._plan, self._tick, self._size = reading.plan, reading.tick, source.size
        self._walk = Walk(self._plan, self._tick)
        self._root, self._tasks = self._walk.open(source, resources)
        if self._root.file and self._root.file.error:
            raise self._root.file.error.as_error(None)
        self._leases = weakref.WeakSet[_Lease]()
        self._paid: set[str] = set()
        self._is_closed = False
        resources.callback(self._close)

    def _close(self) -> None:
        self._is_closed = True
        for lease in list(self._leases):
            lease.end()

    def _require_open(self) -> None:
        if self._is_closed:
            raise RequestError("the file is closed; read from it inside the `with` block")

    def code_objects(self, tracker: CoverageTracker) -> Iterator[Unopened]:
        """One pass, which enters all that it meets in `tracker`."""
        self._walk.budget = Budget.for_input(self._size, self._plan.limits)
        tracker.observe(self._root)
        yield from self._below(self._tasks, None, tracker)
        tracker.finish()

    def _below(
        self, tasks: list[Task], lease: _Lease | None, tracker: CoverageTracker
    ) -> Iterator[Unopened]:
        for task in tasks:
            self._require_open()
            inner = _Lease(lease)
            self._leases.add(inner)
            node, children = self._walk.open(task, inner.resources)
            tracker.observe(node)
            if node.object and task.child.kind in CODE_KINDS:
                yield Unopened(node.object, task, lease)
            yield from self._below(children, inner, tracker)

    def read(self, code: Unopened, request: Request[Probed]) -> Node[Probed]:
        self._require_open()
        walk = Walk(replace(self._plan, request=request), self._tick)
        # An object that is decoded again, for other facts, has been paid for.
        is_paid = code.row.id in self._paid
        self._paid.add(code.row.id)
        fresh = Budget.for_input(self._size, self._plan.limits)
        walk.budget = fresh if is_paid else self._walk.budget
        [node] = walk.visit(code.task)
        return node
