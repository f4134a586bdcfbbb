"""The one record of a file and its GPU code, whether it comes from a reading or from an index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from sys import intern
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.nodes import FileInfo, Node
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import FAILURES, Limitations, problems_in
from gpuobj.model.report import GpuObject

if TYPE_CHECKING:
    from gpuobj.formats.hosts.elf.registration import Registrations
    from gpuobj.formats.hosts.linkage import Linkage
    from gpuobj.packages.lists import PackageList


NOT_DECODED = "not-decoded"
_HIDES_KERNELS = ("kernel-coverage-unknown", "truncated", "metadata-missing")


class KernelNames(Struct, frozen=True, gc=False):
    """The kernels of one code object."""

    count: int
    names: Sequence[str] = ()
    """Raw. An old index has only the first few, and a count needs none."""
    stubs: Sequence[str] | None = None
    """Those that only exit or trap; None unless that was asked and is known."""
    unregistered: Sequence[str] | None = None
    """Those that the host never registers, and so cannot launch; likewise."""
    without_decoding: bool = False
    """They are all of its kernels, although the object was not decoded whole."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel]) -> "KernelNames":
        if not kernels:
            return _NO_KERNELS
        known = any(kernel.stub is not None for kernel in kernels)
        stubs = [kernel.name for kernel in kernels if kernel.stub] if known else None
        return cls(len(kernels), [intern(kernel.name) for kernel in kernels], stubs)


_NO_KERNELS = KernelNames(0)


class HostFacts(Struct, frozen=True):
    """What a probe finds out about a file."""

    linkage: "Linkage | None"
    registrations: "Registrations | None" = None
    package_list: "PackageList | None" = None
    cut_list: str | None = None


class FileRecord(Struct):
    path: str | None
    package: str | None = None
    format: str | None = None
    size: int | None = None
    """None for an archive, whose members count in its place."""
    problems: Limitations = []
    """Why the file may hold code that `objects` lacks: its error, and its own limitations."""
    objects: list[GpuObject] = []
    """Containers and code objects, parents first, without those of an archive's members."""
    kernels: dict[str, KernelNames] = {}
    """By object id. An object is absent unless it has kernels or is known to have none."""
    linkage: "Linkage | None" = None
    named: bool = False
    """The caller named it, so it has to stand on its own."""
    package_list: "PackageList | None" = None
    """What the file says, if it is a member that lists the files of a package."""
    kept: dict[str, Any] = {}
    """By object id, what the caller keeps of a node. The file's own goes by the empty id."""
    cut_list: str | None = None
    """The file's text, if it is the one in which a package lists what was pruned."""

    @classmethod
    def of(cls, info: FileInfo) -> "FileRecord":
        problems = [info.error.as_limitation()] if info.error else []
        problems += problems_in(info.limitations)
        size = None if info.is_archive else info.size
        return cls(info.path, info.package, info.format, size, problems, named=info.named)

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
    nodes: Iterable[Node], keep: Callable[[Node], Any] | None = None
) -> Iterator[FileRecord]:
    """One record for each file, once it is complete. What `keep` returns goes into `kept`."""
    record, host = None, HostFacts(None)
    for node in nodes:
        if node.file:
            if record:
                yield record
            record = FileRecord.of(node.file)
            host = node.probed if isinstance(node.probed, HostFacts) else HostFacts(None)
            record.linkage, record.package_list = host.linkage, host.package_list
            record.cut_list = host.cut_list
        assert record is not None
        if node.abort:
            yield FileRecord(node.holder.path, problems=[node.abort.as_limitation()])
        elif node.object and not node.file:
            is_named = isinstance(node.probed, KernelNames)
            kernels = node.probed if is_named else KernelNames.of(node.kernels)
            record.add(node.object, _with_unregistered(kernels, node.object, host))
        if keep and (value := keep(node)) is not None:
            record.kept["" if node.file or not node.object else node.object.id] = value
    if record:
        yield record


def _with_unregistered(kernels: KernelNames, row: GpuObject, host: HostFacts) -> KernelNames:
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
