"""Narrows a reading to the code that some GPUs would load."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Generic, NamedTuple

from msgspec.structs import replace

from gpuobj.engine.nodes import Node, Probed
from gpuobj.engine.request import Request
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.loading import loading
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import narrowed, natural_order
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.alternatives import Member
from gpuobj.inventory.answers import Listing
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import (
    CodeFile,
    JoinedCode,
    code_file,
    joined_code,
    with_moved_code_found,
)
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.inventory.serving import portions, verdict_of
from gpuobj.inventory.units import alternatives_in, images_of
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject


class Loaded(NamedTuple, Generic[Probed]):
    """A code object with kernels, and the GPUs that load it."""

    path: NestedPath
    object: GpuObject
    kernels: list[Kernel]
    gpus: list[Gpu]
    probed: Probed | None


def loaded_members(joined: JoinedCode, gpu: Gpu, software: Software) -> list[Member]:
    """Those that `gpu` would load or, where that is open, might."""
    code = joined.code
    loaded = [m for members, _ in alternatives_in(code) for m in _taken(members, gpu, software)]
    if any(each.image.linked_at_load for each in loaded):
        ptx = ([m for m in members if m.image.kind == "ptx"] for members in code.linker_input)
        loaded += [each for members in ptx for each in _taken(members, gpu, software)]
    holders: dict[object, list[Member]] = {}
    for member in code.loose:
        # Code whose kernels are not known has no rival.
        for name in (id(member),) if member.names is None else member.names:
            holders.setdefault(name, []).append(member)
    takes_one = vendor_of(gpu).has_unique_kernels and len(joined.records) == 1
    for rivals in holders.values():
        taken = _taken(rivals, gpu, software)
        loaded += taken[:1] if takes_one and all(map(_is_declared, taken)) else taken
    return loaded


def _is_declared(member: Member) -> bool:
    """What only a search finds, a program loads by hand, and may have several variants of."""
    return member.row is not None and member.row.found_by == "declaration"


def _taken(members: Sequence[Member], gpu: Gpu, software: Software) -> list[Member]:
    if not any(each.is_registered for each in members):
        software = software.without_device_order()
    images = loading(gpu, images_of(members), software).images
    return [each for each in members if each.image in images]


class Loader:
    """The GPUs that a caller asks about. It serves one reading."""

    def __init__(self, gpus: Iterable[str]) -> None:
        devices = select_gpus(gpus)
        self._gpus, self._notes = devices.gpus, devices.notes
        self._software = devices.software()
        self._files: list[CodeFile] = []
        self._targets: set[str] = set()

    def narrowed(self, request: Request[Probed]) -> Request[Probed]:
        """The request whose nodes `loaded` takes."""
        choose = Candidates(self._gpus, self._software)
        return replace(request, choose=choose, linkage="of-gpu-code")

    def loaded(self, nodes: Iterable[Node[Probed]]) -> Iterator[Loaded[Probed]]:
        """An object waits until all its alternatives are known."""
        waiting: dict[int, tuple[int, Node[Probed]]] = {}
        for joined in joined_code(self._records(nodes, waiting)):
            loaders: dict[int, dict[Gpu, None]] = {}
            for gpu in self._gpus:
                for member in loaded_members(joined, gpu, self._software):
                    loaders.setdefault(id(member.row), {})[gpu] = None
            self._files.append(code_file(joined))
            rows = dict.fromkeys(id(member.row) for member in joined.code.members)
            for _, node in sorted(waiting.pop(row) for row in rows if row in waiting):
                if node.object and (gpus := loaders.get(id(node.object))):
                    yield Loaded(node.holder.path, node.object, node.kernels, [*gpus], node.probed)

    def _records(
        self, nodes: Iterable[Node[Probed]], waiting: dict[int, tuple[int, Node[Probed]]]
    ) -> Iterator[FileRecord]:
        """Enters each node with kernels under its row's identity, with its place in the walk."""
        places = count()
        for record in file_records(nodes, lambda node: node if node.kernels else None):
            waiting.update((id(node.object), (next(places), node)) for node in record.kept.values())
            record.kept, record.problems = {}, []
            code = (row for row in record.objects if row.kind in CODE_KINDS)
            self._targets.update(
                narrowed(row.target, row.payload_target) or row.target for row in code if row.target
            )
            yield record

    def explain(self, answer: Listing[Any]) -> None:
        """Adds, for each GPU, the code that it cannot load, or may not."""
        answer.files = with_moved_code_found(answer.files, self._files)
        messages = [*self._notes, *(text for gpu in self._gpus for text in self._unserved(gpu))]
        answer.limitations += [limitation("gpu-unserved", message) for message in messages]

    def _unserved(self, gpu: Gpu) -> Iterator[str]:
        verdicts = Counter[str]()
        for unit in (unit for file in self._files for unit in file.units if unit.concerns(gpu)):
            verdicts[verdict_of(portions([unit], gpu, self._software))] += unit.count
        total, unserved, open_ = verdicts.total(), verdicts["no"], verdicts["unknown"]
        of_all = f"of {total:,} fatbins, bundles or sets of loose code"
        if unserved == total:
            present = ", ".join(sorted(self._targets, key=natural_order)) or "none"
            yield f"no code serves {gpu}; present: {present}"
        elif unserved:
            yield (
                f"{gpu} loads nothing from {unserved:,} {of_all}, whose kernels, if any, are"
                " left out; see gpuobj check"
            )
        if open_:
            yield f"it is not known if {gpu} loads {open_:,} {of_all}; see gpuobj check"
