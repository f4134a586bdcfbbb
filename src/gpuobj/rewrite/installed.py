"""The records of installed packages, pip's and conda's, which must follow the files they list."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.formats.cut_record import Step, package_of_list
from gpuobj.model.errors import GpuobjError
from gpuobj.model.paths import NestedPath
from gpuobj.packages.conda_record import CondaRecord
from gpuobj.packages.lists import CONDA_RECORDS, EGG_LISTS
from gpuobj.packages.on_disk import lists_in
from gpuobj.packages.wheel_record import Stamp, Stamper, WheelRecord, listed_path, stamp_of
from gpuobj.system.files import Roots, read_file

_PLAIN_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_SEARCHES_WORTH_A_PARSE = 500


def stamper_of(contents: Region) -> Stamper:
    return cache(lambda algorithm: stamp_of(contents.chunks(CHUNK), algorithm))


class Line(NamedTuple):
    """A change to what a record says of one file."""

    spelling: str
    claim: str
    """The hash that the record states before."""
    stamp: Stamp | None
    """None for a file that is deleted."""


class Record:
    """One package's. It is parsed when it is first needed, and again only if another changes it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.is_conda = os.path.basename(self.folder) == CONDA_RECORDS
        self.data, self._searches = b"", 0
        self._table: WheelRecord | CondaRecord | None = None
        self._spellings: dict[str, list[str]] | None = None
        self.refresh()

    def refresh(self) -> None:
        """One that cannot be read lists nothing, so it costs no other package."""
        data = b""
        with suppress(GpuobjError):
            data = read_file(self.path)
        if data != self.data:
            self.data, self._table, self._spellings = data, None, None

    @property
    def table(self) -> WheelRecord | CondaRecord:
        if self._table is None:
            try:
                self._table = CondaRecord(self.data) if self.is_conda else WheelRecord(self.data)
            except GpuobjError:
                self._table = CondaRecord(b"{}")
        return self._table

    def located(self, spelling: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(self.folder), spelling))

    def spellings_of(self, real_path: str) -> list[str]:
        """Several if it also lists symbolic links to the file."""
        if self._spellings is None:
            name = os.path.basename(real_path)
            self._searches += 1
            is_quicker = self._searches < _SEARCHES_WORTH_A_PARSE and _PLAIN_NAME.fullmatch(name)
            if is_quicker and name.encode() not in self.data:
                return []
            self._spellings, real_folder = {}, cache(os.path.realpath)
            for spelling in self.table.paths():
                # A broken line may hold what no path can.
                with suppress(ValueError):
                    folder, name = os.path.split(self.located(spelling))
                    path = os.path.join(real_folder(folder), name)
                    path = os.path.realpath(path) if os.path.islink(path) else path
                    self._spellings.setdefault(_key(path), []).append(spelling)
        return self._spellings.get(_key(real_path), [])

    def spelling_for(self, real_path: str) -> str:
        return listed_path(os.path.relpath(real_path, os.path.dirname(self.folder)))

    def fitting(self, change: "Change") -> list[str]:
        """The spellings that are to follow the change."""
        if owner := change.listed_with:
            is_listed = owner == self.path or (self.is_conda and self.spellings_of(owner))
            return [self.spelling_for(change.real_path)] if is_listed else []
        spellings, old = self.spellings_of(change.real_path), change.old
        return [each for each in spellings if old is None or self.table.fits(each, old)]

    def restamp(self, lines: Iterable[Line]) -> None:
        """In memory."""
        for line in lines:
            if package_of_list(NestedPath(line.spelling)):
                self.table.enter(line.spelling)
            self.table.restamp(line.spelling, line.stamp)
        self.data = self.table.encoded()


def _key(path: str) -> str:
    return os.path.normcase(listed_path(path))


class Change(NamedTuple):
    real_path: str
    old: Stamper | None = None
    new: Stamper | None = None
    """Both are None for a file that is deleted, which loses its lines whatever they state."""
    steps: Sequence[Step] = ()
    """For its package's list of cuts. Their paths go on from the file's."""
    listed_with: str | None = None
    """For a list of cuts, the record that it stands beside. Whatever lists that lists it too."""


def restamped(records: Iterable[Record], changes: Iterable[Change]) -> dict[Record, list[Line]]:
    """Changes the records in memory. A line that did not fit the old file is not made to fit."""
    changes, changed = list(changes), {}
    for record in records:
        lines = [
            Line(
                spelling, record.table.claim(spelling), change.new("sha256") if change.new else None
            )
            for change in changes
            for spelling in record.fitting(change)
        ]
        if lines:
            old = stamper_of(Region.of(record.data))
            record.restamp(lines)
            changes.append(Change(record.path, old, stamper_of(Region.of(record.data))))
            changed[record] = lines
    return changed


class InstalledFiles:
    """Looks in the folders above a file, and among `files`, as a record may list one elsewhere."""

    def __init__(self, files: Iterable[str], roots: Roots) -> None:
        self._roots = roots
        self._seen: set[str] = set()
        self._records: dict[str, Record] = {}
        for path in files:
            folder = os.path.dirname(path)
            if folder.endswith((".dist-info", CONDA_RECORDS)):
                self._look_in(os.path.dirname(folder))

    def _look_in(self, folder: str) -> None:
        if folder in self._seen or not self._roots.allow(folder):
            return
        self._seen.add(folder)
        for path in lists_in(folder):
            is_record = os.path.basename(path) not in EGG_LISTS and os.path.lexists(path)
            if is_record and self._roots.allow(os.path.realpath(path)):
                self._records[path] = Record(path)

    def around(self, real_path: str) -> list[Record]:
        """All that may list the path. conda's come last, because they list pip's too."""
        self._look_in(real_path)
        while real_path != (real_path := os.path.dirname(real_path)):
            self._look_in(real_path)
        return sorted(self._records.values(), key=lambda record: (record.is_conda, record.path))

    def listing(self, *real_paths: str) -> list[Record]:
        """The records that list one of these files, and then those that list such a record."""
        paths, found = list(real_paths), []
        for path in real_paths[1:]:
            self.around(path)
        for record in self.around(real_paths[0]):
            if any(map(record.spellings_of, paths if record.is_conda else real_paths)):
                found.append(record)
                paths.append(record.path)
        return found
