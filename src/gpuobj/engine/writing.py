"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from gpuobj.engine.sources import shown_path
from gpuobj.model.errors import from_os_error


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


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the file, and move into place once all is written. A symlink stays one."""
    with translated_write_errors(path):
        # Replacing a device or a FIFO would destroy it, and the shell holds a redirection open.
        stream = standard_stream(path)
        if stream or (os.path.exists(path) and not os.path.isfile(path)):
            with open(stream or path, "wb", closefd=not stream) as device:
                yield device
            return
        real = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(real), f".gpuobj-{os.urandom(6).hex()}.part")
        try:
            with open(temporary, "xb") as file:
                with suppress(FileNotFoundError):
                    os.chmod(temporary, os.stat(real).st_mode & 0o777)
                yield file
            os.replace(temporary, real)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
