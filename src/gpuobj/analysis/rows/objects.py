"""The tree of containers and code objects."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from gpuobj.engine.nodes import Node
from gpuobj.engine.request import ReadOptions, Request, Selection, Visit
from gpuobj.engine.walk.code_object import CODE_READERS
from gpuobj.formats.base import Context, Identity
from gpuobj.formats.build_facts import merged
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import FAILURES, PROBLEMS
from gpuobj.model.limits import Limits
from gpuobj.model.report import GpuObject, Producer


class ObjectRow(GpuObject, gc=False):
    """An object and the file that holds it. Its id counts within the outermost file."""

    path: str | None = None


class _BuildFacts(Struct, frozen=True):
    """A probe for what a code object records of its build, which reads none of its kernels."""

    limits: Limits

    def __call__(self, visit: Visit) -> Producer | None:
        row, region = visit.object, visit.decoded
        if row is None or region is None or not visit.selected or row.inspection in FAILURES:
            return None
        findings = CODE_READERS[row.kind](region, Context(self.limits, identity_only=True))
        *_, identity = (each for each in findings if isinstance(each, Identity))
        if row.kind == "ptx":
            from gpuobj.formats.nvidia.build_facts import with_ptx_facts

            identity = with_ptx_facts(identity, region.read_all())
        return identity.producer


def object_request(selection: Selection, options: ReadOptions) -> Request[Producer]:
    """An inventory that also reads the build facts of the selected code objects."""
    kinds = tuple(kind for kind in KERNEL_KINDS if kind in (selection.kinds or KERNEL_KINDS))
    if not kinds:
        return Request()
    probe = _BuildFacts(options.get("limits") or Limits())
    return Request(selection=replace(selection, kinds=kinds), payloads=True, probe=probe)


def object_row(node: Node[Producer]) -> ObjectRow:
    assert node.object is not None
    row = ObjectRow(*astuple(node.object))
    row.path, row.producer = node.holder.path.shown, merged(row.producer, node.probed)
    return row


Row = TypeVar("Row", bound=GpuObject)


class TreeFilter(Generic[Row]):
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
