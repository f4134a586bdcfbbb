"""The one record of a file and its GPU code, whether it comes from a reading or from an index."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.nodes import Failure, FileInfo, KernelNames, Node, Probed
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import FAILURES, Limitations, problems_in
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject

if TYPE_CHECKING:
    from gpuobj.formats.hosts.linkage import Linkage


NOT_DECODED = "not-decoded"
_HIDES_KERNELS = ("kernel-coverage-unknown", "truncated", "metadata-missing")


class FileRecord(Struct):
    info: FileInfo
    problems: Limitations = []
    """Why the file may hold code that `objects` lacks: its error, and its own limitations."""
    objects: list[GpuObject] = []
    """Containers and code objects, parents first, without those of an archive's members."""
    kernels: dict[str, KernelNames] = {}
    """By object id. An object is absent unless it has kernels or is known to have none."""
    kept: dict[str, Any] = {}
    """By object id, what the caller keeps of a node. The file's own goes by the empty id."""

    @classmethod
    def of(cls, info: FileInfo) -> "FileRecord":
        errors = [info.error.as_limitation()] if info.error else []
        return cls(info, errors + problems_in(info.limitations))

    @classmethod
    def of_abort(cls, path: NestedPath, abort: Failure) -> "FileRecord":
        return cls(FileInfo(path), [abort.as_limitation()])

    @property
    def path(self) -> NestedPath:
        return self.info.path

    @property
    def format(self) -> str | None:
        return self.info.format

    @property
    def linkage(self) -> "Linkage | None":
        return self.info.linkage

    @property
    def size(self) -> int | None:
        """None for an archive, whose members count in its place."""
        return None if self.info.is_archive else self.info.size

    def declared_images(self) -> int:
        """Code that only a search finds is not counted, since a reading may be without that."""
        return sum(row.kind in CODE_KINDS and row.found_by == "declaration" for row in self.objects)

    def add(self, row: GpuObject, kernels: KernelNames | None) -> None:
        self.objects.append(row)
        if kernels is not None and (
            kernels.count or kernels.without_decoding or was_read_whole(row)
        ):
            self.kernels[row.id] = kernels


def was_read_whole(row: GpuObject) -> bool:
    return row.kind in KERNEL_KINDS and why_kernels_may_be_missing(row) is None


def why_kernels_may_be_missing(row: GpuObject) -> str | None:
    """A limitation's code or `NOT_DECODED`; None if all of a code object's kernels were read."""
    if row.inspection in ("inventory", "not-selected"):
        return NOT_DECODED
    if row.inspection in FAILURES:
        return row.inspection
    return next((each.code for each in row.limitations if each.code in _HIDES_KERNELS), None)


def file_records(
    nodes: Iterable[Node[Probed]], keep: Callable[[Node[Probed]], Any] | None = None
) -> Iterator[FileRecord]:
    """One record for each file, once it is complete. What `keep` returns goes into `kept`."""
    record = None
    for node in nodes:
        if node.file:
            if record:
                yield record
            record = FileRecord.of(node.file)
        assert record is not None
        if node.abort:
            yield FileRecord.of_abort(node.holder.path, node.abort)
        elif node.object and not node.file:
            kernels = node.names or KernelNames.of(node.kernels)
            record.add(node.object, _with_unregistered(kernels, node.object, record.info))
        if keep and (value := keep(node)) is not None:
            record.kept["" if node.file or not node.object else node.object.id] = value
    if record:
        yield record


def _with_unregistered(kernels: KernelNames, row: GpuObject, host: FileInfo) -> KernelNames:
    """Code outside the named sections is loaded by hand, and needs no registration."""
    if host.registrations is None or row.relocatable or row.found_by != "declaration":
        return kernels
    is_registered = host.registrations.is_registered
    return replace(kernels, unregistered=[n for n in kernels.names if is_registered(n) is False])


def stored_bytes(rows: Iterable[GpuObject]) -> dict[str, float]:
    """By id, each code object's bytes in its file. In a compressed container, that is a share."""
    ratios: dict[str | None, float] = {}
    stored = {}
    for row in rows:
        ratio = ratios.get(row.parent_id, 1.0)
        if row.kind in CODE_KINDS:
            stored[row.id] = row.encoded_size * ratio
        elif row.kind not in FILE_KINDS:
            is_packed = row.compression != "none" and row.decoded_size
            ratios[row.id] = (
                ratio * row.encoded_size / (row.decoded_size or 1) if is_packed else ratio
            )
    return stored
