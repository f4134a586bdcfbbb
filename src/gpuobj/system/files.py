"""Open files, read by range. Nothing is mapped, so a file cut short cannot kill the process."""

import _thread
import os
import stat
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any, TypeAlias

from msgspec import Struct

from gpuobj.binary.region import Region, Store, text_of
from gpuobj.model.errors import (
    AccessDeniedError,
    ChangedError,
    GpuobjError,
    NotFoundError,
    RequestError,
    UnsupportedError,
    from_os_error,
)

Folders: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# Without O_NONBLOCK, opening a FIFO waits for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_HAS_PREAD = hasattr(os, "pread")
_READ_AHEAD = 2048
_SECOND = 1_000_000_000
_CLOCK_STEP = _SECOND // 50
_CHANGED = "the file changed while it was being read; try again once it is complete"


class FileIdentity(Struct, frozen=True, array_like=True, gc=False):
    """Differs once a file is written to or replaced."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileIdentity":
        # On Windows ctime is the creation time, which `stat` and `fstat` can report differently.
        changed = 0 if os.name == "nt" else status.st_ctime_ns
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed)

    def is_settled(self, now: int) -> bool:
        """False if the file is so new that another write could leave the same times."""
        written = self.changed or self.modified
        # Some file systems keep only every second or every other one.
        step = _CLOCK_STEP if written % _SECOND else 2 * _SECOND
        return abs(now - written) > step


class Roots:
    """The folders that may be read. None allows all, and an empty list nothing."""

    def __init__(self, folders: Folders | None) -> None:
        if isinstance(folders, str | os.PathLike):
            folders = [folders]
        self._prefixes = None if folders is None else tuple(map(_prefix, folders))

    def allow(self, real_path: str) -> bool:
        return self._prefixes is None or os.path.join(real_path, "").startswith(self._prefixes)

    def require_network(self) -> None:
        if self._prefixes is not None:
            raise AccessDeniedError(
                "only the folders that were allowed may be read, and no address"
            )

    def require(self, real_path: str) -> None:
        if not self.allow(real_path):
            listed = text_of(os.fsencode(", ".join(self._prefixes or ["none"])))
            raise AccessDeniedError(f"the path is outside the folders that may be read ({listed})")


def _prefix(folder: str | os.PathLike[str]) -> str:
    # As from a variable that is not set. It would resolve to the working folder.
    if not os.fspath(folder):
        raise RequestError("a root is an empty string; name a folder")
    return os.path.join(os.path.realpath(folder), "")


def shown_path(path: str) -> str:
    """The path as text that JSON can carry, even if it is not valid UTF-8."""
    if path.isascii():
        return path
    return text_of(path.encode("utf-8", "surrogateescape" if os.name != "nt" else "surrogatepass"))


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise UnsupportedError("this is a folder, and one file is needed")
    if stat.S_ISFIFO(mode):
        raise UnsupportedError(
            "this is a FIFO (a pipe), not a regular file; pipe it to `-` instead"
        )
    if not stat.S_ISREG(mode):
        raise UnsupportedError("this is a device or a socket, not a regular file")


class FileStore:
    """A file that a worker reopens by path, and refuses if it is no longer the same."""

    def __init__(self, path: str, identity: FileIdentity, descriptor: int | None = None) -> None:
        self._descriptor = descriptor
        self.path = path
        self.identity = identity
        self._lock = _thread.allocate_lock()
        self._ahead = 0, b""
        """Where the latest small read started, and the bytes from there on."""

    @classmethod
    def open(cls, path: str, expected: FileIdentity | None = None) -> "FileStore":
        descriptor, identity = _open(path)
        store = cls(path, identity, descriptor)
        if expected is not None and identity != expected:
            store.close()
            raise ChangedError(_CHANGED)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStore, (self.path, self.identity)

    def region(self) -> Region:
        return Region(self, 0, self.identity.size)

    def read(self, start: int, size: int) -> bytes:
        """Parsers read many small fields in a row, which one system call can serve."""
        first, ahead = self._ahead
        if first <= start and start + size <= first + len(ahead):
            return ahead[start - first : start - first + size]
        if size >= _READ_AHEAD:
            return self._read_whole(start, size)
        ahead = self._read_whole(start, max(size, min(_READ_AHEAD, self.identity.size - start)))
        self._ahead = start, ahead
        return ahead[:size]

    def _read_whole(self, start: int, size: int) -> bytes:
        try:
            data = self._read_at(start, size)
            # One call returns at most about 2 GiB.
            while len(data) < size and (more := self._read_at(start + len(data), size - len(data))):
                data += more
        except OSError as error:
            raise from_os_error(error) from error
        if len(data) < size:
            raise ChangedError(_CHANGED)
        return data

    def _read_at(self, start: int, size: int) -> bytes:
        if self._descriptor is None:
            self._descriptor = self._reopen()
        if _HAS_PREAD:
            return os.pread(self._descriptor, size, start)
        with self._lock:
            os.lseek(self._descriptor, start, os.SEEK_SET)
            return os.read(self._descriptor, size)

    def _reopen(self) -> int:
        try:
            descriptor, identity = _open(self.path)
        except (NotFoundError, AccessDeniedError, UnsupportedError) as error:
            raise ChangedError(_CHANGED) from error
        if identity != self.identity:
            os.close(descriptor)
            raise ChangedError(_CHANGED)
        return descriptor

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return self, start

    def require_unchanged(self) -> None:
        try:
            unchanged = FileIdentity.of(os.stat(self.path)) == self.identity
        except OSError:
            unchanged = False
        if not unchanged:
            raise ChangedError(_CHANGED)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    # A worker's copy has no owner to close it.
    __del__ = close


def read_file(path: str) -> bytes:
    with closing(FileStore.open(path)) as store:
        return store.region().read_all()


def _open(path: str) -> tuple[int, FileIdentity]:
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
    except OSError as error:
        raise from_os_error(error) from error
    try:
        status = os.fstat(descriptor)
        require_regular(status.st_mode)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor, FileIdentity.of(status)


def read_text(path: str, roots: Roots) -> str:
    """A small file of settings. Empty if it cannot or may not be read."""
    with suppress(GpuobjError):
        if roots.allow(os.path.realpath(path)):
            return read_file(path).decode("utf-8-sig", "replace")
    return ""
