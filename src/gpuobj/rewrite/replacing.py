"""Output that takes its name only once it has been written whole and read back."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, NamedTuple

from zlib_ng.zlib_ng import crc32

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.model.errors import naming
from gpuobj.system.files import FileStore, shown_path
from gpuobj.system.writing import draft_beside, flush_to_disk, translated_write_errors

_OPEN_FILES = "/proc/self/fd"


class NewFile(NamedTuple):
    paths: Sequence[str]
    """Several for hard links, which stay links to each other."""
    contents: Region
    original: str
    """The file whose mode and attributes it gets. If it replaces that file, its owner too."""
    joins_original: bool = False
    """It goes into the same package as that file, and so gets its owner as well."""


def crc32_of(chunks: Iterable[bytes]) -> int:
    crc = 0
    for chunk in chunks:
        crc = crc32(chunk, crc)
    return crc


@contextmanager
def drafted(
    files: Sequence[NewFile],
    tick: Callable[[], None],
    move: Callable[[str, str], None] | None = None,
) -> Iterator[Callable[[], None]]:
    """Writes all, and yields the step that renames them. That never writes through a link."""

    def rename() -> None:
        for hidden, path in [each for draft in drafts for each in draft()]:
            with translated_write_errors(path):
                (move or os.replace)(hidden, path)

    with ExitStack() as resources:
        drafts = [resources.enter_context(_draft(file, tick)) for file in files]
        yield rename


def release(old: FileStore) -> None:
    """The last step before a rename. Windows does not replace a file that is open."""
    with naming(shown_path(old.path)):
        old.require_unchanged()
    old.close()


@contextmanager
def _draft(new: NewFile, tick: Callable[[], None]) -> Iterator[Callable[[], list[tuple[str, str]]]]:
    """Yields the step that gives the written file a hidden name beside each of its paths."""
    path = new.paths[0]
    replaces = new.joins_original or new.original in new.paths

    def name() -> list[tuple[str, str]]:
        with translated_write_errors(path):
            if nameless:
                _link_open_file(file, hidden[0])
            file.close()
            _copy_attributes(new.original, hidden[0], with_owner=replaces)
            for other in hidden[1:]:
                os.link(hidden[0], other)
        return list(zip(hidden, new.paths, strict=True))

    with ExitStack() as resources:
        hidden = [resources.enter_context(draft_beside(each)) for each in new.paths]
        with translated_write_errors(path):
            nameless = _open_nameless(os.path.dirname(path))
            file = nameless or open(hidden[0], "x+b")  # noqa: SIM115
            resources.callback(_close, file)
            _write(file, new.contents, tick)
            if replaces:
                flush_to_disk(file)
        yield name


def _open_nameless(folder: str) -> BinaryIO | None:
    """On Linux, a file that is gone however the process ends, until it is given a name."""
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir(_OPEN_FILES):
        return None
    try:
        return open(os.open(folder or os.curdir, os.O_TMPFILE | os.O_RDWR, 0o600), "r+b")
    except OSError:
        return None


def _link_open_file(file: BinaryIO, path: str) -> None:
    # Only with a folder's descriptor does Python ask the system to follow the link.
    folder = os.open(_OPEN_FILES, os.O_RDONLY)
    try:
        os.link(str(file.fileno()), path, src_dir_fd=folder)
    finally:
        os.close(folder)


def _write(file: BinaryIO, contents: Region, tick: Callable[[], None]) -> None:
    written = 0
    for chunk in contents.chunks(CHUNK):
        tick()
        file.write(chunk)
        written = crc32(chunk, written)
    file.seek(0)
    if crc32_of(iter(partial(file.read, CHUNK), b"")) != written or file.tell() != contents.size:
        raise OSError(errno.EIO, "it reads back differently from what was written")


def _copy_attributes(original: str, path: str, *, with_owner: bool) -> None:
    status = os.stat(original)
    if with_owner and hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)
    shutil.copystat(original, path)
    if os.stat(path).st_uid != status.st_uid:
        os.chmod(path, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
    # Tools that go by size and time must notice a file that was rewritten in place.
    os.utime(path)


def _close(file: BinaryIO) -> None:
    # On a full disk, closing tries again to write what failed.
    with suppress(OSError):
        file.close()
