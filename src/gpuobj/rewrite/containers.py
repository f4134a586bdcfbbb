"""Rewrites the fatbins and bundles that stand in a row, and finds them again in the result."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import same_bytes
from gpuobj.engine.walk.readers import READERS_BY_KIND
from gpuobj.formats.amd import bundle_writer
from gpuobj.formats.base import Child, Listed
from gpuobj.formats.hosts.packing import Moves, Slot
from gpuobj.formats.nvidia import fatbin_writer
from gpuobj.formats.rewriting import Container, ContainerWriter, EntryPath, children_of
from gpuobj.formats.sequence import read_sequence
from gpuobj.model.errors import UnsupportedError
from gpuobj.rewrite.changes import RequestedChanges, require_same, with_ids
from gpuobj.rewrite.resources import RewriteResources, ScopedBuffers


class _Writer(NamedTuple):
    write: ContainerWriter
    alignment: int


WRITERS = {
    "cuda-fatbin": _Writer(fatbin_writer.write_fatbin, fatbin_writer.ALIGNMENT),
    "hip-bundle": _Writer(bundle_writer.write_bundle, bundle_writer.ALIGNMENT),
}
"""By the kind of container."""
_SAFE_ALIGNMENT = max(writer.alignment for writer in WRITERS.values())


class _Placed(NamedTuple):
    id: str
    frame: Child
    start: int
    whole: Region


class _Entry(NamedTuple):
    path: EntryPath
    identity: tuple[object, ...]
    child: Child
    stored: Region
    codec: str
    """Its own, or that of the group or bundle that is compressed as a whole."""
    is_packed: bool
    """It lies in such a group or bundle, and so has no address."""


class Row:
    """The containers of one section, or of a file that holds nothing else."""

    def __init__(
        self,
        region: Region,
        row_id: str | None,
        changes: RequestedChanges,
        shared: RewriteResources,
    ) -> None:
        self._id, self._changes, self._shared = row_id, changes, shared
        self._placed = self._containers_in(region)
        self.slots = list(shared.map(self._slot, self._placed))
        self.compressed: list[str] = []
        """Filled in by `found_in`."""

    @property
    def freed(self) -> int:
        return sum(slot.size - slot.new.size + slot.blank for slot in self.slots)

    def _containers_in(self, region: Region) -> list[_Placed]:
        placed = []
        frames = children_of(read_sequence(region, self._shared.context))
        for container_id, frame in with_ids(self._id, frames):
            if frame.limitations or frame.header is None:
                raise UnsupportedError(f"the container {container_id} cannot be read whole")
            start = frame.header.offset - region.offset
            whole = region.sub(start, frame.end - start, "a container")
            placed.append(_Placed(container_id, frame, start, whole))
        return placed

    def _opened(self, placed: _Placed, buffers: ScopedBuffers) -> Container:
        frame, contents = placed.frame, placed.whole
        if frame.encoding:
            contents = buffers.decoded(frame.encoding, contents.rest(frame.offset - placed.start))
        entries = READERS_BY_KIND[frame.kind](contents, self._shared.context)
        return Container(placed.whole, frame, contents, children_of(entries))

    def _slot(self, placed: _Placed) -> Slot:
        new, blank, writer = placed.whole, 0, WRITERS.get(placed.frame.kind)
        change = self._changes.change_of(placed.id)
        if self._changes.concern(placed.id):
            if writer is None:
                raise UnsupportedError(f"a container of kind {placed.frame.kind} is not rewritten")
            with self._shared.scoped_buffers() as buffers:
                container = self._opened(placed, buffers)
                new = writer.write(container, change, buffers)
            if not (change.may_move or placed.frame.encoding):
                gone = (
                    each for at, each in enumerate(container.entries) if (at,) in change.removed
                )
                blank = sum(each.size for each in gone if each.offset < new.size)
        alignment = writer.alignment if writer else _SAFE_ALIGNMENT
        return Slot(
            placed.start,
            placed.whole.size,
            new,
            alignment,
            is_changed=new is not placed.whole,
            may_move=change.may_move,
            blank=blank,
        )

    def found_in(self, region: Region) -> Moves:
        """Where each container now is. Raises unless all that should stay is there, unchanged."""
        found = self._containers_in(region)
        if len(found) != len(self._placed):
            require_same(["the number of containers changed"])
        pairs = list(zip(self._placed, found, strict=True))
        for (old, _), is_compressed in zip(
            pairs, self._shared.map(self._compare, pairs), strict=True
        ):
            if is_compressed:
                self.compressed.append(old.id)
        return {old.start: new.start for old, new in pairs}

    def _compare(self, pair: tuple[_Placed, _Placed]) -> bool:
        """Returns whether a codec changed."""
        old, new = pair
        removed, _, may_move = self._changes.change_of(old.id)
        if not may_move and old.start != new.start:
            require_same([f"the container {old.id} moved"])
        if not removed and same_bytes(old.whole, new.whole):
            return False
        if old.frame.kind != new.frame.kind or not self._changes.concern(old.id):
            require_same([f"the container {old.id} changed"])
        with self._shared.scoped_buffers() as buffers:
            was, now = self._opened(old, buffers), self._opened(new, buffers)
            kept = [each for each in _entries(was, buffers) if each.path not in removed]
            found = list(_entries(now, buffers))
            if [each.identity for each in kept] != [each.identity for each in found]:
                require_same([f"the container {old.id} lists other entries"])
            for before, after in zip(kept, found, strict=True):
                has_address = before.stored.size and not before.is_packed
                is_astray = has_address and before.child.offset != after.child.offset
                if (is_astray and not may_move) or not self._is_same_payload(before, after):
                    require_same([f"an entry of the container {old.id} changed"])
        return [each.codec for each in kept] != [each.codec for each in found]

    def _is_same_payload(self, old: _Entry, new: _Entry) -> bool:
        if old.child.encoding == new.child.encoding and same_bytes(old.stored, new.stored):
            return True
        with self._shared.scoped_buffers() as buffers:
            before = buffers.decoded(old.child.encoding, old.stored)
            return same_bytes(before, buffers.decoded(new.child.encoding, new.stored))


def _entries(container: Container, buffers: ScopedBuffers) -> Iterator[_Entry]:
    """A group stands for its members."""

    def entry(path: EntryPath, child: Child, region: Region, packer: Child) -> _Entry:
        identity: tuple[object, ...] = child.kind, child.target, child.bundle_id
        if container.frame.kind == "cuda-fatbin":
            identity += (fatbin_writer.identity_of(container.whole, child),)
        codec = packer.encoding.codec if packer.encoding else "none"
        return _Entry(
            path,
            identity,
            child,
            region.sub(child.offset, child.size, "it"),
            codec,
            packer is not child,
        )

    for position, child in enumerate(container.entries):
        if isinstance(child.reader, Listed) and child.reader.children:
            stored = container.contents.sub(child.offset, child.size, "a group")
            blob = buffers.decoded(child.encoding, stored)
            for at, member in enumerate(child.reader.children):
                yield entry((position, at), member, blob, child)
        else:
            packer = container.frame if container.frame.encoding else child
            yield entry((position,), child, container.contents, packer)
