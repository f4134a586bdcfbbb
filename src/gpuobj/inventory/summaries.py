"""All that a verdict needs of one input file, in a form that is small and quick to load again."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.nodes import Failure, FileInfo, Node
from gpuobj.gpus.libraries import is_assembler
from gpuobj.inventory.code_files import CondensedRecord, condensed_record
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.model.limitations import restored
from gpuobj.packages.notes import is_shared_library

_OF_THE_MOMENT = ("access-denied", "changed", "not-found", "internal-error")


class InputSummary(Struct, array_like=True):
    records: list[CondensedRecord] = []
    """A member keeps its package only if a list in the same input gave that."""
    plain_files: int = 0
    """How many others there are, which show nothing."""
    abort: Failure | None = None

    @property
    def is_lasting(self) -> bool:
        """Whether the same bytes would give it again."""
        own = (text for record in self.records for text in record.problems)
        inner = (text for r in self.records for row in r.objects for text in row.limitations)
        passing = (text.is_transient or text.code in _OF_THE_MOMENT for text in (*own, *inner))
        return self.abort is None and not any(passing)

    def restore_limitations(self) -> None:
        """After it was decoded."""
        for record in self.records:
            record.problems = restored(record.problems)
            record.info.limitations = restored(record.info.limitations)
            for row in record.objects:
                row.limitations = restored(row.limitations)
            if record.code:
                record.code.problems = restored(record.code.problems)

    def replay(self, tracker: CoverageTracker) -> Iterator[FileRecord]:
        tracker.count_plain_files(self.plain_files)
        for record in self.records:
            tracker.observe(Node(file=record.info))
            for row in record.objects:
                tracker.observe(Node(row))
            yield record
        if self.abort:
            tracker.observe(Node(abort=self.abort))
            yield FileRecord.of_abort(tracker.current.info.path, self.abort)


def summaries(nodes: Iterable[Node[None]]) -> Iterator[InputSummary]:
    """One for each input, in their order."""
    inputs = 0

    def input_of(node: Node[None]) -> int:
        nonlocal inputs
        inputs += node.file is not None and node.file.depth == 0
        return inputs

    return (_summary(group) for _, group in groupby(nodes, input_of))


def _summary(nodes: Iterable[Node[None]]) -> InputSummary:
    summary = InputSummary()

    def until_abort() -> Iterator[Node[None]]:
        for node in nodes:
            summary.abort = summary.abort or node.abort
            if not node.abort:
                yield node

    for record in file_records(until_abort()):
        if record.objects or is_of_note(record.info):
            summary.records.append(condensed_record(record))
        else:
            summary.plain_files += 1
    # Only now has the input ended, and with that its members have their packages.
    outermost = summary.records[0].info.package if summary.records else None
    for record in summary.records:
        own = None if record.info.package == outermost else record.info.package
        record.info = replace(record.info, package=own, package_list=None)
    return summary


def is_of_note(info: FileInfo) -> bool:
    shows = info.format or info.error or info.limitations or info.skimmed or info.named
    is_metadata = info.package_note is not None or info.cut_list is not None
    name = info.path.name
    return bool(shows) or is_metadata or is_shared_library(name) or is_assembler(name)
