"""Marks what an index of format 1 does not know of a code object."""

from collections.abc import Iterator

from gpuobj.analysis.index.layout import Manifest
from gpuobj.gpus.unrecorded import NOTES, Fact
from gpuobj.inventory.code_files import HOST_FORMATS
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.report import GpuObject

NOTE = limitation(
    "not-recorded",
    "an index of format 1 lacks the hosts' CPUs, kpack references, the versions of compressed"
    " bundles, the address size of bare PTX and whether code objects have a .strtab; a verdict that"
    " depends on them is `unknown` until you run `gpuobj index` again",
)


def mark_unrecorded(record: FileRecord, manifest: Manifest) -> None:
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
