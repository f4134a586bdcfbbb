"""Packages that are not installed yet: their records, as they would be after the install."""

import os
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from gpuobj.analysis.doctor.completing import moved
from gpuobj.analysis.doctor.presence import Presence
from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Source
from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.code_files import CondensedRecord
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.scope import RecordScope, code_of_vendors
from gpuobj.inventory.summaries import InputSummary, summaries
from gpuobj.model.limits import Limits
from gpuobj.model.paths import NestedPath
from gpuobj.model.wording import counted
from gpuobj.packages.names import PackageName, package_archive
from gpuobj.packages.wheel_record import installed_path
from gpuobj.remote.meter import DownloadMeter
from gpuobj.remote.resolving import Resolver
from gpuobj.remote.wheels import Wheel, fetched
from gpuobj.system.cache import cached, keep

# All the code is read, so that a question about another GPU downloads nothing.
_SCOPE = RecordScope("kernels", code_of_vendors(VENDORS), "of-all", is_for_verdict=True)


class WheelReader:
    """Gives each wheel's summary, from the cache if that has one under the wheel's hash."""

    def __init__(self, resolver: Resolver, options: ReadOptions, *, cache: bool) -> None:
        self.resolver, self._options, self._cache = resolver, options, cache
        limits = options.get("limits") or Limits()
        self._settings = replace(limits, download_bytes=0), options.get("scan", True)
        self.meter = DownloadMeter(limits, Reading(_SCOPE.request(), options).report_download)
        self._read: dict[Wheel, bytes] = {}

    def summaries(self, wheels: Sequence[Wheel]) -> list[InputSummary]:
        for wheel in (each for each in wheels if each.sha256 and self._cache):
            if data := cached(self._key(wheel)):
                self._read[wheel] = bytes(data)
        due = [each for each in wheels if each not in self._read]
        if sizes := [each.size for each in due if each.is_remote and each.size]:
            self.meter.expect(counted(len(sizes), "wheel"), sum(sizes))
        for wheel in due:
            self._fetch(wheel)
        found = [msgspec.msgpack.decode(self._read[each], type=InputSummary) for each in wheels]
        for summary in found:
            summary.restore_limitations()
        return found

    def _key(self, wheel: Wheel) -> object:
        return wheel.sha256, wheel.file_name, self._settings

    def _fetch(self, wheel: Wheel) -> None:
        quiet = self._options | ReadOptions(progress=None)
        with (
            fetched(wheel, self.resolver.indexes, self.meter) as path,
            Reading(_SCOPE.request(), quiet) as reading,
        ):
            [summary] = summaries(
                reading.nodes([Source(wheel.file_name, os.stat(path).st_size, path)])
            )
        if error := summary.abort or summary.records[0].info.error:
            raise error.as_error(wheel.file_name)
        self._read[wheel] = msgspec.msgpack.encode(summary)
        if self._cache and wheel.sha256 and summary.is_lasting:
            keep(self._key(wheel), self._read[wheel])


class Install:
    """Lays wheels over the records of an environment, whose packages are in `site`."""

    def __init__(self, wheels: Sequence[InputSummary], site: str, presence: Presence) -> None:
        self._site, self._presence, self._names = site, presence, set[str]()
        self._wheels = list(map(self._installed, wheels))
        presence.changed |= {r.path.unpacked for each in self._wheels for r in each.records[1:]}

    def _installed(self, wheel: InputSummary) -> InputSummary:
        own, *members = wheel.records
        archive = package_archive(own.path)
        assert archive is not None
        self._names.add(archive[1].canonical)
        return replace(wheel, records=[own, *(self._moved(each, archive[1]) for each in members)])

    def _moved(self, record: CondensedRecord, package: PackageName) -> CondensedRecord:
        first, *inner = record.path.members
        path = NestedPath(f"{self._site}/{installed_path(first)}", tuple(inner))
        record = moved(record, path, package)
        if note := record.info.package_note:
            claims = [replace(each, path=installed_path(each.path)) for each in note.libraries]
            record.info.package_note = replace(note, libraries=claims, installer="pip")
        return record

    def over(self, records: Iterable[FileRecord], tracker: CoverageTracker) -> Iterator[FileRecord]:
        written, site = set(self._presence.changed), NestedPath(self._site)
        for record in records:
            note = record.info.package_note
            owner = (note and note.package) or record.info.package
            is_removed = owner and owner.canonical in self._names and site in record.path.lineage
            if is_removed:
                self._presence.changed.add(record.path.unpacked)
            elif record.path.unpacked not in written:
                yield record
        # Of two wheels with one path, the later one's file stays.
        last = {r.path: r for each in self._wheels for r in each.records[1:]}
        for summary in self._wheels:
            yield from (each for each in summary.replay(tracker) if last.get(each.path) is each)
        tracker.finish()
