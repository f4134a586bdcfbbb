"""Turns what the caller names (files, folders, `-`, bytes) into input files, each one once."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import BinaryIO, TypeAlias, TypeGuard, cast

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.engine.extent import is_left_out
from gpuobj.engine.nodes import Failure
from gpuobj.formats.archives import IMAGE_MARKERS
from gpuobj.formats.base import Reader
from gpuobj.formats.placeholders import promises_code
from gpuobj.model.errors import (
    AccessDeniedError,
    CancelledError,
    GpuobjError,
    NotFoundError,
    RequestError,
    from_os_error,
)
from gpuobj.model.limits import MIB, Limits
from gpuobj.remote.addresses import is_address, shown_address
from gpuobj.system.file_objects import chunks_of, path_or_itself
from gpuobj.system.files import FileIdentity, FileStore, Folders, Roots, require_regular, shown_path
from gpuobj.system.spool import Spool

Input: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
"""A path, `-` for standard input, an address, a file's bytes, or a file that is open for bytes."""
Inputs: TypeAlias = Input | Iterable[Input]

STANDARD_INPUT = "-"
# Blobs other than layers are manifests, configurations, or left from images that are gone.
_IMAGE_PARTS = ("blobs", "index.json", *IMAGE_MARKERS)


class Source(Struct):
    """One input file."""

    shown: str | None
    size: int = 0
    path: str | None = None
    data: Region | None = None
    """The bytes of an input that has no path."""
    named: bool = True
    """The caller named it; a file that was found in a folder may be in any format."""
    identity: FileIdentity | None = None
    """What the file must still be when it is opened."""
    error: Failure | None = None
    layer: Reader | None = None
    """Set if the file is one layer of an image that is laid out as a folder."""
    listed_as: FileIdentity | None = None
    """What it was when it was found."""


def is_one_input(inputs: Inputs) -> TypeGuard[Input]:
    is_file_object = hasattr(inputs, "read")
    return is_file_object or isinstance(inputs, str | os.PathLike | bytes | bytearray | memoryview)


def as_list(inputs: Inputs) -> list[Input]:
    several = [inputs] if is_one_input(inputs) else cast(Iterable[Input], inputs)
    return [path_or_itself(each) for each in several]


def paths_among(inputs: Iterable[Input]) -> list[str]:
    return [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]


@contextmanager
def pinned(source: Source) -> Iterator[Region]:
    """Its bytes. A reading of `source` from now on fails as changed unless it meets the same."""
    if source.error:
        raise source.error.as_error(None)
    if source.path is None:
        yield source.data or Region.of(b"")
        return
    with closing(FileStore.open(source.path, source.identity)) as store:
        source.identity = store.identity
        yield store.region()
        store.require_unchanged()


