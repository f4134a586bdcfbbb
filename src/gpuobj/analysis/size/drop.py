"""What removing some targets would save, and which GPUs would pay for it."""

from collections.abc import Iterable
from sys import intern

from gpuobj.analysis.size.answer import Drop
from gpuobj.analysis.size.probe import Contents
from gpuobj.analysis.size.tally import Part, total_of
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Selection
from gpuobj.gpus.catalogue import product_names
from gpuobj.gpus.image import Image
from gpuobj.inventory.code_files import code_files
from gpuobj.inventory.records import FileRecord, KernelNames
from gpuobj.inventory.serving import losses
from gpuobj.model.kinds import CODE_KINDS, LOADABLE_KINDS


class DropPlanner:
    """Needs every image decoded: the one that a GPU falls back on may lack some kernels."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._records = [FileRecord(None)]
        self._unjudged = 0

    def add_object(self, node: Node, parts: Iterable[Part]) -> None:
        assert node.object is not None
        row, record = node.object, self._records[-1]
        record.path, record.format = node.holder.path, node.holder.format
        record.named = node.holder.named
        record.objects.append(row)
        if row.kind in CODE_KINDS and self._selection.covers(row.kind, row.target):
            self._unjudged += row.relocatable or row.kind not in LOADABLE_KINDS
        if isinstance(node.probed, Contents):
            names = list(dict.fromkeys(intern(name) for name in node.probed.kernels if name))
            record.kernels[row.id] = KernelNames(len(names), names)

    def end_file(self) -> None:
        if self._records[-1].objects:
            self._records.append(FileRecord(None))

    def result(self, parts: Iterable[Part]) -> Drop:
        covers = self._selection.covers
        saved = total_of(p.amount for p in parts if covers(p.place.kind, p.place.target))
        units = [unit for file in code_files(self._records) for unit in file.units]
        lost, jit = losses(units, self._is_dropped)
        return Drop(
            targets=list(self._selection.targets),
            stored_bytes=saved.stored,
            decoded_bytes=saved.decoded,
            packed_bytes=saved.packed,
            stored_is_estimate=saved.estimated,
            gpus_lost=product_names(lost),
            gpus_jit=product_names(jit),
            unjudged_objects=self._unjudged,
        )

    def _is_dropped(self, image: Image) -> bool:
        return self._selection.covers(image.kind, image.target)
