"""What a worker sends back, as bytes that cost the coordinator little while they wait."""

import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, cast

from msgspec import Struct, msgpack

from gpuobj.engine.nodes import Node
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.tasks import Task
from gpuobj.model.report import GpuObject

_ROWS = msgpack.Decoder(list[GpuObject | None])
_OTHER_FIELDS = [attrgetter(name) for name in Node.__struct_fields__[1:]]


class SealedTasks(Sequence[Task]):
    """Tasks on their way to another worker. They are unpickled where they are first looked at."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @classmethod
    def of(cls, tasks: Sequence[Source | Task]) -> "SealedTasks":
        return cls(pickle.dumps(tasks, pickle.HIGHEST_PROTOCOL))

    @cached_property
    def _tasks(self) -> list[Task]:
        tasks: list[Task] = pickle.loads(self._pickled)
        return tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def __getitem__(self, index: Any) -> Any:
        return self._tasks[index]

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks)


class PackedNodes(Struct):
    """Pickling costs microseconds for each object, and the rows are most of the objects."""

    rows: bytes
    other_fields: bytes

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "PackedNodes":
        columns = [list(map(field, nodes)) for field in _OTHER_FIELDS]
        rows = msgpack.encode([node.object for node in nodes])
        # MessagePack would give them back as plain strings.
        noted = {at: each.object.limitations for at, each in enumerate(nodes) if each.object}
        limitations = {at: listed for at, listed in noted.items() if listed}
        return cls(rows, pickle.dumps((columns, limitations), pickle.HIGHEST_PROTOCOL))

    @property
    def size(self) -> int:
        return len(self.rows) + len(self.other_fields)

    def nodes(self) -> Iterator[Node]:
        rows, (columns, limitations) = _ROWS.decode(self.rows), pickle.loads(self.other_fields)
        for at, listed in limitations.items():
            cast(GpuObject, rows[at]).limitations = listed
        return map(Node, rows, *columns)
