"""Whether a file that a package lists is there, and with which size."""

import os
from contextlib import closing, suppress
from functools import partial

from gpuobj.inventory.reading import PathFilter
from gpuobj.inventory.records import FileRecord
from gpuobj.model.errors import GpuobjError
from gpuobj.model.limits import MIB
from gpuobj.model.paths import NestedPath
from gpuobj.packages.integrity import Found
from gpuobj.packages.wheel_record import Stamp, stamp_of
from gpuobj.system.files import FileStore, Roots

_UNKNOWN = Found(None)


class Presence:
    def __init__(self, roots: Roots, keeps: PathFilter, *, is_on_disk: bool) -> None:
        """Without `is_on_disk`, the records come from an index, which may have been moved."""
        self.roots, self._keeps, self.is_on_disk = roots, keeps, is_on_disk
        self.changed: set[str] = set()
        """The paths that an install would write or remove."""
        self._sizes: dict[str, int | None] = {}
        self._names: set[str] = set()
        self._unread: set[NestedPath] = set()

    def note(self, record: FileRecord) -> None:
        self._sizes[record.path.unpacked] = record.info.size
        self._names.add(record.path.name)
        if record.problems and (record.info.is_archive or record.format is None):
            self._unread.add(record.path)

    def look(self, path: NestedPath) -> Found | None:
        if not self._keeps(path.shown):
            return _UNKNOWN
        if self.is_on_disk and not path.members and path.unpacked not in self.changed:
            return self._on_disk(str(path))
        if path.unpacked in self._sizes:
            return Found(self._sizes[path.unpacked])
        # A link has no record, and neither has what lies after the damage in an archive.
        stem = path.name.partition(".so")[0]
        may_be_link = any(name.startswith(stem) for name in self._names)
        return _UNKNOWN if may_be_link or not self._unread.isdisjoint(path.lineage) else None

    def _on_disk(self, path: str) -> Found | None:
        try:
            if not self.roots.allow(os.path.realpath(path)):
                return _UNKNOWN
            return Found(os.stat(path).st_size, partial(_stamp, path))
        except (FileNotFoundError, NotADirectoryError):
            # A name that is not valid text is shown as another.
            return None if path.isprintable() and "\\x" not in path else _UNKNOWN
        except (OSError, ValueError):
            return _UNKNOWN


def _stamp(path: str, algorithm: str) -> Stamp:
    with suppress(GpuobjError), closing(FileStore.open(path)) as store:
        return stamp_of(store.region().chunks(MIB), algorithm)
    return stamp_of((), algorithm)
