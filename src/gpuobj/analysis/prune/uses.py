"""How each container of a file is reached, and so what may be done to it."""

import math

from gpuobj.analysis.prune.inspection import Origin
from gpuobj.formats.hosts.container_uses import SectionUses, Use
from gpuobj.inventory.records import FileRecord


def container_uses(record: FileRecord, origin: Origin) -> dict[str, Use]:
    """By id. Nothing has the address of a container that is a file of its own."""
    sections = {
        row.id: origin.uses.get(row.location.section_index, SectionUses())
        for row in record.objects
        if row.parent_id == record.objects[0].parent_id and row.location.section_index is not None
    }
    uses: dict[str, Use] = {}
    next_starts = dict.fromkeys(sections, math.inf)
    for row in reversed(record.objects):
        if row.parent_id in sections and row.metadata_location:
            start, end = row.metadata_location.offset, row.location.offset + row.location.size
            uses[row.id] = sections[row.parent_id].of(start, end, next_starts[row.parent_id])
            next_starts[row.parent_id] = start
        elif row.parent_id == record.objects[0].parent_id and row.id not in sections:
            uses[row.id] = "registered"
    return uses
