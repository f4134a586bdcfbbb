"""Tracks what could and could not be read, as the nodes stream by."""

from typing import Any

from gpuobj.engine.nodes import Failure, FileInfo, Node
from gpuobj.formats.scan.opaque import SKIMMED
from gpuobj.formats.spirv import OTHER_VENDOR
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import PROBLEMS, Limitation, Limitations, limitation, problems_in
from gpuobj.model.report import Analysis, Coverage, GpuObject, PayloadCoverage
from gpuobj.model.wording import counted

_SCOPE = "supported-section-names-and-standalone-formats"
_SKIMMED_SCOPE = f"-of-the-first-{SKIMMED >> 20}-mib-of-unknown-files"
_MOST_PROBLEMS = 20


def _skimmed_note(count: int) -> Limitation:
    files = counted(count, "file")
    return limitation(
        "discovery-scope",
        f"of {files} in no known format only the first {SKIMMED >> 20} MiB were searched;"
        " a file that you name is searched whole",
    )


class FileCoverage:
    """One file. An archive's figures include its members'."""

    def __init__(self, info: FileInfo, parent: "FileCoverage | None") -> None:
        self.info = info
        self.parent = parent
        self.error = info.error
        self.code_objects = 0
        self.undecoded = 0
        self.discovery_partial = False
        """There may be GPU code here that is not listed, or whose target is not known."""
        self.has_problem = False
        self.examined_sections = 0
        self.unknown_section_names = 0
        self.skimmed = 0
        """The files in it of which only the start was searched."""
        self.has_other_vendors = False
        self._problems: dict[str, tuple[Limitation, str | None]] = {}
        self._repeats: dict[str, int] = {}

    @property
    def limitations(self) -> Limitations:
        """The file's own, and one line for each sort of problem that its objects have."""
        lines = list(self.info.limitations)
        if self.has_other_vendors:
            lines.append(OTHER_VENDOR)
        if self.skimmed and not self.parent:
            lines.append(_skimmed_note(self.skimmed))
        for key, (first, object_id) in self._problems.items():
            others = self._repeats[key] - 1
            more = f" and {others:,} more" if others else ""
            lines.append(first.reworded(f"{first.text} (object {object_id}{more})"))
        return lines

    def lineage(self) -> list["FileCoverage"]:
        return [self, *self.parent.lineage()] if self.parent else [self]

    def note_problem(self, row: GpuObject) -> None:
        for problem in problems_in(row.limitations):
            if problem in self.info.limitations:
                continue
            key = f"{problem.code} {row.kind}"
            self._repeats[key] = self._repeats.get(key, 0) + 1
            if len(self._problems) < _MOST_PROBLEMS:
                self._problems.setdefault(key, (problem, row.id))


class CoverageTracker:
    """`files` lists the inputs that are binaries, and the members with GPU code or a problem."""

    def __init__(self, analysis: Analysis, *, scan: bool) -> None:
        self._analysis = analysis
        self._scope = _SCOPE + ("-and-signature-scan" if scan else "")
        self._open: list[FileCoverage] = []
        self._listed: dict[FileCoverage, None] = {}
        self.targets: set[tuple[str, str]] = set()
        """The (target, kind) pairs present."""
        self.inputs = 0
        self.files_read = 0
        self.files_without_code = 0
        self.files_unreadable = 0
        self.index_notes: Limitations = []
        """What is to be said of an index that stands in for the files."""
        self._skimmed = 0
        self._has_other_vendors = False

    @property
    def notes(self) -> Limitations:
        """What was left out on purpose, said once for all inputs."""
        notes = list(self.index_notes)
        if self._skimmed:
            notes.append(_skimmed_note(self._skimmed))
        if self._has_other_vendors and self._analysis == "kernels":
            notes.append(OTHER_VENDOR)
        return notes

    @property
    def current(self) -> FileCoverage:
        """The file that the latest node belongs to."""
        return self._open[-1]

    @property
    def files(self) -> list[FileCoverage]:
        return list(self._listed)

    def observe(self, node: Node[Any]) -> None:
        if node.abort:
            self._close(1)
            self.current.error = node.abort
            self._mark(hides_code=True)
        if node.file:
            self._begin(node.file)
        elif node.object:
            self._object(node.object)
        node.holder = self._open[-1].info

    def _begin(self, info: FileInfo) -> None:
        while self._open and self.current.info.depth >= info.depth:
            self._close(len(self._open) - 1)
        file = FileCoverage(info, self._open[-1] if self._open else None)
        self._open.append(file)
        self.inputs += info.depth == 0
        if info.depth == 0 and (info.named or info.format):
            self._listed[file] = None
        if info.skimmed:
            self._skimmed += 1
            self._listed[self._open[0]] = None
        for each in self._open:
            each.skimmed += info.skimmed
            each.examined_sections += info.examined_sections
            each.unknown_section_names += info.unknown_section_names
        if info.error or problems_in(info.limitations):
            self._mark(hides_code=True)

    def _object(self, row: GpuObject) -> None:
        is_code = row.kind in CODE_KINDS
        if is_code:
            if not self.current.code_objects:
                self._listed[self.current] = None
            is_foreign = OTHER_VENDOR in row.limitations
            if is_foreign:
                self.current.has_other_vendors = self._has_other_vendors = True
            for each in self._open:
                each.code_objects += 1
                each.undecoded += row.inspection != "complete" and not is_foreign
            if row.target:
                self.targets.add((row.target, row.kind))
        if row.inspection in PROBLEMS:
            self.current.note_problem(row)
            self._mark(hides_code=not is_code or row.target is None or row.kind == "unknown")

    def _mark(self, *, hides_code: bool) -> None:
        self._listed[self.current] = None
        for each in self._open:
            each.has_problem = True
            each.discovery_partial |= hides_code

    def _close(self, keep: int) -> None:
        while len(self._open) > keep:
            file = self._open.pop()
            self._settle(file)
            if file.error:
                self.files_unreadable += 1
            elif not file.info.is_archive:
                self.files_read += 1
                self.files_without_code += not file.code_objects and not file.has_problem

    def _settle(self, file: FileCoverage) -> None:
        """A named input that failed before any code was found has failed as a whole."""
        if not file.info.named:
            return
        bare_or_archive = not file.examined_sections or file.info.is_archive
        if not file.code_objects and file.has_problem and bare_or_archive:
            file.error = file.error or Failure.first_in(file.limitations)
        if file.error and file.parent:
            # This is the content of a compressed file, which the parent stands for.
            file.parent.error = file.parent.error or file.error
            self._listed.pop(file, None)
            file.error, file.info.is_archive = None, True

    def count_plain_files(self, count: int) -> None:
        """In place of the nodes of files that are in no known format, and show nothing."""
        self.files_read += count
        self.files_without_code += count

    def finish(self) -> None:
        self._close(0)

    def coverage(self, file: FileCoverage, *, interrupted: bool = False) -> Coverage:
        partial = file.discovery_partial or interrupted
        payloads: PayloadCoverage = "partial" if partial or file.undecoded else "complete"
        return Coverage(
            self._scope + (_SKIMMED_SCOPE if file.skimmed else ""),
            "partial" if partial else "complete",
            "not-requested" if self._analysis == "inventory" and not interrupted else payloads,
            file.examined_sections,
            file.unknown_section_names,
        )
