"""Marks what an index that an earlier release made does not know."""

from collections.abc import Iterator

from gpuobj.analysis.index.layout import Manifest
from gpuobj.analysis.index.tables import IndexedFile
from gpuobj.engine.request import Selection
from gpuobj.gpus.unrecorded import NOTES, Fact
from gpuobj.inventory.code_files import HOST_FORMATS
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import codes_of, limitation
from gpuobj.model.report import GpuObject

FORMAT_1_NOTE = limitation(
    "not-recorded",
    "an index of format 1 lacks the hosts' CPUs, kpack references, the versions of compressed"
    " bundles, the address size of bare PTX and whether code objects have a .strtab; a verdict that"
    " depends on them is `unknown` until you run `gpuobj index` again",
)
SAMPLED_NOTE = limitation(
    "not-recorded",
    "the index was made from one image of each container, or from the start of files in no known"
    " format; a verdict that depends on the rest is `unknown` until you run `gpuobj index` again",
)


def mark_sampled(record: FileRecord, file: IndexedFile, selection: Selection) -> bool:
    """Returns whether the record lacks anything. A kernel of an unread image may be missing."""
    code = [
        r for r in record.objects if r.kind in KERNEL_KINDS and selection.covers(r.kind, r.target)
    ]
    containers = {row.parent_id for row in code if row.inspection == "not-selected"}
    for row in (each for each in code if each.parent_id in containers):
        row.limitations = [*row.limitations, NOTES["kernel names"]]
    is_skimmed = "discovery-scope" in codes_of(file.limitations)
    if is_skimmed:
        record.problems.append(limitation("truncated", "the index searched only a part of it"))
    return is_skimmed or bool(containers)


def mark_format_1(record: FileRecord, manifest: Manifest) -> None:
    packed = {r.id for r in record.objects if r.kind == "hip-bundle" and r.compression != "none"}

    def facts(row: GpuObject) -> Iterator[Fact]:
        if row.parent_id in packed:
            yield "bundle version"
        if record.format in HOST_FORMATS:
            yield "host's CPU"
        # A fatbin's flags tell it.
        if row.kind == "ptx" and row.raw_flags is None:
            yield "address size"
        if manifest.settings.analysis == "inventory":
            yield "kernel names"

    for row in record.objects:
        if row.kind in CODE_KINDS:
            row.limitations = [*row.limitations, *(NOTES[fact] for fact in facts(row))]


NO_SYMBOLS_NOTE = limitation(
    "not-recorded",
    "the index records no symbols or requirements, so they were not checked; index again",
)
