"""What `prune` recorded of a file, from its own section and from its package's list."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.formats.cut_record import (
    FileState,
    ListPlace,
    RecordedCut,
    list_place,
    parse_cut_record,
)
from gpuobj.gpus.catalogue import Gpu, architecture_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.targets import AmdTarget, parse_target
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import CODE_KINDS

UNREADABLE = RecordedCut("by a run whose record cannot be read", (), (), (), ())
_MOVED_BY_INSTALLER = re.compile(r"\A[^/]+\.data/(?:platlib|purelib)/")


def state_of(record: FileRecord) -> FileState:
    """Code that only a search finds is not counted, since `--no-scan` would miss it."""
    declared = (row for row in record.objects if row.found_by == "declaration")
    images = sum(row.kind in CODE_KINDS for row in declared)
    return FileState(record.path or "", record.size or 0, images)


class Deletion(NamedTuple):
    """A loose file that `prune` deleted, and that has not been put back."""

    path: str
    package: str | None
    cuts: tuple[RecordedCut, ...]

    def pruning_against(self, gpu: Gpu) -> str | None:
        return how_pruned(self.cuts, gpu, lacks_kernels=False)


class RecordedCuts:
    """A list may come before or after its files, so it answers once all have been noted."""

    def __init__(self) -> None:
        self._files: dict[str | None, tuple[FileState, str | None, str | None]] = {}
        self._listed: dict[FileState, tuple[RecordedCut, ...]] = {}
        self._unreadable: list[ListPlace] = []
        self._deleted: list[tuple[set[str], Deletion]] = []

    def noting(self, records: Iterable[FileRecord]) -> Iterator[FileRecord]:
        for record in records:
            if record.objects:
                own = record.linkage.cut_record if record.linkage else None
                self._files[record.path] = state_of(record), record.package, own
            elif (record.cut_list is not None or record.problems) and (
                place := list_place(record.path)
            ):
                self._note_list(place, record.cut_list or "", record.package)
            yield record

    def _note_list(self, place: ListPlace, text: str, package: str | None) -> None:
        if (found := parse_cut_record(text)) is None:
            self._unreadable.append(place)
            return
        for each in found.files:
            paths = each.file.path, _MOVED_BY_INSTALLER.sub("", each.file.path)
            keys = {path_key(place.root + path) for path in paths}
            if each.file.is_deleted:
                self._deleted.append((keys, Deletion(place.root + paths[1], package, each.cuts)))
            else:
                self._listed |= {replace(each.file, path=key): each.cuts for key in keys}

    def deletions(self) -> list[Deletion]:
        present = {path_key(path or "") for path in self._files} if self._deleted else set()
        return [deletion for keys, deletion in self._deleted if present.isdisjoint(keys)]

    def of(self, paths: Iterable[str | None]) -> list[RecordedCut]:
        cuts: list[RecordedCut] = []
        for state, package, own in (self._files[path] for path in paths if path in self._files):
            if own is not None:
                record = parse_cut_record(own)
                cuts += record.cuts if record else [UNREADABLE]
            cuts += self._listed.get(replace(state, path=path_key(state.path)), ())
            if any(_is_of(place, state.path, package) for place in self._unreadable):
                cuts.append(UNREADABLE)
        return list(dict.fromkeys(cuts))


def path_key(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/").replace("!", "/"))


def _is_of(place: ListPlace, path: str, package: str | None) -> bool:
    names = (place.package, (package or "").partition("==")[0])
    return (
        path.startswith(place.root) and len({re.sub(r"[-_.]", "", n).lower() for n in names}) == 1
    )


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
    is_known = any(each.target[0] == gpu.target[0] for each in architecture_gpus())
    ptx = (each.replace("compute", "sm") for each in cut.removed if each.startswith("compute"))
    return not is_known and loading(gpu, tuple(Image("ptx", each) for each in ptx)).fit.serves


def _is_meant(text: str, gpu: Gpu) -> bool:
    """A GPU whose name leaves a mode open has not lost what it gets in the other mode."""
    target, own = parse_target(text), gpu.target
    if isinstance(target, AmdTarget) and isinstance(own, AmdTarget):
        return target.processor == own.processor and set(target.features) <= set(own.features)
    return target == own
