"""The RECORD files of installed Python packages, which must follow the files that they list."""

import os
from collections.abc import Iterable, Iterator
from glob import escape, glob
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.engine.files import Roots, read_file
from gpuobj.formats.archives.wheel_record import recorded_paths, stamp_of, updated_record
from gpuobj.model.errors import naming


class Entry(NamedTuple):
    record: str
    """The path of the RECORD file."""
    spelling: str
    """The file's path as that lists it."""


class InstalledFiles:
    """Looks in the folders above a file, and in `records`, which may list a program elsewhere."""

    def __init__(self, records: Iterable[str], roots: Roots) -> None:
        self._unread = list(records)
        self._roots = roots
        self._seen: set[str] = set()
        self._entries: dict[str, list[Entry]] = {}
        self._texts: dict[str, bytes] = {}

    def entries_for(self, real_path: str) -> list[Entry]:
        folder = real_path
        while (folder := os.path.dirname(folder)) not in self._seen and self._roots.allow(folder):
            self._seen.add(folder)
            self._unread += sorted(glob(os.path.join(escape(folder), "*.dist-info", "RECORD")))
        while self._unread:
            self._read(self._unread.pop())
        return self._entries.get(os.path.normcase(real_path), [])

    def _read(self, record: str) -> None:
        if record in self._texts or not self._roots.allow(os.path.realpath(record)):
            return
        with naming(record):
            self._texts[record] = read_file(record)
            paths = recorded_paths(self._texts[record])
        base = os.path.dirname(os.path.dirname(record))
        for spelling in paths:
            path = os.path.normcase(os.path.normpath(os.path.join(base, spelling)))
            self._entries.setdefault(path, []).append(Entry(record, spelling))

    def restamped(
        self, real_paths: Iterable[str], contents: Region
    ) -> Iterator[tuple[str, Region]]:
        """The RECORD files that list these paths, each as it has to be from now on."""
        entries = [entry for path in real_paths for entry in self.entries_for(path)]
        stamp = stamp_of(contents.chunks(CHUNK)) if entries else None
        for record, spelling in entries:
            self._texts[record] = updated_record(self._texts[record], {spelling: stamp})
        for record in dict.fromkeys(entry.record for entry in entries):
            yield record, Region.of(self._texts[record])
