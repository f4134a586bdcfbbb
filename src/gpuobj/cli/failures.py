"""Turns what a command raises into a message and an exit status."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gpuobj.cli.output import Exit, Output
from gpuobj.model.errors import (
    CancelledError,
    CapacityError,
    GpuobjError,
    NoSuchKernelError,
    RequestError,
    encodable,
    from_os_error,
)
from gpuobj.system.files import shown_path


@contextmanager
def _typed_errors() -> Iterator[None]:
    """A traceback exits with 1, which a script would take for the answer no."""
    try:
        yield
    except UnicodeEncodeError as error:
        for argument in sys.argv[1:]:
            if encodable(argument) != argument:
                raise RequestError(f"{shown_path(argument)} is not valid UTF-8") from error
        raise
    except MemoryError as error:
        raise CapacityError("there is not enough memory") from error
    except OSError as error:
        raise from_os_error(
            error, f"use {error.filename}" if error.filename else "go on"
        ) from error


def guarded(handler: Callable[..., int], out: Output, arguments: dict[str, Any]) -> Exit:
    try:
        with _typed_errors():
            return Exit(handler(out=out, **arguments))
    except GpuobjError as error:
        out.error(error)
        if isinstance(error, CancelledError):
            return Exit.INTERRUPTED
        if isinstance(error, NoSuchKernelError):
            return Exit.NO
        return Exit.USAGE if isinstance(error, RequestError) else Exit.UNREADABLE
    finally:
        out.stop_progress()
