"""Narrows a reading to the code that some GPUs would load, and rates its kernels on them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.nodes import Node
from gpuobj.formats.base import Child, Listed
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import choose
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.sampling import decoded_size, largest
from gpuobj.inventory.units import SERVING, alternatives_in, concerns, loaded_objects
from gpuobj.model.kernel import Kernel, Location
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.report import GpuObject

_NOWHERE = Location(None, 0, 0)
# A larger image nearly always has kernels, and is not decoded just to word a warning.
_LARGEST_STUB = 64 << 10


class Loaded(NamedTuple):
    """A code object with kernels, and the GPUs that load it."""

    path: str | None
    object: GpuObject
    kernels: list[Kernel]
    gpus: list[Gpu]
    probed: Any


class _Chooser(Struct, frozen=True):
    """A `Request.choose`. Seeing one container at a time, it may keep more than a GPU loads."""

    gpus: tuple[Gpu, ...]
    driver: int | None

    def __call__(self, children: Sequence[Child]) -> set[int]:
        kept = {at for at, each in enumerate(children) if not _is_declared_code(each)}
        if len(kept) < len(children):
            rows = list(_declared_rows(children))
            for gpu in self.gpus:
                loaded = [int(row.id) for row in loaded_objects(rows, gpu, self.driver)]
                kept.update(loaded or _possible_stub(children, gpu))
        return kept


def _possible_stub(children: Sequence[Child], gpu: Gpu) -> list[int]:
    """The image that shows if a small unit, such as nvcc's link stub, has no kernels to miss."""
    ours = (
        at
        for at, each in enumerate(children)
        if each.kind in KERNEL_KINDS and Image(each.kind, each.target).vendor == gpu.vendor
    )
    return [at for at in largest(children, ours) if decoded_size(children[at]) <= _LARGEST_STUB]


def _is_declared_code(child: Child) -> bool:
    return child.kind in CODE_KINDS and child.target is not None


def _declared_rows(children: Sequence[Child]) -> Iterator[GpuObject]:
    """Rows whose ids are positions. A group's members compete with the entries beside it."""
    yield GpuObject("unit", None, "cuda-fatbin", _NOWHERE)
    for position, child in enumerate(children):
        members = child.reader.children if isinstance(child.reader, Listed) else (child,)
        for each in filter(_is_declared_code, members):
            is_entry = each.raw_flags is not None or each.bundle_id is not None
            yield GpuObject(
                str(position),
                "unit" if is_entry else None,
                each.kind,
                _NOWHERE,
                target=each.target,
                compression=each.encoding.codec if each.encoding else "none",
                relocatable=bool(each.relocatable),
                producer=each.producer,
            )


class Loader:
    """The GPUs that a caller asks about. It serves one reading."""

    def __init__(self, gpus: Iterable[str]) -> None:
        self._gpus, self._driver = select_gpus(gpus)
        self.choose = _Chooser(self._gpus, self._driver)
        self._verdicts = {gpu: Counter[str]() for gpu in self._gpus}
        self._present: set[str] = set()

    def loaded(self, nodes: Iterable[Node]) -> Iterator[Loaded]:
        """Each file's objects wait for its end, since any of them may be the better choice."""
        path: str | None = None
        held: list[Node] = []
        for node in nodes:
            if node.file:
                yield from self._of_file(path, held)
                path, held = node.file.path, []
            elif node.object:
                held.append(node)
        yield from self._of_file(path, held)

    def _of_file(self, path: str | None, nodes: list[Node]) -> Iterator[Loaded]:
        rows = [_as_declared(node.object) for node in nodes if node.object]
        self._present.update(row.target for row in rows if row.target and row.kind in CODE_KINDS)
        units = alternatives_in(rows)
        counts = {
            node.object.id: len(node.kernels)
            for node in nodes
            if node.object and (node.kernels or node.object.inspection == "complete")
        }
        loaders: dict[str, list[Gpu]] = {}
        for gpu, verdicts in self._verdicts.items():
            for unit in (unit for unit in units if concerns(unit.images, gpu)):
                verdict = choose(gpu, unit.images, self._driver).fit.verdict
                verdicts[verdict] += verdict in SERVING or not unit.is_empty(counts)
            for row in loaded_objects(rows, gpu, self._driver):
                loaders.setdefault(row.id, []).append(gpu)
        for node in nodes:
            if node.kernels and node.object and node.object.id in loaders:
                yield Loaded(path, node.object, node.kernels, loaders[node.object.id], node.probed)

    def limitations(self) -> list[str]:
        """For each GPU, the code that it cannot load, or may not."""
        present = ", ".join(sorted(self._present, key=natural_order)) or "none"
        messages = []
        for gpu, verdicts in self._verdicts.items():
            total, unserved, open_ = verdicts.total(), verdicts["no"], verdicts["unknown"]
            of_all = f"of {total:,} fatbins, bundles or bare files"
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


def _as_declared(row: GpuObject) -> GpuObject:
    """Damage that only decoding shows must not pass the choice on to code that was not decoded."""
    if row.kind not in CODE_KINDS:
        return row
    return replace(row, inspection="inventory", target_consistency="unexamined")
