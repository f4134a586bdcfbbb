"""The typed errors. Parsers raise them too; the walk turns those into statuses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from gpuobj.model.report import PartialReport

ErrorCode = Literal[
    "not-found",
    "access-denied",
    "unsupported",
    "malformed",
    "changed",
    "capacity",
    "cancelled",
    "invalid-request",
]


class GpuobjError(Exception):
    """Base of every error that gpuobj raises on purpose."""

    code: ClassVar[ErrorCode]
    is_transient: ClassVar[bool] = False
    """Its cause is the machine or the moment, so that another try may succeed."""

    def __init__(self, message: str, partial: PartialReport | None = None) -> None:
        super().__init__(message)
        self.partial = partial
        """What had been read when the error struck, if anything."""

    @property
    def message(self) -> str:
        return encodable(str(self))


class NotFoundError(GpuobjError):
    """An input, or a tool that the request needs, does not exist."""

    code = "not-found"


class NoSuchKernelError(NotFoundError):
    """The input was read, and no kernel in it has the name."""


class AccessDeniedError(GpuobjError):
    """A path cannot be read or written."""

    code = "access-denied"


class UnsupportedError(GpuobjError):
    """The input is in a format, or a version of one, that gpuobj does not read."""

    code = "unsupported"


class MalformedError(GpuobjError):
    """The input is truncated or contradicts its own format."""

    code = "malformed"


class ChangedError(GpuobjError):
    """The input changed while it was read, or is not the one expected."""

    code = "changed"


class CapacityError(GpuobjError):
    """A limit, the memory or the disk ran out."""

    code = "capacity"


class ShortageError(CapacityError):
    """The memory or the disk ran out."""

    is_transient = True


class CancelledError(GpuobjError):
    """The caller stopped the work."""

    code = "cancelled"


class RequestError(GpuobjError, ValueError):
    """The arguments are wrong, whatever the input holds."""

    code = "invalid-request"


CONTENT_ERRORS = (MalformedError, UnsupportedError, CapacityError)
"""What a parser raises. These cost one object; the others end the whole input."""

ERRORS_BY_CODE: dict[str, type[GpuobjError]] = {
    error.code: error for error in GpuobjError.__subclasses__()
}


def encodable(text: str) -> str:
    """Arguments that are not UTF-8 arrive with surrogates, which JSON cannot carry."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


@contextmanager
def naming(path: str | None) -> Iterator[None]:
    """Starts the message of an error raised inside with the path that it is about."""
    try:
        yield
    except GpuobjError as error:
        if path:
            error.args = (f"{path}: {error.message}",)
        raise


def from_os_error(error: OSError, doing: str = "read") -> GpuobjError:
    """Translate a failed system call. The message leaves the path to the caller."""
    import errno

    reason = error.strerror or str(error)
    if error.errno in (errno.ENOENT, errno.ENOTDIR) and doing == "read":
        return NotFoundError("no such file or folder")
    if error.errno in (errno.ENOSPC, errno.EFBIG, errno.ENOMEM, getattr(errno, "EDQUOT", -1)):
        return ShortageError(f"cannot {doing}: {reason}")
    return AccessDeniedError(f"cannot {doing}: {reason}")
