"""Records of binaries, for which one image of each fatbin or bundle is decoded."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from gpuobj.analysis.index.opening import kernels_of
from gpuobj.engine.nodes import FileInfo
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Request
from gpuobj.engine.tasks import Source
from gpuobj.formats.base import Child
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.inventory.records import EXAMPLES, FileRecord, KernelSample
from gpuobj.inventory.sampling import largest
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.limitations import is_problem


def sampling_request(gpus: Iterable[Gpu]) -> Request:
    vendors = {gpu.vendor for gpu in gpus}
    kinds = frozenset(kind for kind in KERNEL_KINDS if Image(kind, None).vendor in vendors)
    return Request("kernels", choose=partial(_samples, kinds))


def _samples(kinds: frozenset[str], children: Sequence[Child]) -> set[int]:
    """The image that tells a container's kernels and toolkit, and every bare code object.

    A bare object has to be opened in any case, to learn its target.
    """
    code = [at for at, child in enumerate(children) if child.kind in kinds]
    chosen = {at for at in code if children[at].target is None}
    declared = [at for at in code if at not in chosen and not children[at].relocatable]
    return chosen.union(largest(children, declared))


def file_records(reading: Reading, sources: list[Source]) -> Iterator[FileRecord]:
    info, record = FileInfo(None), FileRecord(None)
    for node in reading.nodes(sources):
        if node.abort:
            path = node.holder.path
            yield FileRecord(path, problems=[node.abort.as_limitation()])
        if node.file:
            yield _completed(record, info)
            info, record = node.file, FileRecord(node.file.path)
        elif row := node.object:
            record.objects.append(row)
            sample = KernelSample(*kernels_of(node, EXAMPLES))
            if sample.count or (row.inspection == "complete" and row.kind in KERNEL_KINDS):
                record.kernels[row.id] = sample
    yield _completed(record, info)


def _completed(record: FileRecord, info: FileInfo) -> FileRecord:
    """The package is looked up only once the file has turned out to matter."""
    record.package, record.format = info.package, info.format
    record.problems = [info.error.as_limitation()] if info.error else []
    record.problems += filter(is_problem, info.limitations)
    return record
