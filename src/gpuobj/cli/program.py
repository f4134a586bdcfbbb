"""The process around a command: its streams, its signals and its exit."""

import os
import sys
from contextlib import suppress

from gpuobj.model.errors import CancelledError
from gpuobj.system.signals import on_stop_signal

_UNREADABLE = 3
_INTERRUPTED = 130


def _cancel() -> None:
    raise CancelledError("interrupted")


def run() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    signals = on_stop_signal(_cancel)
    try:
        try:
            from gpuobj.cli.main import cli

            cli(prog_name="gpuobj", windows_expand_args=False)
        finally:
            signals.disarm()
    except BaseException as error:
        # An import or a library may have swallowed what the handler raised, or replaced it.
        if signals.received:
            sys.exit(_INTERRUPTED)
        if not isinstance(error, OSError):
            raise
        _fail(error)


def _fail(error: OSError) -> None:
    """For what goes wrong outside a command, such as writing the help to a full disk."""
    cause = f"cannot read {error.filename}" if error.filename else "cannot write the output"
    with suppress(OSError):
        print(f"error: {cause}: {error.strerror or error}", file=sys.stderr, flush=True)
    # An orderly exit would try to flush the output again.
    os._exit(_UNREADABLE)