class SourceFinder:
    """`resources` keeps a spooled standard input; `roots` confines the paths."""

    def __init__(
        self,
        resources: ExitStack,
        limits: Limits,
        roots: Folders | None = None,
        tick: Callable[[], None] = lambda: None,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        self._report = report
        self._resources = resources
        self._limits = limits
        self._roots = Roots(roots)
        self._tick = tick
        self._seen: set[tuple[int, int]] = set()
        self._named: set[tuple[int, int]] = set()

    def find(self, inputs: Inputs, *, folders: bool = True) -> Iterator[Source]:
        listed = as_list(inputs)
        # A named file must be readable, so it counts as named even if a folder also holds it.
        for each in listed:
            with suppress(OSError, ValueError):
                if isinstance(each, str | os.PathLike) and each != STANDARD_INPUT:
                    status = os.stat(each)
                    self._named.add((status.st_dev, status.st_ino))
        for each in listed:
            if isinstance(each, bytes | bytearray | memoryview):
                data = Region.of(bytes(each))
                yield Source(None, data.size, data=data)
            elif not isinstance(each, str | os.PathLike):
                yield self._spooled(chunks_of(each))
            elif each == STANDARD_INPUT:
                yield self._spooled(_standard_input())
            elif is_address(each):
                yield from self._downloaded(str(each))
            else:
                yield from self._path(os.fspath(each), folders=folders)

    def _downloaded(self, address: str) -> list[Source]:
        """A failure ends the question, so that no verdict rests on what did arrive."""
        from gpuobj.remote.downloads import downloaded

        self._roots.require_network()
        shown = shown_address(address)
        path = self._resources.enter_context(downloaded(address, self._limits, self._report))
        if os.path.isdir(path):
            return self._layers(shown, path)
        return [Source(shown, os.path.getsize(path), path)]

    def _spooled(self, chunks: Iterator[bytes]) -> Source:
        spool = Spool(self._resources, shared=True)
        try:
            for chunk in chunks:
                self._tick()
                self._limits.check("container_bytes", spool.size + len(chunk), "bytes of input")
                spool.write(chunk)
        except (OSError, GpuobjError) as error:
            return _unreadable(None, error, named=True)
        return Source(None, spool.size, data=spool.region(None))

    def _path(self, path: str, *, folders: bool) -> Iterator[Source]:
        try:
            real = self._resolve(path)
            status = os.stat(path)
            if not (folders and stat.S_ISDIR(status.st_mode)):
                require_regular(status.st_mode)
        except (OSError, ValueError, GpuobjError) as error:
            yield _unreadable(path, error, named=True)
            return
        if not self.is_new(status):
            return
        if stat.S_ISDIR(status.st_mode):
            yield from self._tree(path, real)
        else:
            yield _file(path, real, status, named=True)

    def _resolve(self, path: str) -> str:
        real = os.path.realpath(path)
        self._roots.require(real)
        return real

    def is_new(self, status: os.stat_result) -> bool:
        """Called for each file and folder met. A subclass may remember them elsewhere."""
        key = status.st_dev, status.st_ino
        # Some network and Windows file systems number every file 0.
        if status.st_ino and key in self._seen:
            return False
        self._seen.add(key)
        return True

    def _tree(self, path: str, real: str) -> Iterator[Source]:
        """Depth first and sorted. Links come last, so that a file goes by its own name."""
        folders = [(path, real)]
        links: list[str] = []
        while folders or links:
            if folders:
                inner: list[tuple[str, str]] = []
                yield from self._folder(*folders.pop(), real, inner, links)
                folders += reversed(inner)
                continue
            batch, links = links, []
            for link in batch:
                yield from self._entry(link, None, folders)
            folders.reverse()

    def _folder(
        self, path: str, real: str, root: str, folders: list[tuple[str, str]], links: list[str]
    ) -> Iterator[Source]:
        self._tick()
        try:
            with os.scandir(real) as listing:
                entries = sorted((entry.name, entry.is_symlink()) for entry in listing)
        except OSError as error:
            yield _unreadable(path, error, named=False)
            return
        entries = [each for each in entries if not is_left_out(real, each[0], root)]
        if any((marker, False) in entries for marker in IMAGE_MARKERS):
            try:
                layers = self._layers(path, real)
            except (OSError, GpuobjError) as error:
                yield _unreadable(path, error, named=False)
            else:
                yield from layers
                entries = [each for each in entries if not (layers and each[0] in _IMAGE_PARTS)]
        path, real = os.path.join(path, ""), os.path.join(real, "")
        for name, is_link in entries:
            if is_link:
                links.append(path + name)
            else:
                yield from self._entry(path + name, real + name, folders)

    def _entry(
        self, path: str, real: str | None, folders: list[tuple[str, str]]
    ) -> Iterator[Source]:
        if real is None and _leads_nowhere(path):
            if promises_code(os.path.basename(path)):
                message = "it is a link to a file that does not exist"
                yield _unreadable(path, NotFoundError(message), named=False)
            return
        try:
            real = real or self._resolve(path)
            status = os.stat(real)
        except (OSError, GpuobjError) as error:
            yield _unreadable(path, error, named=False)
            return
        if stat.S_ISDIR(status.st_mode) and self.is_new(status):
            folders.append((path, real))
        elif stat.S_ISREG(status.st_mode) and self.is_new(status):
            named = bool(status.st_ino) and (status.st_dev, status.st_ino) in self._named
            yield _file(path, real, status, named=named)

    def _layers(self, path: str, real: str) -> list[Source]:
        """Those of the image that a folder holds, if any. They are not met again as files."""
        from gpuobj.formats.archives.image import plan_layers
        from gpuobj.formats.archives.manifests import LARGEST_DOCUMENT

        def blob(name: str) -> str | None:
            inside = self._resolve(os.path.join(real, name))
            return inside if os.path.isfile(inside) else None

        def read_file(name: str) -> bytes | None:
            if (found := blob(name)) is None:
                return None
            with open(found, "rb") as file:
                return file.read(LARGEST_DOCUMENT + 1)

        layers = []
        for name, reader in plan_layers(read_file, blob):
            source = Source(shown_path(path), path=blob(name), named=False, layer=reader)
            if source.path is None:
                source.error = Failure("not-found", f"the image's blob {name} is missing")
            else:
                status = os.stat(source.path)
                source.size = status.st_size
                self.is_new(status)
            layers.append(source)
        return layers


def _file(path: str, real: str, status: os.stat_result, *, named: bool) -> Source:
    identity = FileIdentity.of(status)
    return Source(shown_path(path), status.st_size, real, named=named, listed_as=identity)


def _standard_input() -> Iterator[bytes]:
    if sys.stdin is None:
        raise AccessDeniedError("standard input is closed")
    yield from iter(partial(sys.stdin.buffer.read, MIB), b"")


def _leads_nowhere(link: str) -> bool:
    try:
        os.stat(link)
    except OSError as error:
        # Behind a folder that may not be entered there may be anything.
        return not isinstance(error, PermissionError)
    return False


def _unreadable(path: str | None, error: Exception, *, named: bool) -> Source:
    if isinstance(error, CancelledError | RequestError):
        raise error
    if isinstance(error, OSError):
        error = from_os_error(error)
    elif not isinstance(error, GpuobjError):
        error = AccessDeniedError(f"this is no valid path ({error})")
    assert isinstance(error, GpuobjError)
    return Source(path and shown_path(path), named=named, error=Failure.of(error))
