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


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, and move into place once all is written."""
    with translated_write_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):
            # Replacing /dev/stdout or a FIFO would destroy it.
            with open(path, "wb") as device:
                yield device
            return
        temporary = os.path.join(os.path.dirname(path), f".gpuobj-{os.urandom(6).hex()}.part")
        try:
            with open(temporary, "xb") as file:
                yield file
            os.replace(temporary, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
