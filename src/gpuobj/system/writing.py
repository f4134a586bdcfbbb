"""Output that appears whole or not at all: it is drafted under a hidden name, and then moved."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from gpuobj.model.errors import from_os_error
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting


@contextmanager
def translated_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error, f"write {shown_path(os.fspath(path))}") from error


def standard_stream(path: str | os.PathLike[str]) -> int | None:
    """1 or 2 if `path` is where stdout or stderr goes, as `/dev/stdout` is."""
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.stat(path)
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _hidden_in(folder: str) -> str:
    return os.path.join(folder, f".gpuobj-{os.urandom(6).hex()}.part")


@contextmanager
def draft_beside(path: str) -> Iterator[str]:
    """A hidden name for a file that is to become `path`. If it is not moved, it is removed."""
    draft = _hidden_in(os.path.dirname(path))
    try:
        yield draft
    finally:
        with suppress(OSError):
            os.unlink(draft)


@contextmanager
def draft_folder(parent: str, output: str) -> Iterator[str]:
    """A hidden folder in `parent` for what is to become `output`. What stays in it is removed."""
    draft = _hidden_in(parent)
    try:
        with translated_write_errors(output):
            os.mkdir(draft, stat.S_IRWXU)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def flush_to_disk(file: BinaryIO) -> None:
    """Without this, a crash can leave a renamed file with its new name and none of its bytes."""
    file.flush()
    os.fsync(file.fileno())


def write_durably(path: str, pieces: Iterable[bytes]) -> None:
    with open(path, "wb") as file:
        file.writelines(pieces)
        flush_to_disk(file)


def _is_written_through(path: str | os.PathLike[str]) -> bool:
    """Replacing a device or a FIFO would destroy it, and the shell holds a redirection open."""
    return bool(standard_stream(path)) or (os.path.exists(path) and not os.path.isfile(path))


def _behind_link(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(path) if os.path.islink(path) else os.fspath(path)


def require_writable(path: str | os.PathLike[str], overwriting: Overwriting) -> None:
    """Fails as `written_whole` would, but before the reading, which can be long."""
    if not _is_written_through(path):
        overwriting.require_file(_behind_link(path))


@contextmanager
def written_whole(path: str | os.PathLike[str], overwriting: Overwriting) -> Iterator[BinaryIO]:
    """Write beside the file, and move into place once all is written. A symlink stays one."""
    with translated_write_errors(path):
        if _is_written_through(path):
            stream = standard_stream(path)
            with open(stream or path, "wb", closefd=not stream) as device:
                yield device
            return
        real = _behind_link(path)
        with draft_beside(real) as draft:
            with open(draft, "xb") as file:
                with suppress(FileNotFoundError):
                    os.chmod(draft, os.stat(real).st_mode & 0o777)
                yield file
            overwriting.move(draft, real)
