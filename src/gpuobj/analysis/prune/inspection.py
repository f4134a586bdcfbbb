"""The reading that comes before a cut: which images are decoded, and what is noted of each file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.engine.nodes import FileInfo, Node
from gpuobj.engine.request import NOTHING_EXTRA, Request, Visit
from gpuobj.engine.walk.file_facts import linkage_of
from gpuobj.formats.base import Child
from gpuobj.formats.hosts.container_uses import SectionUses, section_uses
from gpuobj.formats.hosts.linkage import Linkage
from gpuobj.formats.hosts.provenance import Provenance, provenance_of
from gpuobj.gpus.image import Image
from gpuobj.inventory.candidates import Candidates
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limitations import Limitations

# Decoding all that is thrown away would take most of the time, and could not change the result.
_ALWAYS_DECODED = 64 << 10


class Origin(NamedTuple):
    linkage: Linkage | None = None
    provenance: Provenance = Provenance()
    damage: str | None = None
    uses: Mapping[int, SectionUses] = {}
    """By the index of each section with GPU code."""


class InspectedFile(NamedTuple):
    """A file as the walk met it."""

    info: FileInfo
    id: str | None
    """As a member of an archive."""
    origin: Origin
    limitations: Limitations
    """Those of its row in that archive."""
    stored_bytes: int = 0
    """What it takes up there."""


def request_for(asked: PruneRequest) -> Request[Origin]:
    return Request(
        "kernels",
        needs=replace(NOTHING_EXTRA, resources=False),
        whole=_Kept(asked),
        probe=_probe,
        probes_everything=False,
        kernels="names",
    )


def seen_in(node: Node[Origin]) -> InspectedFile | None:
    if node.file is None:
        return None
    origin, row = node.probed or Origin(), node.object
    if row is None:
        return InspectedFile(node.file, None, origin, [])
    return InspectedFile(node.file, row.id, origin, row.limitations, row.encoded_size)


class _Kept(Struct, frozen=True):
    """What the kept GPUs load, before the cut and after it."""

    asked: PruneRequest

    def __call__(self, children: Sequence[Child]) -> set[int]:
        candidates = Candidates(self.asked.gpus, self.asked.software)
        rest = [
            at for at, c in enumerate(children) if not self.asked.drops(Image(c.kind, c.target))
        ]
        after = {rest[at] for at in candidates([children[at] for at in rest])}
        small = {at for at, child in enumerate(children) if child.decoded_size <= _ALWAYS_DECODED}
        return candidates(children) | after | small


def _probe(visit: Visit) -> Origin | None:
    is_host = any(child.section_index is not None for child in visit.children)
    if visit.decoded is None or not is_host:
        return None
    linkage = linkage_of(visit, in_full=False)
    try:
        indices = (c.section_index for c in visit.children if c.kind == "native-section")
        uses = {
            at: section_uses(visit.decoded, at, visit.limits) for at in indices if at is not None
        }
        return Origin(linkage, provenance_of(visit.decoded, visit.limits), uses=uses)
    except CONTENT_ERRORS as error:
        return Origin(linkage, damage=error.message)
