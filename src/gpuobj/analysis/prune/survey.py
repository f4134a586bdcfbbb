"""The reading that comes before a cut: which images are decoded, and what is noted of each file."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.prune.wish import Wish, loaded_by
from gpuobj.engine.nodes import FileInfo, Node
from gpuobj.engine.request import Request, Visit
from gpuobj.formats.base import Child
from gpuobj.formats.hosts.linkage import Linkage
from gpuobj.formats.hosts.provenance import Provenance, provenance_of
from gpuobj.gpus.image import Image
from gpuobj.inventory.records import KernelNames
from gpuobj.inventory.sampling import Survey, decoded_size, linkage_of, samples
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.limits import Limits

# Decoding all that is thrown away would take most of the time, and could not change the result.
_ALWAYS_DECODED = 64 << 10


class Origin(NamedTuple):
    linkage: Linkage | None = None
    provenance: Provenance = Provenance()
    damage: str | None = None


class Seen(NamedTuple):
    """A file as the walk met it."""

    info: FileInfo
    id: str | None
    """As a member of an archive."""
    origin: Origin
    limitations: list[str]
    """Those of its row in that archive."""


def request_for(wish: Wish, limits: Limits) -> Request:
    return replace(Survey("samples").request(), choose=_Chooser(wish), probe=_Probe(limits))


def seen_in(node: Node) -> Seen | None:
    if node.file is None:
        return None
    origin, row = node.probed if isinstance(node.probed, Origin) else Origin(), node.object
    return Seen(node.file, row.id if row else None, origin, row.limitations if row else [])


class _Chooser(Struct, frozen=True):
    """What the kept GPUs load, before and after; failing that, what could stay as the last."""

    wish: Wish

    def __call__(self, children: Sequence[Child]) -> set[int]:
        images = {
            at: Image(child.kind, child.target)
            for at, child in enumerate(children)
            if child.kind in KERNEL_KINDS and child.target
        }
        before = tuple(dict.fromkeys(images.values()))
        after = tuple(image for image in before if not self.wish.drops(image))
        loaded = {
            i for gpu in self.wish.gpus for each in (before, after) for i in loaded_by(gpu, each)
        }
        chosen = {at for at, image in images.items() if image in loaded}
        if not chosen:
            by_size = sorted(images, key=lambda at: children[at].size)
            chosen = samples(children).union(by_size[:1])
        return chosen.union(at for at in images if decoded_size(children[at]) <= _ALWAYS_DECODED)


class _Probe(Struct, frozen=True):
    limits: Limits

    def __call__(self, visit: Visit) -> KernelNames | Origin | None:
        if visit.object and visit.object.kind in CODE_KINDS:
            return KernelNames.of(visit.kernels)
        is_host = any(child.section_index is not None for child in visit.children)
        if visit.decoded is None or not is_host:
            return None
        linkage = linkage_of(visit, self.limits, find_compilers=False)
        try:
            return Origin(linkage, provenance_of(visit.decoded, self.limits))
        except CONTENT_ERRORS as error:
            return Origin(linkage, damage=error.message)
