"""The fuzz target for the rewriter: it gives a typed error, or a file that reads as planned."""

import gpuobj
from gpuobj.binary.region import Region
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.rewrite.changes import RequestedChanges
from gpuobj.rewrite.containers import WRITERS
from gpuobj.rewrite.files import Rewriter
from gpuobj.rewrite.resources import RewriteResources
from tests import fixtures
from tests.builders import amd, archives, elf, linked
from tests.builders import nvidia as nv
from tests.prune.samples import bundle, cuda_entry, fatbin, wheel

_LIMITS = gpuobj.Limits(object_bytes=1 << 24, container_bytes=1 << 24)
_FATBIN = fatbin("sm_80", "compute_80", "sm_90", size=1500)
_BUNDLE = bundle("gfx90a", "gfx942", size=3000, align=8)
_LIBRARY = linked.Library(cuda=(_FATBIN, _FATBIN)).build()

SEEDS = [
    _LIBRARY,
    linked.Library(hip=(_BUNDLE,), pointers="relr", place="before-bss").build(),
    linked.Library(cuda=(_FATBIN,), pointers="fixed", first="dynsym").build(),
    linked.Library(cuda=(_FATBIN, _FATBIN), machine=elf.EM_AARCH64, in_code=[("cuda", 0)]).build(),
    linked.dll((_FATBIN, _FATBIN), signature=b"signature", checksum=1),
    nv.fatbin(nv.group(*(cuda_entry(each, size=10) for each in ("sm_80", "sm_86", "sm_90")))),
    amd.ccob(_BUNDLE, version=1, codec="zlib") + amd.ccob(_BUNDLE),
    archives.ar({"a.o": fixtures.read("cuda/reference.o"), "b.fatbin": _FATBIN}),
    fixtures.read("amd/reference.obj"),
    wheel({"sample/lib.so": _LIBRARY}, method=0),
]


def _inventory(data):
    return gpuobj.inspect(data, analysis="inventory", jobs=1, scan=False, limits=_LIMITS)


def _code(report, without=()):
    rows = (row for row in report.objects if row.kind in CODE_KINDS and row.id not in without)
    return [(row.kind, row.target) for row in rows]


def check_rewriting(data):
    """Takes the first image out of each container, and compresses if the length is odd.

    A section's second container must stay where it is.
    """
    try:
        before = _inventory(data)
        containers = {row.id for row in before.objects if row.kind in WRITERS}
        holders = containers | {row.id for row in before.objects if row.kind == "cuda-group"}
        code = [row for row in before.objects if row.kind in CODE_KINDS]
        firsts = {row.parent_id: row.id for row in reversed(code) if row.parent_id in holders}
        movable = {each for each in containers if not each.endswith(".1")}
        orders = RequestedChanges(firsts.values(), containers if len(data) % 2 else (), movable)
        with RewriteResources(_LIMITS) as shop:
            new = Rewriter(orders, shop).rewritten(Region.of(data)).read_all()
    except gpuobj.GpuobjError:
        return None
    if new != data:
        assert before.format == "zip" or len(new) <= len(data)
        assert _code(_inventory(new)) == _code(before, set(firsts.values()))
    return new
