"""Records of binaries."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.inventory.scope import RecordScope

PathFilter = Callable[[str | None], bool]


class Inventory(NamedTuple):
    records: Iterator[FileRecord]
    tracker: CoverageTracker
    """Complete once the records have been consumed."""


@contextmanager
def read_inventory(
    inputs: list[Input], scope: RecordScope, options: ReadOptions, keeps: PathFilter
) -> Iterator[Inventory]:
    with Reading(scope.request(), options) as reading:
        sources = [source for source in reading.find(inputs) if keeps(source.shown)]
        records = file_records(reading.nodes(sources))
        yield Inventory((each for each in records if keeps(each.path.shown)), reading.tracker)
