"""What a worker sends back, as bytes that cost the coordinator little while they wait."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct, msgpack

from gpuobj.engine.nodes import Node
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.tasks import Task
from gpuobj.model.kernel import Kernel
from gpuobj.model.report import GpuObject

_RECORDS = msgpack.Decoder(tuple[list[GpuObject | None], list[list[Kernel]]])
_OTHER_FIELDS = [attrgetter(name) for name in Node.__struct_fields__[2:]]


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
    """Pickling costs microseconds for each object, and rows and kernels are most of the objects."""

    records: bytes
    other_fields: bytes

    @classmethod
    def of(cls, nodes: Sequence[Node[Any]]) -> "PackedNodes":
        rows, kernels = [node.object for node in nodes], [node.kernels for node in nodes]
        columns = [list(map(field, nodes)) for field in _OTHER_FIELDS]
        # MessagePack gives them back as plain strings.
        limitations = [each.limitations for each in _with_limitations(rows, kernels)]
        others = pickle.dumps((columns, limitations), pickle.HIGHEST_PROTOCOL)
        return cls(msgpack.encode((rows, kernels)), others)

    @property
    def size(self) -> int:
        return len(self.records) + len(self.other_fields)

    def nodes(self) -> Iterator[Node[Any]]:
        rows, kernels = _RECORDS.decode(self.records)
        columns, limitations = pickle.loads(self.other_fields)
        for record, own in zip(_with_limitations(rows, kernels), limitations, strict=True):
            record.limitations = own
        return map(Node, rows, kernels, *columns)


def _with_limitations(
    rows: list[GpuObject | None], kernels: list[list[Kernel]]
) -> list[GpuObject | Kernel]:
    records: Iterable[GpuObject | Kernel | None] = chain(rows, *kernels)
    return [each for each in records if each and each.limitations]
