"""What removing some targets would save, and which GPUs would pay for it."""

from collections.abc import Iterable
from sys import intern

from gpuobj.analysis.size.answer import Drop
from gpuobj.analysis.size.probe import Measured
from gpuobj.analysis.size.tally import Share, total_of
from gpuobj.engine.nodes import KernelNames, Node
from gpuobj.engine.request import Selection
from gpuobj.gpus.catalogue import product_names
from gpuobj.inventory.alternatives import Member
from gpuobj.inventory.code_files import joined_code
from gpuobj.inventory.device_link import as_linked
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.removal import changes_in, losses
from gpuobj.model.kinds import LOADABLE_KINDS


class DropPlanner:
    """Needs every image decoded: the one that a GPU falls back on may lack some kernels."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._records: list[FileRecord] = []

    def add_object(self, node: Node[Measured]) -> None:
        assert node.object is not None
        if not self._records or self._records[-1].info is not node.holder:
            self._records.append(FileRecord(node.holder))
        row, record = node.object, self._records[-1]
        record.objects.append(row)
        if node.probed and (contents := node.probed.contents):
            names = list(dict.fromkeys(intern(name) for name in contents.kernels if name))
            record.kernels[row.id] = KernelNames(len(names), names)

    def result(self, parts: Iterable[Share]) -> Drop:
        covers = self._selection.covers
        saved = total_of(p.amount for p in parts if covers(p.place.kind, p.place.target))
        codes = [joined.code for joined in joined_code(self._records)]
        lost, jit = losses([each for code in codes for each in changes_in(code, self._is_dropped)])
        dropped = (
            m.image for code in codes for m in as_linked(code).members if self._is_dropped(m)
        )
        return Drop(
            targets=list(self._selection.targets),
            stored_bytes=saved.stored,
            decoded_bytes=saved.decoded,
            packed_bytes=saved.packed,
            stored_is_estimate=saved.estimated,
            gpus_lost=product_names(lost),
            gpus_jit=product_names(jit),
            unjudged_objects=sum(
                each.relocatable or each.kind not in LOADABLE_KINDS for each in dropped
            ),
        )

    def _is_dropped(self, member: Member) -> bool:
        return self._selection.covers(member.image.kind, member.image.target)
