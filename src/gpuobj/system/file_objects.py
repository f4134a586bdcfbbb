"""Files that the caller has opened. Each stands for its whole content, wherever its position is."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, TypeVar

from gpuobj.model.errors import MalformedError, RequestError
from gpuobj.model.limits import MIB

Given = TypeVar("Given")


def path_or_itself(given: Given) -> Given | str:
    """A plain file on disk goes by its path, so that it is not copied and answers can name it."""
    file = getattr(given, "file", given)  # as a named temporary file wraps its own
    if isinstance(file, io.BufferedReader | io.BufferedRandom | io.FileIO):
        # It may be closed or deleted, or be a member of a tar file, which has no descriptor.
        with suppress(OSError, ValueError, AttributeError):
            file.flush()
            name = getattr(given, "name", None)
            is_file = isinstance(name, str | os.PathLike) and os.path.isfile(name)
            if name and is_file and name != "-" and _is_same_file(name, file.fileno()):
                return str(name)
    return given


def _is_same_file(name: str, descriptor: int) -> bool:
    return os.path.samestat(os.stat(name), os.stat(descriptor))


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    if not hasattr(file, "read") or hasattr(file, "namelist"):
        raise RequestError(f"an input is a path, bytes or an open file, not {type(file).__name__}")
    if getattr(file, "closed", False):
        raise RequestError("the file is closed")
    if isinstance(file.read(0), str):
        raise RequestError('the file is open as text; open it with the mode "rb"')
    try:
        with suppress(AttributeError, io.UnsupportedOperation):
            if not hasattr(file, "seekable") or file.seekable():
                file.seek(0)
        while chunk := file.read(MIB):
            yield chunk
    except OSError:
        raise
    except Exception as error:  # Each kind of file object has errors of its own.
        raise MalformedError(f"the file object failed: {error}") from error
