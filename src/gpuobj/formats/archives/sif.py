"""SIF, the image format of Apptainer and Singularity."""

from collections.abc import Iterator
from struct import Struct as Layout

from gpuobj.binary.region import Region
from gpuobj.formats.archives.members import cut_short
from gpuobj.formats.base import Child, Context, Observation
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.limitations import limitation

_HEADER = Layout("<88xqq")
_DESCRIPTOR = Layout("<iBI8xqq168xii376x")
_PARTITION, _SQUASHFS, _ROOT, _OVERLAY = 0x4004, 1, 2, 4
_UNPACK = "unpack it with `apptainer build --sandbox` first"


def read_sif(region: Region, context: Context) -> Iterator[Observation]:
    count, start = region.unpack(_HEADER, 0, "the SIF header")
    context.limits.check("entries", count, "SIF descriptors")
    descriptors = region.table(_DESCRIPTOR, start, count, "the SIF descriptors")
    has_root = False
    for kind, is_used, number, offset, size, file_system, role in descriptors:
        if kind != _PARTITION or not is_used:
            continue
        if role == _OVERLAY or file_system != _SQUASHFS:
            what = "an overlay" if role == _OVERLAY else "encrypted or not SquashFS"
            message = f"partition {number} is {what}, and may add or replace files; {_UNPACK}"
            yield limitation("external-code", message)
            continue
        has_root |= role == _ROOT
        if not region.holds(offset, size):
            yield cut_short("SIF", f"inside partition {number}")
        name = None if role == _ROOT else f"partition-{number}"
        yield Child("member", offset, max(0, min(size, region.size - offset)), name=name)
    if not has_root:
        raise UnsupportedError(f"the SIF image has no root that is plain SquashFS; {_UNPACK}")
