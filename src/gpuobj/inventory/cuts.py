"""What `prune` recorded of a file, from its own section and from its package's list."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.engine.nodes import FileInfo
from gpuobj.formats.cut_record import FileState, RecordedCut, package_of_list, parse_cut_record
from gpuobj.gpus.catalogue import Gpu, architecture_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.targets import is_for_ptx, parse_target
from gpuobj.inventory.records import FileRecord
from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName
from gpuobj.packages.wheel_record import installed_path

UNREADABLE = RecordedCut("by a run whose record cannot be read", (), (), (), ())


def state_of(record: FileRecord) -> FileState:
    return FileState(record.path.unpacked, record.size or 0, record.declared_images())


class Deletion(NamedTuple):
    """A loose file that `prune` deleted, and that has not been put back."""

    path: NestedPath
    package: PackageName | None
    cuts: tuple[RecordedCut, ...]

    def pruning_against(self, gpu: Gpu) -> str | None:
        return how_pruned(self.cuts, gpu, lacks_kernels=False)


class RecordedCuts:
    """A list may come before or after its files, so it answers once all have been noted."""

    def __init__(self) -> None:
        self._states: dict[NestedPath, FileState] = {}
        self._listed: dict[FileState, tuple[RecordedCut, ...]] = {}
        self._unreadable: list[tuple[NestedPath, PackageName]] = []
        """The folder that each one's paths count from, and whose it is."""
        self._deleted: list[tuple[list[NestedPath], FileInfo, tuple[RecordedCut, ...]]] = []

    def noting(self, records: Iterable[FileRecord]) -> Iterator[FileRecord]:
        for record in records:
            if record.objects:
                self._states[record.path] = state_of(record)
            elif (record.info.cut_list is not None or record.problems) and (
                package := package_of_list(record.path)
            ):
                self._note_list(record.info, package)
            yield record

    def _note_list(self, info: FileInfo, package: PackageName) -> None:
        if (found := parse_cut_record(info.cut_list or "")) is None:
            self._unreadable.append((info.path.folder.folder, package))
            return
        for each in found.files:
            spellings = installed_path(each.file.path), each.file.path
            paths = [info.path.beside(f"../{spelling}") for spelling in spellings]
            if each.file.is_deleted:
                self._deleted.append((paths, info, each.cuts))
            else:
                self._listed |= {replace(each.file, path=at.unpacked): each.cuts for at in paths}

    def deletions(self) -> list[Deletion]:
        present = {state.path for state in self._states.values()}
        return [
            Deletion(paths[0], listed_in.package, cuts)
            for paths, listed_in, cuts in self._deleted
            if present.isdisjoint(path.unpacked for path in paths)
        ]

    def of(self, files: Iterable[FileInfo]) -> list[RecordedCut]:
        cuts: list[RecordedCut] = []
        for file in (each for each in files if each.path in self._states):
            if file.linkage and file.linkage.cut_record is not None:
                record = parse_cut_record(file.linkage.cut_record)
                cuts += record.cuts if record else [UNREADABLE]
            cuts += self._listed.get(self._states[file.path], ())
            if any(_is_of(file, *each) for each in self._unreadable):
                cuts.append(UNREADABLE)
        return list(dict.fromkeys(cuts))


def _is_of(file: FileInfo, folder: NestedPath, package: PackageName) -> bool:
    is_same = file.package is not None and file.package.canonical == package.canonical
    return is_same and folder in file.path.lineage


def how_pruned(cuts: Sequence[RecordedCut], gpu: Gpu, *, lacks_kernels: bool) -> str | None:
    """Such as `pruned for the RTX 3090`; None unless that cost this GPU kernels."""
    if not any(_has_cost(cut, gpu, lacks_kernels=lacks_kernels) for cut in cuts):
        return None
    return "pruned " + ", then ".join(dict.fromkeys(cut.request for cut in cuts))


def _has_cost(cut: RecordedCut, gpu: Gpu, *, lacks_kernels: bool) -> bool:
    if any(_is_meant(target, gpu) for target in cut.lost):
        return True
    if not lacks_kernels or cut is UNREADABLE:
        return lacks_kernels
    # The losses were worked out only for the catalogue. Other GPUs live on PTX.
    is_known = any(
        each.target.architecture == gpu.target.architecture for each in architecture_gpus()
    )
    ptx = (each.replace("compute", "sm") for each in cut.removed if is_for_ptx(each))
    return not is_known and loading(gpu, tuple(Image("ptx", each) for each in ptx)).fit.serves


def _is_meant(text: str, gpu: Gpu) -> bool:
    """A GPU whose name leaves a mode open has not lost what it gets in the other mode."""
    target = parse_target(text)
    return target is not None and target.includes(gpu.target)
