"""Files that the caller has opened. Each stands for its whole content, wherever its position is."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, TypeVar

from gpuobj.model.errors import RequestError
from gpuobj.model.limits import MIB

Given = TypeVar("Given")


def path_or_itself(given: Given) -> Given | str:
    """A plain file on disk goes by its path, so that it is not copied and answers can name it."""
    if isinstance(given, io.BufferedReader | io.BufferedRandom | io.FileIO):
        # It may be closed or deleted, or be a member of a tar file, which has no descriptor.
        with suppress(OSError, ValueError, AttributeError):
            given.flush()
            name = given.name
            is_file = isinstance(name, str | os.PathLike) and os.path.isfile(name)
            if is_file and name != "-" and os.path.samestat(os.stat(name), os.stat(given.fileno())):
                return os.fspath(name)
    return given


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    if not hasattr(file, "read"):
        raise RequestError(f"an input is a path, bytes or an open file, not {type(file).__name__}")
    if getattr(file, "closed", False):
        raise RequestError("the file is closed")
    if isinstance(file.read(0), str):
        raise RequestError('the file is open as text; open it with the mode "rb"')
    if getattr(file, "seekable", bool)():
        file.seek(0)
    while chunk := file.read(MIB):
        yield chunk
