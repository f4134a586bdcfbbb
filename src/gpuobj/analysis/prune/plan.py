"""The plan for each file on disk: the cuts of all that it holds, less the forbidden ones."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.prune import protection
from gpuobj.analysis.prune.answer import PrunedFile
from gpuobj.analysis.prune.cut import Cut, plan_cut
from gpuobj.analysis.prune.inspection import InspectedFile
from gpuobj.analysis.prune.marks import marks_of
from gpuobj.analysis.prune.protection import reason
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.engine.extent import belongs
from gpuobj.engine.sources import Source
from gpuobj.inventory.alternatives import Member
from gpuobj.inventory.code_files import joined_code
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.removal import Change, changes_in
from gpuobj.model.limitations import Limitation
from gpuobj.rewrite.changes import Mark, Outcome, RequestedChanges
from gpuobj.rewrite.installed import InstalledFiles
from gpuobj.rewrite.wheels import RECORD, SIGNATURE

_WHEEL, _STATIC_LIBRARY = "zip", "ar"


class Permissions(NamedTuple):
    nvidia: bool
    signed: bool


class CodePlan(Struct):
    """A file with GPU code: the input file, or a member of it."""

    id: str | None
    row: PrunedFile
    cut: Cut


class FilePlan(Struct):
    source: Source
    parts: list[CodePlan] = []
    obstacle: Limitation | None = None
    """Why nothing of this file may change."""
    unread: list[PrunedFile] = []
    """The file itself or members of it, in a form that is not read, which may hide code."""
    changes: list[Change] = []
    """What the cuts do to the code."""
    marks: dict[str | None, Mark] = {}
    outcomes: dict[str | None, Outcome] = {}
    """Once it has been rewritten."""
    deleted: set[str | None] = set()
    """The ids of the members that go as a whole; None for the file itself."""

    @property
    def active(self) -> list[CodePlan]:
        return [part for part in self.parts if not part.row.skipped]

    @property
    def obstacle_to_all(self) -> Limitation | None:
        """Why nothing at all can be pruned, if that is so."""
        skips = [part.row.skipped for part in self.parts if part.cut.has_containers]
        return self.obstacle or (skips[0] if skips and all(skips) and not self.deleted else None)

    def requested(self) -> RequestedChanges:
        removed = (each for part in self.active for each in part.cut.removed)
        compressed = (each for part in self.active for each in part.cut.compressed)
        movable = (each for part in self.active for each in part.cut.movable)
        return RequestedChanges(
            removed, compressed, movable, filter(None, self.deleted), self.marks
        )

    def abandon(self, why: Limitation) -> None:
        self.obstacle = self.obstacle or why
        self.deleted.clear()
        for part in self.active:
            part.row.skipped = why if part.cut.has_containers else None


class _Contents(Struct):
    """What has been met so far in one file on disk."""

    plan: FilePlan
    holders: list[InspectedFile] = []
    """The archives around the latest file, outermost first, and then that file."""
    records: list[FileRecord] = []
    """Those with GPU code. The members of a static library are judged together."""
    files: list[FileRecord] = []
    """The file itself and, of a zip, its members."""
    damage: list[str] = []
    is_wheel: bool = False
    is_signed: bool = False


OnFile = Callable[[FilePlan, list[FileRecord], Callable[[], Limitation | None]], None]
"""Takes each file on disk, its `files`, and a way to ask what forbids changing it."""


class Planner:
    def __init__(
        self,
        root: str,
        asked: PruneRequest,
        permissions: Permissions,
        installed: InstalledFiles,
        on_file: OnFile,
    ) -> None:
        self._root, self._asked, self._on_file = root, asked, on_file
        self._permissions, self._installed = permissions, installed

    def plans(self, sources: list[Source], records: Iterable[FileRecord]) -> Iterator[FilePlan]:
        """One for each file that has GPU code or cannot be read."""
        remaining, contents = iter(sources), None
        for record in records:
            seen: InspectedFile | None = record.kept.get("")
            if seen and seen.info.depth == 0:
                if contents:
                    yield from self._finished(contents)
                contents = _Contents(FilePlan(next(remaining)))
            assert contents is not None
            contents.damage += protection.damage_in(record, seen)
            if seen:
                self._enter(contents, record, seen)
            else:
                contents.damage += (text.text for text in record.problems)
        if contents:
            yield from self._finished(contents)

    def is_installed_nvidia(self, path: str | None) -> bool:
        """Whether the file is to be left alone because of the package that installed it."""
        if path is None or self._permissions.nvidia:
            return False
        return any(map(protection.is_nvidia_installation, self._installed.listing(path)))

    def _enter(self, contents: _Contents, record: FileRecord, seen: InspectedFile) -> None:
        info = seen.info
        contents.holders = [each for each in contents.holders if each.info.depth < info.depth]
        if info.depth == 0 and info.error and info.error.code != "unsupported":
            contents.damage.append(info.error.message)
        if info.depth == 0:
            contents.files.append(record)
        if info.depth == 1 and contents.holders[0].info.format == _WHEEL:
            contents.files.append(record)
            name = info.path.inside
            contents.is_wheel |= bool(RECORD.fullmatch(name))
            contents.is_signed |= bool(SIGNATURE.fullmatch(name))
        cut = plan_cut(record, seen, self._asked) if record.objects else Cut()
        if record.problems and not cut.has_containers:
            why = reason("unsupported", record.problems[0].text)
            contents.plan.unread.append(
                PrunedFile(info.path.shown, info.size, info.size, skipped=why)
            )
        if record.objects:
            contents.records.append(record)
            row = PrunedFile(info.path.shown, info.size, info.size, notes=cut.notes)
            if cut.has_containers:
                row.skipped = self._obstacle(seen, contents.holders, cut)
            contents.plan.parts.append(CodePlan(seen.id, row, cut))
        contents.holders.append(seen)

    def _obstacle(
        self, seen: InspectedFile, holders: list[InspectedFile], cut: Cut
    ) -> Limitation | None:
        for depth, holder in enumerate(holders):
            if holder.info.format != _STATIC_LIBRARY and (depth or holder.info.format != _WHEEL):
                return _inside(holder.info.format)
        if not self._permissions.nvidia and any(map(protection.has_nvidia_name, (*holders, seen))):
            return protection.NVIDIA
        if seen.origin.provenance.is_signed and not self._permissions.signed:
            return protection.SIGNED
        if cut.worsened and not cut.harmed:
            return reason("unsupported", f"the cut would lower its verdict for {cut.worsened}")
        return None

    def _finished(self, contents: _Contents) -> Iterator[FilePlan]:
        plan, path = contents.plan, contents.plan.source.path
        if contents.damage:
            # Damage sets the exit status, so no other reason to skip the file may hide it.
            for part in plan.parts:
                part.row.skipped = None
            plan.unread.clear()
            plan.abandon(reason("damaged", contents.damage[0]))
        has_work = any(part.cut.has_containers for part in plan.active)
        if path and has_work and (why := self._obstacle_on_disk(contents, path)):
            plan.abandon(why)
        _note_changes(plan, contents.records, self._asked)
        if path and contents.files:
            obstacle = cache(partial(self._obstacle_on_disk, contents, path))
            self._on_file(plan, contents.files, obstacle)
        if plan.parts or plan.obstacle or plan.unread:
            yield plan

    def _obstacle_on_disk(self, contents: _Contents, path: str) -> Limitation | None:
        is_zip = contents.holders[0].info.format == _WHEEL
        if not belongs(path, self._root):
            return reason("unsupported", "only a symbolic link to it is in the folder")
        if is_zip and not contents.is_wheel:
            return _inside(_WHEEL)
        is_nvidia_wheel = (
            is_zip and not self._permissions.nvidia and protection.is_nvidia_wheel(path)
        )
        if is_nvidia_wheel or self.is_installed_nvidia(path):
            return protection.NVIDIA
        return protection.SIGNED if contents.is_signed and not self._permissions.signed else None


def _note_changes(plan: FilePlan, records: list[FileRecord], asked: PruneRequest) -> None:
    removed = {each for part in plan.active for each in part.cut.removed}
    if not removed:
        return

    def is_removed(member: Member) -> bool:
        return member.row is not None and member.row.id in removed

    for joined in joined_code(records):
        changes = changes_in(joined.code, is_removed)
        plan.changes += changes
        plan.marks.update(marks_of(joined.records, removed, changes, asked))


def _inside(archive: str | None) -> Limitation:
    return reason("unsupported", f"it is inside an archive ({archive}); unpack that first")
