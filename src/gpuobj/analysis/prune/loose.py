"""Which whole files `--loose` deletes. A file stays unless all that is known of it says go."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import PurePath, PurePosixPath

from msgspec import Struct

from gpuobj.analysis.prune.answer import PrunedFile
from gpuobj.analysis.prune.inspection import InspectedFile
from gpuobj.analysis.prune.marks import mark_of
from gpuobj.analysis.prune.other_names import link_targets_in_folder, link_targets_in_wheel
from gpuobj.analysis.prune.plan import FilePlan
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.engine.extent import belongs, hard_links_below
from gpuobj.formats.cut_record import FileState, Step
from gpuobj.gpus.image import Image
from gpuobj.gpus.path_targets import targets_in
from gpuobj.gpus.targets import compare
from gpuobj.inventory.alternatives import sort_code
from gpuobj.inventory.code_files import LOOSE_FORMATS, is_loose, joined_code
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.removal import Change, changes_in, losses
from gpuobj.model.limitations import Limitation
from gpuobj.rewrite.in_place import Doomed
from gpuobj.system.files import shown_path

# A list of what stays would miss some kind of script or source, which is used on every GPU.
_DATA = re.compile(r".*\.(?:dat|msgpack|ya?ml|json|toml|csv|txt|k?db|bin)(?:\.zlib)?", re.I | re.S)


class LooseFile(Struct):
    """A file on disk or a member of a wheel, whose path names a target."""

    plan: FilePlan
    record: FileRecord
    seen: InspectedFile
    names: list[str]
    """Below the input or in the wheel. Several for hard links."""
    obstacle: Callable[[], Limitation | None]

    @property
    def is_member(self) -> bool:
        return self.seen.info.depth > 0

    @property
    def stored_bytes(self) -> int:
        return self.seen.stored_bytes if self.is_member else self.plan.source.size

    @property
    def is_data(self) -> bool:
        is_plain = not (self.record.format or self.record.objects or self.record.problems)
        return is_plain and all(map(_DATA.fullmatch, self.names))

    def targets(self) -> Iterator[tuple["_Place", str]]:
        wheel = self.plan.source.path if self.is_member else None
        for name in self.names:
            yield from (((wheel, os.path.dirname(name)), target) for target in targets_in(name))


_Place = tuple[str | None, str]
"""The wheel, if any, and the folder."""


class LooseFiles:
    """Collects the files of one input, since each one's fate depends on those beside it."""

    def __init__(self, root: str, asked: PruneRequest) -> None:
        self._root, self._asked = root, asked
        self._files: list[LooseFile] = []
        self._code: list[FileRecord] = []
        self._going: list[LooseFile] = []
        self._is_unwanted = cache(self._judge)
        self._linked_members = cache(link_targets_in_wheel)
        self.deletable_bytes = 0
        """What deleting would free, unless that is ordered."""

    def add(
        self, plan: FilePlan, records: list[FileRecord], obstacle: Callable[[], Limitation | None]
    ) -> None:
        """Takes a file on disk, and then its members if it is a wheel."""
        path = plan.source.path
        for record in records:
            if record.objects and is_loose(record):
                self._code.append(record)
            seen: InspectedFile = record.kept[""]
            if seen.info.depth:
                names = [record.path.inside]
            elif path and path != self._root and targets_in(self._below(path)):
                names = list(map(self._below, self._hard_links.get(path, [path])))
            else:
                continue
            if targets_in(names[0]) or len(names) > 1:
                self._files.append(LooseFile(plan, record, seen, names, obstacle))

    def decide(self, *, delete: bool) -> None:
        going = self._allowed(filter(self._is_unwanted_code, self._files), report=delete)
        going = self._allowed(self._data_beside(going), report=delete) + going
        if not delete:
            self.deletable_bytes = sum(file.stored_bytes for file in going)
            return
        self._going = going
        for file in going:
            file.plan.deleted.add(file.seen.id)
        self._mark(going)

    def _mark(self, going: list[LooseFile]) -> None:
        """A file answers only for the GPUs that could load it, as others may be put back alone."""
        files, needed_by = {id(file.record): file for file in going}, cache(self._asked.needed_by)
        for records, changes in self._changes_by_pool(going):
            lost = losses(changes).lost if changes else []
            for file in (files[id(record)] for record in records if id(record) in files):
                code, plan = sort_code(file.record).loose, file.plan
                own = (gpu for gpu in lost if any(needed_by(gpu, (each.image,)) for each in code))
                rows = [each.row for each in code if each.row]
                mark = mark_of(file.record, rows, own, self._asked)
                plan.marks[file.seen.id] = mark

    def on_disk(self) -> list[Doomed]:
        """Data comes before its code, so that the next run finds all that a stopped one left."""
        return [self._doomed(file) for file in self._going if not file.is_member]

    def _doomed(self, file: LooseFile) -> Doomed:
        paths = [os.path.join(self._root, name) for name in file.names]
        steps = [Step(m.before, FileState.deleted(""), m.cut) for m in file.plan.marks.values()]
        return Doomed(paths, file.plan.source.identity, steps)

    @property
    def is_deleting(self) -> bool:
        return bool(self._going)

    @property
    def freed_on_disk(self) -> int:
        return sum(file.stored_bytes for file in self._going if not file.is_member)

    def rows(self) -> Iterator[PrunedFile]:
        for file in sorted(self._deleted(), key=lambda each: str(each.record.path)):
            path, size = str(file.record.path), file.seen.info.size
            removed = len(sort_code(file.record).loose)
            yield PrunedFile(path, size, 0, removed, deleted=True)
            top = path.removesuffix(shown_path(self._below(file.plan.source.path or "")))
            links = (top + shown_path(name) for name in file.names if not file.is_member)
            yield from (PrunedFile(link, 0, 0, deleted=True) for link in links if link != path)

    def changes(self) -> list[Change]:
        return [each for _, changes in self._changes_by_pool(self._deleted()) for each in changes]

    def _changes_by_pool(
        self, files: Iterable[LooseFile]
    ) -> Iterator[tuple[list[FileRecord], list[Change]]]:
        gone = {id(row) for file in files for row in file.record.objects}
        for joined in joined_code(self._code if gone else ()):
            if joined.is_pool:
                yield joined.records, changes_in(joined.code, lambda each: id(each.row) in gone)

    def _deleted(self) -> Iterator[LooseFile]:
        """The rewriter may have given up on a wheel."""
        return (file for file in self._going if not file.is_member or file.plan.outcomes)

    def _below(self, path: str) -> str:
        return os.path.relpath(path, self._root) if belongs(path, self._root) else ""

    @cached_property
    def _hard_links(self) -> dict[str, list[str]]:
        return {path: paths for paths in hard_links_below(self._root).values() for path in paths}

    @cached_property
    def _linked_files(self) -> set[str]:
        return link_targets_in_folder(self._root)

    def _judge(self, image: Image) -> bool:
        """A program picks by name, so a GPU may take any file that runs, and not only the best."""
        is_loadable = any(self._asked.needed_by(gpu, (image,)) for gpu in self._asked.gpus)
        return not is_loadable and bool(self._asked.unwanted([image]))

    def _is_unwanted_as(self, target: str, image: Image) -> bool:
        return self._is_unwanted(image._replace(target=target, own_target=None))

    def _is_unwanted_code(self, file: LooseFile) -> bool:
        # A file of another format that merely holds code may be a script or a program.
        if file.record.format not in LOOSE_FORMATS or file.record.problems or file.plan.obstacle:
            return False
        code = sort_code(file.record)
        images = {member.image for member in code.loose}
        if not images or code.containers or code.linker_input:
            return False
        return all(
            self._is_unwanted(image)
            and any(_agree(target, image.built_for) for target in named)
            and all(self._is_unwanted_as(target, image) for target in named)
            for named in map(targets_in, file.names)
            for image in images
        )

    def _data_beside(self, code: list[LooseFile]) -> Iterator[LooseFile]:
        """Data may describe any code of its target, so it goes only with the last of that."""
        gone: dict[_Place, set[Image]] = {}
        for file in code:
            images = {member.image for member in sort_code(file.record).loose}
            for place, _ in file.targets():
                gone.setdefault(place, set()).update(images)
        going, staying = set(map(id, code)), dict[_Place, set[str]]()
        for file in self._files:
            if id(file) not in going and (file.record.objects or file.record.problems):
                for place, target in file.targets():
                    staying.setdefault(place, set()).add(target)

        @cache
        def is_orphaned(place: _Place, target: str) -> bool:
            images = (each for each in gone.get(place, ()) if _agree(target, each.built_for))
            is_in_use = any(_agree(target, each) for each in staying.get(place, ()))
            return not is_in_use and any(self._is_unwanted_as(target, each) for each in images)

        for file in self._files:
            is_named = file.is_data and all(map(targets_in, file.names))
            if is_named and all(is_orphaned(*each) for each in file.targets()):
                yield file

    def _allowed(self, files: Iterable[LooseFile], *, report: bool) -> list[LooseFile]:
        allowed = []
        for file in files:
            if file.plan.obstacle or self._is_linked_to(file):
                continue
            if not (why := file.obstacle()):
                allowed.append(file)
            elif report:
                file.plan.abandon(why)
        return allowed

    def _is_linked_to(self, file: LooseFile) -> bool:
        """A link that drops the target from a file's path makes it one that any GPU may open."""
        if file.is_member:
            root, linked = "", self._linked_members(file.plan.source.path or "")
        else:
            root, linked = self._root, self._linked_files
        return any(
            os.path.join(root, each) in linked
            for name in map(PurePosixPath if file.is_member else PurePath, file.names)
            for each in (name, *name.parents)
            if each == name or targets_in(f"{each}/")
        )


def _agree(first: str, second: str | None) -> bool:
    """Such as gfx90a and gfx90a:xnack+, or sm_90 and sm_90a."""
    return compare(first, second) != "conflict"
