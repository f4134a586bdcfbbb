"""Hands each file's bytes down the tree of its objects, until every one is booked somewhere."""

from collections.abc import Iterator
from itertools import repeat
from sys import intern
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.analysis.size.contents import Contents
from gpuobj.analysis.size.packing import Packing
from gpuobj.analysis.size.probe import NOT_MEASURED, Layout, Measured
from gpuobj.analysis.size.sections import SectionMap
from gpuobj.analysis.size.tally import (
    CONTAINER,
    HOST,
    NO_SECTION,
    OTHER,
    UNREADABLE,
    Amount,
    Place,
    Share,
)
from gpuobj.engine.nodes import FileInfo, Node
from gpuobj.engine.walk.readers import CONTAINER_FORMAT_NAMES
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import FAILURES, Limitations
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject

_CATEGORY_BY_KIND = {HOST: HOST, CONTAINER: "overhead", OTHER: OTHER, UNREADABLE: UNREADABLE}


class _Allotment(NamedTuple):
    """What an object's parent has set aside for it."""

    payload: Amount
    header: Amount
    owned: int
    """How many of its stored bytes are its own; fewer than all where it overlaps another."""
    offset: int | None
    """Where it starts in the file; None inside a compressed container."""
    section: str | None


class ByteAttribution:
    """Takes the nodes in order. The parts that it yields add up to `file_bytes`."""

    def __init__(self) -> None:
        self.file_bytes = 0
        self.files: dict[str | None, FileInfo] = {}
        self._path, self._place = NestedPath(None), Place(None, None, OTHER)
        self._packing = Packing.even(0, 0)
        self._waiting: dict[str, _Allotment] = {}
        self._symbol_faults: Limitations = []

    @property
    def limitations(self) -> Limitations:
        """One line for all the code objects whose symbols could not be read to the end."""
        others = len(self._symbol_faults) - 1
        more = f"; the same for {others:,} more" if others else ""
        return [first.reworded(first.text + more) for first in self._symbol_faults[:1]]

    def enter(self, node: Node[Measured]) -> Iterator[Share]:
        measured = node.probed or NOT_MEASURED
        if node.file:
            yield from self.close()
            yield from self._file(node.file, node.object, measured.layout)
        elif node.object and (allotment := self._waiting.pop(node.object.id, None)):
            yield from self._object(node.object, allotment, measured)

    def close(self) -> Iterator[Share]:
        """Book the objects that never came, as when a file changes while it is read."""
        for allotment in self._waiting.values():
            yield self._leftover(UNREADABLE, allotment.payload, allotment.section)
            yield self._leftover(UNREADABLE, allotment.header, allotment.section)
        self._waiting.clear()

    def _leftover(self, kind: str, amount: Amount, section: str | None) -> Share:
        place = self._place._replace(kind=kind, section=section)
        return Share(place, _CATEGORY_BY_KIND[kind], None, amount)

    def _file(
        self, info: FileInfo, row: GpuObject | None, layout: Layout | None
    ) -> Iterator[Share]:
        self._path, self._place = info.path, Place(info.path.shown, None, OTHER)
        self.files[info.path.shown] = info
        if layout is None or layout.packing is None:
            # It could not be opened, or it cost its worker's life.
            stored = row.encoded_size if row else 0
            size = stored if info.size is None else info.size
            layout = Layout(size, [], [], [], Packing.even(size, stored))
        assert layout.packing is not None
        self._packing = layout.packing
        whole = Amount(layout.size, layout.size, layout.packing.total)
        if info.size is None and layout.size:
            whole.decoded = None
        if info.is_archive and (layout.payloads or not info.error):
            yield from self._archive(info, layout, whole)
            return
        self.file_bytes += layout.size
        sections = SectionMap(layout.sections, layout.size)
        allotted = _Allotment(whole, Amount(), layout.size, 0, NO_SECTION)
        rest = self._divide(row.id + "." if row else "o", layout, allotted, sections)
        taken = layout.payloads + layout.headers
        for section, share in sections.split(rest, taken, self._packing):
            yield self._leftover(_kind_of_rest(info), share, section)

    def _archive(self, info: FileInfo, layout: Layout, whole: Amount) -> Iterator[Share]:
        """Members count in an archive's place. A static library in a package keeps its size."""
        if info.format == "ar" and info.depth:
            members = sum(end - start for start, end in layout.payloads)
            _, rest = whole.split([members, layout.size - members])
            self.file_bytes += rest.stored
            yield self._leftover(CONTAINER, rest, NO_SECTION)

    def _divide(
        self, prefix: str, layout: Layout, allotted: _Allotment, sections: SectionMap | None = None
    ) -> Amount:
        """Set aside each child's share, and return what is left."""
        whole, header, _, offset, section = allotted
        spans, count = layout.payloads + layout.headers, len(layout.payloads)
        sizes = [end - start for start, end in spans]
        costs = None
        if offset is not None:
            up_to = self._packing.up_to
            costs = [up_to(offset + end) - up_to(offset + start) for start, end in spans]
            costs.append(whole.packed - sum(costs))
        *shares, rest = whole.split([*sizes, layout.size - sum(sizes)], costs)
        outer = layout.outer_headers
        if any(outer):
            *lent, header = header.split([*outer, max(0, (header.decoded or 0) - sum(outer))])
            for share, more in zip(shares[count:], lent, strict=True):
                share.add(more)
        for number, (start, end) in enumerate(layout.payloads):
            self._waiting[f"{prefix}{number}"] = _Allotment(
                shares[number],
                shares[count + number],
                end - start,
                None if offset is None else offset + start,
                sections.name_at(start) if sections else section,
            )
        rest.add(header)
        return rest

    def _object(self, row: GpuObject, allotment: _Allotment, measured: Measured) -> Iterator[Share]:
        payload, header, owned, offset, section = allotment
        layout, contents = measured
        compressed = row.compression != "none"
        if compressed and payload.decoded:
            size = row.decoded_size
            decoded = None if size is None else size * payload.decoded // row.encoded_size
            payload = replace(payload, decoded=decoded)
        if row.kind in CODE_KINDS:
            place = Place(self._place.path, row.target, row.kind, row.relocatable, section)
            if contents and (fault := contents.symbol_fault):
                where = f"object {row.id} of {self._path}"
                text = f"{fault.text}, so some symbols of {where} are not named"
                self._symbol_faults.append(fault.reworded(text))
            yield Share(place, "overhead", None, header)
            yield from _code(place, replace(payload, compressed=compressed), contents)
            return
        failed = row.inspection in FAILURES
        if layout and layout.payloads:
            in_place = not compressed and owned == layout.size
            payload.estimated |= compressed
            start = offset if in_place else None
            allotted = allotment._replace(payload=payload, offset=start)
            payload = self._divide(f"{row.id}.", layout, allotted)
        else:
            payload.add(header)
        kind = HOST if row.kind == "host" else UNREADABLE if failed else CONTAINER
        yield self._leftover(kind, payload, section)


def _kind_of_rest(info: FileInfo) -> str:
    if info.error:
        return UNREADABLE
    if info.format is None:
        return OTHER
    return CONTAINER if info.format in CONTAINER_FORMAT_NAMES else HOST


def _code(place: Place, payload: Amount, contents: Contents | None) -> Iterator[Share]:
    if contents is None:
        # Where nothing was decoded, no grouping looks at the category.
        opaque = place.kind not in (*KERNEL_KINDS, "unknown")
        yield Share(place, "code" if opaque else UNREADABLE, None, payload)
        return
    shares = payload.split(contents.sizes)
    # The same long names come again for every target.
    kernels = [name and intern(name) for name in contents.kernels]
    symbols = contents.symbols or repeat(None)
    yield from map(Share, repeat(place), contents.categories, kernels, shares, symbols)
