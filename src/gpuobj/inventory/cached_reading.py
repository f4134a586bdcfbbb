"""Records of binaries, of which those that have not changed come from the user's cache."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input, Source
from gpuobj.inventory.reading import Inventory, PathFilter
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.scope import RecordScope
from gpuobj.inventory.summaries import InputSummary, summaries
from gpuobj.system.cache import cached, keep
from gpuobj.system.files import FileIdentity

_Entries = dict[str, tuple[FileIdentity, bool, InputSummary]]
"""By a file's path as it is shown: its identity, whether it was named, and its summary."""


@contextmanager
def cached_inventory(
    inputs: list[Input], scope: RecordScope, options: ReadOptions, keeps: PathFilter, *, cache: bool
) -> Iterator[Inventory]:
    """With the cache or without, the records come from summaries, so it can change no answer."""
    with Reading(scope.request(), options) as reading:
        paths = [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]
        key = reading.plan, [(each, os.path.realpath(each)) for each in paths[:1]]
        earlier, now = _load(key) if cache else {}, time.time_ns()
        sources = [each for each in reading.find(inputs, eager=not earlier) if keeps(each.shown)]
        known = [_known(each, earlier) for each in sources]
        due = [source for source, summary in zip(sources, known, strict=True) if summary is None]
        fresh = summaries(reading.nodes(due))
        found = [next(fresh) if summary is None else summary for summary in known]
        if cache and due and (entries := _entries(sources, found, now)):
            keep(key, msgspec.msgpack.encode(entries))
        tracker = CoverageTracker(scope.request().analysis, scan=reading.plan.scan)
        records = _records(reading, tracker, sources, found)
        yield Inventory((each for each in records if keeps(each.path.shown)), tracker)


def _load(key: object) -> _Entries:
    entries: _Entries = {}
    with suppress(msgspec.MsgspecError):
        entries = msgspec.msgpack.decode(cached(key) or b"", type=_Entries)
    return entries


def _known(source: Source, entries: _Entries) -> InputSummary | None:
    entry = entries.get(source.shown or "")
    if entry is None or entry[:2] != (source.listed_as, source.named):
        return None
    entry[2].restore_limitations()
    return entry[2]


def _entries(sources: Sequence[Source], found: Sequence[InputSummary], now: int) -> _Entries:
    return {
        source.shown: (source.listed_as, source.named, summary)
        for source, summary in zip(sources, found, strict=True)
        if source.shown and source.listed_as and source.listed_as.is_settled(now)
        if summary.is_lasting
    }


def _records(
    reading: Reading[None],
    tracker: CoverageTracker,
    sources: Sequence[Source],
    found: Sequence[InputSummary],
) -> Iterator[FileRecord]:
    for source, summary in zip(sources, found, strict=True):
        # A package's list can change while its file does not.
        for record in summary.records:
            if record.info.package is None:
                reading.attribute(record.info, source)
        yield from summary.replay(tracker)
    # A file in no known format has no record, and is an input all the same.
    tracker.inputs = len(sources)
    tracker.finish()
