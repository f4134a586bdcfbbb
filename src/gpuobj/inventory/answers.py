"""What the answers about many files share: the selection going in, the coverage coming out."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, Generic, TypeVar

from msgspec import Struct, to_builtins

from gpuobj.engine.coverage import CoverageTracker, FileCoverage
from gpuobj.engine.nodes import Failure
from gpuobj.engine.request import Selection
from gpuobj.gpus.targets import natural_order, selects, split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import Limitation, Limitations, limitation, problems_in
from gpuobj.model.options import Words
from gpuobj.model.report import Coverage

Row = TypeVar("Row")


class FileStatus(Struct, frozen=True):
    """How well one file could be read. An archive's coverage includes its members'."""

    path: str | None
    coverage: Coverage
    limitations: Limitations
    error: Failure | None
    """Why it could not be read at all."""
    format: str | None
    package: str | None
    """`name==version`, for a file in a wheel or a Python environment."""
    named: bool
    """Whether the caller named this file, rather than a folder or an archive that holds it."""

    @property
    def problems(self) -> Limitations:
        """What could not be read, as limitations."""
        return [self.error.as_limitation()] if self.error else problems_in(self.limitations)


class FileCounts(Struct, frozen=True):
    """Archives count through their members."""

    read: int
    """With GPU code or without."""
    without_gpu_code: int
    """Of those read."""
    unreadable: int
    """Those that could not be read at all."""


class Listing(Struct, Generic[Row]):
    """Rows, together with what could not be read."""

    rows: list[Row]
    """The answer itself."""
    files: list[FileStatus]
    """The binaries among the inputs, and the archive members with GPU code or a problem."""
    counts: FileCounts
    """How many files were read, had no GPU code, or could not be read."""
    limitations: Limitations
    """About the request as a whole, such as a selector that matched nothing."""

    def as_dicts(self) -> list[dict[str, Any]]:
        """The rows as plain data, which `pandas.DataFrame` and `csv.DictWriter` take."""
        rows: list[dict[str, Any]] = to_builtins(self.rows, builtin_types=(bytes,))
        return rows


def selection_of(targets: Words = (), kinds: Words = (), object_ids: Words = ()) -> Selection:
    wanted = [kind.lower() for kind in split_list(kinds)]
    if unknown := [kind for kind in wanted if kind not in CODE_KINDS]:
        raise RequestError(f"unknown kind {unknown[0]!r}; use {', '.join(sorted(CODE_KINDS))}")
    selectors = split_list(targets)
    if selectors:
        from gpuobj.gpus.build_lists import selectors_of

        selectors = selectors_of(selectors)
    return Selection(tuple(selectors), tuple(wanted), frozenset(split_list(object_ids)))


def file_statuses(tracker: CoverageTracker) -> list[FileStatus]:
    statuses: dict[FileCoverage, FileStatus] = {}
    for file in tracker.files:
        # A compressed file's content, or an image's layer, goes by the same path as its holder.
        holder = next(each for each in file.lineage()[::-1] if _same_path(each, file))
        if holder not in statuses:
            info = holder.info
            coverage = tracker.coverage(holder)
            package = str(file.info.package) if file.info.package else None
            statuses[holder] = FileStatus(
                info.path.shown, coverage, [], holder.error, info.format, package, info.named
            )
        listed = statuses[holder].limitations
        listed += [text for text in file.limitations if text not in listed]
    return list(statuses.values())


def _same_path(first: FileCoverage, second: FileCoverage) -> bool:
    return first.info.path == second.info.path


def met_damage(files: Iterable[FileStatus], limitations: Iterable[Limitation] = ()) -> bool:
    problems = (each for file in files for each in file.problems)
    return any(each.is_damage for each in chain(problems, limitations))


def file_counts(tracker: CoverageTracker) -> FileCounts:
    return FileCounts(tracker.files_read, tracker.files_without_code, tracker.files_unreadable)


def unmatched_selectors(tracker: CoverageTracker, selectors: Iterable[str]) -> Limitations:
    messages = unmatched_messages(selectors, tracker.targets)
    return [limitation("selector-unmatched", message) for message in messages]


def unmatched_messages(selectors: Iterable[str], code: Collection[tuple[str, str]]) -> list[str]:
    """One for each selector that covers none of these (target, kind) pairs."""
    present = ", ".join(sorted({target for target, _ in code}, key=natural_order))
    return [
        f"nothing is for {each}; present: {present or 'none'}"
        for each in selectors
        if not any(selects(each, target, kind) for target, kind in code)
    ]


def raise_if_nothing_read(tracker: CoverageTracker) -> None:
    """With one input, its failure is the answer. Among several, it travels with the rest."""
    if tracker.inputs != 1 or not tracker.files:
        return
    only = tracker.files[0]
    if only.info.named and only.error and (not only.code_objects or only.error.code == "changed"):
        raise only.error.as_error(only.info.path.shown)


def listing_of(rows: list[Row], tracker: CoverageTracker, selection: Selection) -> Listing[Row]:
    raise_if_nothing_read(tracker)
    unmatched = unmatched_selectors(tracker, selection.targets)
    return Listing(rows, file_statuses(tracker), file_counts(tracker), [*unmatched, *tracker.notes])
