"""What removing some targets would save, and which GPUs would pay for it."""

from collections.abc import Iterable, Sequence

from gpuobj.analysis.size.answer import Drop
from gpuobj.analysis.size.probe import Contents
from gpuobj.analysis.size.tally import Part, total_of
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Selection
from gpuobj.formats.base import Child
from gpuobj.gpus.image import Image
from gpuobj.inventory.sampling import largest
from gpuobj.inventory.units import LINKED_KINDS, Unit, lost_products, product_verdicts, units_of
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.report import GpuObject

# A unit that loses all its images still has kernels that its vendor's GPUs now lack. It is given
# code for a target that no GPU of the catalogue runs, since without images it would concern none.
_SERVES_NO_GPU = {"nvidia": Image("cubin", "sm_10"), "amd": Image("amdgpu", "gfx600")}


def largest_code(children: Sequence[Child]) -> list[int]:
    """One object tells whether a container holds kernels; if it does not, it serves every GPU."""
    code = [position for position, child in enumerate(children) if child.kind in KERNEL_KINDS]
    return largest(children, code)


class DropPlanner:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._units: list[Unit] = []
        self._objects: list[GpuObject] = []
        self._kernel_counts: dict[str, int] = {}
        self._unjudged = 0

    def add_object(self, node: Node, parts: Iterable[Part]) -> None:
        assert node.object is not None
        row = node.object
        self._objects.append(row)
        if row.kind in CODE_KINDS and self._selection.covers(row.kind, row.target):
            self._unjudged += row.relocatable or row.kind not in LINKED_KINDS
        if isinstance(node.probed, Contents):
            self._kernel_counts[row.id] = len(set(node.probed.kernels) - {None})

    def end_file(self) -> None:
        self._units += units_of(self._objects, self._kernel_counts)
        self._objects, self._kernel_counts = [], {}

    def result(self, parts: Iterable[Part]) -> Drop:
        covers = self._selection.covers
        saved = total_of(p.amount for p in parts if covers(p.place.kind, p.place.target))
        before = list(dict.fromkeys(self._units))
        after = list(map(self._without_dropped, before))
        was, now = product_verdicts(before), product_verdicts(after)
        return Drop(
            targets=list(self._selection.targets),
            stored_bytes=saved.stored,
            decoded_bytes=saved.decoded,
            packed_bytes=saved.packed,
            stored_is_estimate=saved.estimated,
            gpus_lost=lost_products(before, after),
            gpus_jit=[name for name in was if (was[name], now[name]) == ("native", "jit")],
            unjudged_objects=self._unjudged,
        )

    def _without_dropped(self, unit: Unit) -> Unit:
        kept = [each for each in unit.images if not self._selection.covers(each.kind, each.target)]
        gone = {each.vendor for each in unit.images} - {each.vendor for each in kept}
        kept += [image for vendor, image in _SERVES_NO_GPU.items() if vendor in gone]
        return Unit(tuple(kept), unit.count)
