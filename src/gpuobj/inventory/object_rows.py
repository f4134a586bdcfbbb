"""The tree of containers and code objects."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from gpuobj.engine.request import Selection
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limitations import PROBLEMS
from gpuobj.model.report import GpuObject


class ObjectRow(GpuObject, gc=False):
    """An object and the file that holds it. Its id counts within the outermost file."""

    path: str | None = None


Row = TypeVar("Row", bound=GpuObject)


class Pruner(Generic[Row]):
    """Holds each container back until something in it proves worth a row."""

    def __init__(self, selection: Selection | None = None) -> None:
        self._selection = selection if selection != Selection() else None
        self._held: list[Row] = []

    def release(self, row: Row) -> Iterator[Row]:
        while self._held and self._held[-1].id != row.parent_id:
            self._held.pop()
        self._held.append(row)
        if self._is_wanted(row):
            yield from self._held
            self._held.clear()

    def _is_wanted(self, row: GpuObject) -> bool:
        if self._selection:
            return row.kind in CODE_KINDS and self._selection.covers(row.kind, row.target)
        return row.kind not in FILE_KINDS or row.inspection in PROBLEMS
