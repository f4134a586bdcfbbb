"""Finds the inputs, and compares them with those that the index has.

An *input* is a file on disk, or all layers of an image that is laid out as a folder. Its id is a
digest of its path, size and times, so a changed file is one input gone and another come. All that
grows with the number of files is kept in a temporary SQLite database, which spills to disk.
"""

import hashlib
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, groupby
from typing import NamedTuple

from gpuobj.analysis.index.layout import InputState
from gpuobj.analysis.index.places import Places
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Source, SourceFinder
from gpuobj.model.errors import NotFoundError
from gpuobj.model.limits import MIB, Limits
from gpuobj.model.options import option
from gpuobj.system.files import FileIdentity, shown_path

_LARGE = 64 * MIB
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE visited (device, inode, PRIMARY KEY (device, inode)) WITHOUT ROWID;
    CREATE TABLE known (id INTEGER PRIMARY KEY, part, holds);
    CREATE TABLE found (id);
    CREATE TABLE due (id, size, sources);
"""


class Input(NamedTuple):
    id: int
    size: int
    pickled: bytes

    @property
    def sources(self) -> list[Source]:
        """Fresh each time, since the readers of an image's layers keep state."""
        sources: list[Source] = pickle.loads(self.pickled)
        return sources


class _Finder(SourceFinder):
    """Remembers on disk which files it has met, and keeps the status of the latest."""

    database: sqlite3.Connection
    status: os.stat_result

    def is_new(self, status: os.stat_result) -> bool:
        self.status = status
        key = str(status.st_dev), str(status.st_ino)
        added = self.database.execute("INSERT OR IGNORE INTO visited VALUES (?, ?)", key).rowcount
        return bool(added) or not status.st_ino

    def leave_out(self, folder: str) -> None:
        self.is_new(os.stat(folder))

    def take_as_named(self, path: str) -> None:
        """Even where it is first met in a folder."""
        with suppress(OSError):
            status = os.stat(path)
            self._named.add((status.st_dev, status.st_ino))


class ChangeScan:
    def __init__(
        self,
        resources: ExitStack,
        folder: str,
        places: Places,
        options: ReadOptions,
        tick: Callable[[], None],
    ) -> None:
        self._database = resources.enter_context(closing(sqlite3.connect("")))
        self._database.executescript(_SCHEMA)
        limits = options.get("limits") or Limits()
        self._finder = _Finder(resources, limits, options.get("roots"), tick)
        self._finder.database = self._database
        self._finder.leave_out(folder)
        for path in places.paths:
            self._finder.take_as_named(places.located(path))
        self._places = places
        self._inside_index = os.path.join(folder, "")
        self._devices: set[int] = set()
        self.anchors: list[str] = []
        self.unchanged = self.due = self.due_bytes = 0

    def know(self, part: str, entries: Iterable[InputState]) -> None:
        rows = ((number, part, holds) for number, holds in entries)
        self._database.executemany("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", rows)

    def walk(self, root: str) -> None:
        inputs = self._inputs(root)
        if (first := next(inputs, None)) is None:
            return
        if os.path.isdir(self._places.located(root)):
            self.anchors.append(shown_path(root))
        run = self._database.execute
        for number, sources in chain([first], inputs):
            run("INSERT INTO found VALUES (?)", (number,))
            # What remains in `known` is out of date.
            if run("DELETE FROM known WHERE id = ? AND holds", (number,)).rowcount:
                self.unchanged += 1
                continue
            size = sum(source.size for source in sources)
            run("INSERT INTO due VALUES (?, ?, ?)", (number, size, pickle.dumps(sources)))
            self.due += 1
            self.due_bytes += size

    def _inputs(self, root: str) -> Iterator[tuple[int, list[Source]]]:
        shown_root = shown_path(root)
        found = self._sources(root)
        for image, sources in groupby(found, lambda each: each.shown if each.layer else None):
            if image is not None:
                layers = list(sources)
                yield _id_of(pickle.dumps(layers), [_stamp_of(each) for each in layers]), layers
                continue
            for source in sources:
                if source.error and source.shown == shown_root:
                    raise source.error.as_error(shown_root)
                if source.error:
                    yield _id_of(source.shown, source.error), [source]
                elif source.path and not source.path.startswith(self._inside_index):
                    status = self._finder.status
                    self._note_device(status.st_dev, source, root)
                    yield _id_of(source.shown, source.path, source.named, _stamp(status)), [source]

    def _sources(self, root: str) -> Iterator[Source]:
        located = self._places.located(root)
        base = shown_path(located.removesuffix(root))
        for source in self._finder.find(located):
            # The id of an image is a digest of a pickle, which tells equal strings from one string.
            source.shown = sys.intern((source.shown or "").removeprefix(base))
            yield source

    def _note_device(self, device: int, source: Source, root: str) -> None:
        if device in self._devices:
            return
        self._devices.add(device)
        folder = os.path.dirname(source.shown or "")
        while len(folder) > len(root):
            if os.path.ismount(os.path.realpath(self._places.located(folder))):
                self.anchors.append(folder)
                return
            folder = os.path.dirname(folder)

    def refuse_emptied(self, anchors: Iterable[str], base: str) -> None:
        """An unmounted file system leaves an empty folder, as if all files had been deleted."""
        inside = tuple(_comparable(self._places.located(root)) for root in self._places.paths)
        for anchor in anchors:
            located = os.path.join(base, anchor)
            if _comparable(located).startswith(inside) and self.is_hollow(located):
                raise NotFoundError(
                    f"{anchor}: this folder held files and now has none, so the index is left as"
                    f" it was; mount it, or use {option('allow_empty')} to drop its rows"
                )

    def is_hollow(self, folder: str) -> bool:
        if folder in map(self._places.located, self.anchors):
            return False
        for parent, _, names in os.walk(os.path.realpath(folder)):
            if names and not os.path.join(parent, "").startswith(self._inside_index):
                return False
        return True

    def outdated(self) -> Iterator[tuple[str, set[int]]]:
        """By part, the inputs that are gone or changed, or that deserve another try."""
        rows = self._database.execute("SELECT part, id FROM known ORDER BY part")
        for part, group in groupby(rows, lambda row: row[0]):
            yield part, {number for _, number in group}

    def ids(self) -> Iterator[int]:
        return (number for (number,) in self._database.execute("SELECT id FROM found"))

    def due_inputs(self) -> Iterator[Input]:
        """The large ones first, so that no worker is left alone with one at the end."""
        for rest in (f"size >= {_LARGE} ORDER BY size DESC", f"size < {_LARGE}"):
            yield from map(Input._make, self._database.execute(f"SELECT * FROM due WHERE {rest}"))


def _comparable(path: str) -> str:
    return os.path.join(os.path.abspath(path), "")


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Without the device and the inode, which can differ from one mount to the next."""
    identity = FileIdentity.of(status)
    return identity.size, identity.modified, identity.changed


def _stamp_of(layer: Source) -> tuple[int, ...] | None:
    with suppress(OSError):
        return _stamp(os.stat(layer.path or ""))
    return None


def _id_of(*facts: object) -> int:
    """62 bits, which leaves room to number an archive's members from it."""
    return int.from_bytes(hashlib.blake2b(ascii(facts).encode(), digest_size=8).digest()) >> 2
