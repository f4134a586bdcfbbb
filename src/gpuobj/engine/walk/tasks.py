"""The units of work. Each can be pickled, so any subtree of an input can go to a worker."""

from typing import Any

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.engine.nodes import FileInfo
from gpuobj.engine.request import Request
from gpuobj.formats.archives.appended import SELF_EXTRACTING
from gpuobj.formats.base import Child
from gpuobj.model.kernel import Location
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject


class Task(Struct):
    """One declared object, with what it inherits from its ancestors."""

    id: str
    parent_id: str | None
    child: Child
    stored: Region
    depth: int
    path: NestedPath
    named: bool
    relocatable: bool | None
    chosen: bool
    """Neither the selected ids nor the request's `choose` rule it out."""
    names_suffice: bool = False

    @property
    def decoded_size(self) -> int | None:
        encoding = self.child.encoding
        if self.child.blocks:
            return self.child.blocks.decoded_size
        return encoding.decoded_size if encoding else self.child.size

    def row(self) -> GpuObject:
        """The object as its container declares it."""
        child, encoding = self.child, self.child.encoding
        return GpuObject(
            self.id,
            self.parent_id,
            child.kind,
            Location(
                self.parent_id, child.offset, child.size, child.section_index, child.section_name
            ),
            metadata_location=child.header,
            name=child.name,
            target=child.target,
            bundle_id=child.bundle_id,
            raw_flags=child.raw_flags,
            compression=packing.codec if (packing := encoding or child.blocks) else "none",
            compression_id=encoding.marker if encoding else None,
            encoded_size=child.size,
            decoded_size=self.decoded_size,
            found_by=child.found_by,
            relocatable=bool(self.relocatable),
            producer=child.producer,
        )


def tasks_for(
    parent: Task | None,
    info: FileInfo | None,
    region: Region,
    children: list[Child],
    request: Request[Any],
) -> list[Task]:
    """The children that a reader found in `region`, the bytes of an object or a file."""
    chosen = request.choose(children) if request.choose and children else None
    whole = request.whole(children) if request.whole and children else None
    owner = info or parent
    assert owner is not None
    # What an installer holds may be in any format.
    named = owner.named and not (info and info.format == SELF_EXTRACTING)
    inherited = parent.relocatable if parent else None
    parent_id, prefix, depth = (
        (parent.id, f"{parent.id}.", parent.depth) if parent else (None, "o", 0)
    )
    is_scanned = parent and parent.child.found_by == "scan"
    tasks = []
    for position, child in enumerate(children):
        if is_scanned:
            child.found_by = "scan"
        if child.blocks:
            stored = child.blocks.region(region)
        elif region.holds(child.offset, child.size):
            stored = region.sub(child.offset, child.size, "an entry")
        else:
            stored = Region.of(b"")
        relocatable = inherited if child.relocatable is None else child.relocatable
        object_id = f"{prefix}{position}"
        tasks.append(
            Task(
                object_id,
                parent_id,
                child,
                stored,
                depth + 1,
                owner.path,
                named,
                True if relocatable is None and child.compiled_only else relocatable,
                (chosen is None or position in chosen) and request.selection.covers_id(object_id),
                whole is not None and position not in whole,
            )
        )
    return tasks
