"""The rewriter's entry, and its only recursion."""

from gpuobj.binary.region import Region
from gpuobj.binary.splice import same_bytes
from gpuobj.formats import FORMATS
from gpuobj.formats.archives.ar import AR
from gpuobj.formats.archives.ar_writer import can_resize, indexed_members, write_ar
from gpuobj.formats.base import FileFormat, recognise
from gpuobj.formats.cut_record import FileState, Step
from gpuobj.formats.rewriting import children_of
from gpuobj.model.errors import UnsupportedError
from gpuobj.rewrite.changes import Outcome, RequestedChanges, require_same, with_ids
from gpuobj.rewrite.containers import WRITERS
from gpuobj.rewrite.hosts import HOST_WRITERS, rewrite_bare, rewrite_host
from gpuobj.rewrite.resources import RewriteResources

FILE_FORMATS = frozenset({*HOST_WRITERS, *WRITERS})
"""The files whose containers can be rewritten."""


class Rewriter:
    """For one input file. If it raises, nothing of that file is to be changed."""

    def __init__(self, changes: RequestedChanges, shared: RewriteResources) -> None:
        self._changes, self._shared = changes, shared
        self.outcomes: dict[str | None, Outcome] = {}
        """Of the files that changed, by their id as a member; None for the input itself."""

    def rewritten(
        self, file: Region, file_id: str | None = None, may_shrink: bool = True
    ) -> Region:
        """The new file, while the shared resources are open; `file` itself if nothing changes."""
        self._shared.tick()
        found, changes, shared = recognise(file, FORMATS), self._changes, self._shared
        name = found.name if found else None
        if name in WRITERS and may_shrink:
            new, outcome = rewrite_bare(file, file_id, changes, shared)
        elif isinstance(found, FileFormat) and name in HOST_WRITERS:
            new, outcome = rewrite_host(
                found, file, file_id, changes, shared, may_shrink=may_shrink
            )
        elif name == "ar" and may_shrink:
            new = self._static_library(file, file_id)
            outcome = Outcome(new.size)
        elif name == "zip" and may_shrink:
            from gpuobj.rewrite.wheels import rewrite_wheel

            new = rewrite_wheel(file, file_id, changes, shared, self.rewritten, self.steps)
            outcome = Outcome(new.size)
        else:
            raise UnsupportedError(f"a file in the format {name} cannot be rewritten there")
        if new is not file:
            self.outcomes[file_id] = outcome
        return new

    def steps(self) -> list[Step]:
        """What has been done so far, for a package's list of cuts."""
        steps = []
        for file_id, (before, images, cut) in self._changes.marks.items():
            if file_id in self._changes.deleted:
                steps.append(Step(before, FileState.deleted(before.path), cut))
            elif outcome := self.outcomes.get(file_id):
                steps.append(Step(before, FileState(before.path, outcome.size, images), cut))
        return steps

    def _static_library(self, archive: Region, archive_id: str | None) -> Region:
        members = children_of(AR.read(archive, self._shared.context))
        old = [archive.sub(each.offset, each.size, "a member") for each in members]
        may_shrink = can_resize(archive)
        expected = [
            self.rewritten(data, member_id, may_shrink)
            if self._changes.concern(member_id)
            else data
            for member_id, data in with_ids(archive_id, old)
        ]
        rows = zip(members, old, expected, strict=True)
        changed = [(member, now) for member, was, now in rows if now is not was]
        if not changed:
            return archive
        new = write_ar(archive, changed)
        found = children_of(AR.read(new, self._shared.context))
        if [each.name for each in found] != [each.name for each in members]:
            require_same(["the archive lists other members"])
        if list(indexed_members(new, found)) != list(indexed_members(archive, members)):
            require_same(["the archive's symbol table names other members"])
        for member, data in zip(found, expected, strict=True):
            if not same_bytes(new.sub(member.offset, member.size, "a member"), data):
                require_same([f"the member {member.name} changed"])
        return new
