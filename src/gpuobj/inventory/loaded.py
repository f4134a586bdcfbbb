"""Narrows a reading to the code that some GPUs would load."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from gpuobj.engine.nodes import Node
from gpuobj.formats.base import Child, Listed
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import choose, judge
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.alternatives import Member, sort_code
from gpuobj.inventory.code_files import code_files
from gpuobj.inventory.device_link import link_inputs, linked_at_load, linked_containers
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.inventory.sampling import decoded_size, largest
from gpuobj.inventory.serving import portions, verdict_of
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.report import GpuObject

# A larger image nearly always has kernels, and is not decoded just to word a warning.
_LARGEST_STUB = 64 << 10


class Loaded(NamedTuple):
    """A code object with kernels, and the GPUs that load it."""

    path: str | None
    object: GpuObject
    kernels: list[Kernel]
    gpus: list[Gpu]
    probed: Any


def loaded_objects(
    record: FileRecord, gpu: Gpu, software: Software = ANY_SOFTWARE
) -> list[GpuObject]:
    """The objects that `gpu` would load or, where that is open, might."""
    code = sort_code(record)
    loaded = [each for members in code.containers for each in _chosen(members, gpu, software)]
    loaded += _chosen_from_pool(code.loose, gpu, software)
    again = tuple(linked_at_load(link_inputs(code)))
    if again and choose(gpu, again, software).fit.serves:
        linked = (code.containers[at] for at in linked_containers(code))
        if any(not choose(gpu, _images(members), software).fit.serves for members in linked):
            ptx = ([m for m in members if m.image.kind == "ptx"] for members in code.linker_input)
            loaded += [each for members in ptx for each in _chosen(members, gpu, software)]
    return [each.row for each in loaded if each.row]


def _images(members: Sequence[Member]) -> tuple[Image, ...]:
    return tuple(dict.fromkeys(each.image for each in members))


def _chosen(members: Sequence[Member], gpu: Gpu, software: Software) -> list[Member]:
    """The best, with those that tie with it."""
    images = _images(members)
    position = choose(gpu, images, software).position
    if position is None:
        return []
    alike = (each for each in members if each.image[:2] == images[position][:2])
    return [each for each in alike if judge(gpu, each.image, software).verdict != "no"]


def _chosen_from_pool(members: Sequence[Member], gpu: Gpu, software: Software) -> list[Member]:
    """Each that is the best for one of its kernels, or whose kernels are not known."""
    usable = [each for each in members if judge(gpu, each.image, software).verdict != "no"]
    holders: dict[str, list[Member]] = {}
    for member in usable:
        for name in member.names or ():
            holders.setdefault(name, []).append(member)
    best = {id(each) for rivals in holders.values() for each in _chosen(rivals, gpu, software)}
    return [each for each in usable if each.names is None or id(each) in best]


class _Chooser(Struct, frozen=True):
    """A `Request.choose`. Seeing one container at a time, it may keep more than a GPU loads."""

    gpus: tuple[Gpu, ...]
    software: Software

    def __call__(self, children: Sequence[Child]) -> set[int]:
        kept = {at for at, each in enumerate(children) if not _is_declared_code(each)}
        entries = list(_declared(children)) if len(kept) < len(children) else []
        images = tuple(dict.fromkeys(image for _, image, is_loose in entries if not is_loose))
        for gpu in self.gpus if entries else ():
            best = choose(gpu, images, self.software).position
            loaded = [
                at
                for at, image, is_loose in entries
                if judge(gpu, image, self.software).verdict != "no"
                and (is_loose or (best is not None and image[:2] == images[best][:2]))
            ]
            kept.update(loaded or _possible_stub(children, gpu))
        return kept


def _possible_stub(children: Sequence[Child], gpu: Gpu) -> list[int]:
    """The image that shows if a small unit, such as nvcc's link stub, has no kernels to miss."""
    ours = [
        at
        for at, each in enumerate(children)
        if each.kind in KERNEL_KINDS and Image(each.kind, each.target).vendor == gpu.vendor
    ]
    return [at for at in largest(children, ours) if decoded_size(children[at]) <= _LARGEST_STUB]


def _is_declared_code(child: Child) -> bool:
    return child.kind in CODE_KINDS and child.target is not None


def _declared(children: Sequence[Child]) -> Iterator[tuple[int, Image, bool]]:
    """Each position, an image there, and whether that is loose. A group has several."""
    for position, child in enumerate(children):
        members = child.reader.children if isinstance(child.reader, Listed) else (child,)
        for each in filter(_is_declared_code, members):
            image = Image(
                each.kind,
                each.target,
                each.producer.ptx_isa if each.producer else None,
                compression=each.encoding.codec if each.encoding else "none",
                relocatable=bool(each.relocatable),
            )
            yield position, image, each.raw_flags is None and each.bundle_id is None


class Loader:
    """The GPUs that a caller asks about. It serves one reading."""

    def __init__(self, gpus: Iterable[str]) -> None:
        devices = select_gpus(gpus)
        self._gpus, self._notes = devices.gpus, devices.notes
        self._software = devices.software()
        self.choose = _Chooser(self._gpus, self._software.without_device_order())
        self._records: list[FileRecord] = []

    def loaded(self, nodes: Iterable[Node]) -> Iterator[Loaded]:
        """Each file's objects wait for its end, since any of them may be the better choice."""
        for record in file_records(nodes, lambda node: node if node.kernels else None):
            if not record.objects:
                continue
            loaders: dict[str, list[Gpu]] = {}
            for gpu in self._gpus:
                for row in loaded_objects(record, gpu, self._software):
                    loaders.setdefault(row.id, []).append(gpu)
            kept, record.kept, record.problems = record.kept, {}, []
            self._records.append(record)
            for at, node in kept.items():
                if at in loaders:
                    yield Loaded(record.path, node.object, node.kernels, loaders[at], node.probed)

    def limitations(self) -> list[str]:
        """For each GPU, the code that it cannot load, or may not."""
        files = code_files(self._records)
        rows = (row for record in self._records for row in record.objects)
        targets = {row.target for row in rows if row.target and row.kind in CODE_KINDS}
        present = ", ".join(sorted(targets, key=natural_order)) or "none"
        messages = list(self._notes)
        for gpu in self._gpus:
            verdicts = Counter[str]()
            for unit in (unit for file in files for unit in file.units if unit.concerns(gpu)):
                verdicts[verdict_of(portions([unit], gpu, self._software))] += unit.count
            total, unserved, open_ = verdicts.total(), verdicts["no"], verdicts["unknown"]
            of_all = f"of {total:,} fatbins, bundles or sets of loose code"
            if unserved == total:
                messages.append(f"no code serves {gpu}; present: {present}")
            elif unserved:
                messages.append(
                    f"{gpu} loads nothing from {unserved:,} {of_all}, whose kernels, if any, are"
                    " left out; see gpuobj check"
                )
            if open_:
                messages.append(
                    f"it is not known if {gpu} loads {open_:,} {of_all}; see gpuobj check"
                )
        return [limitation("gpu-unserved", message) for message in messages]
