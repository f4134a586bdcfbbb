"""The process around a command: its streams, its signals and its exit."""

import os
import sys
from contextlib import suppress

from gpuobj.cli.commands import COMMANDS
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
            _dispatch(sys.argv[1:])
        finally:
            signals.disarm()
    except BaseException as error:
        # An import or a library may have swallowed what the handler raised, or replaced it.
        if signals.received:
            sys.exit(_INTERRUPTED)
        if not isinstance(error, OSError):
            raise
        _fail(error)


def _dispatch(arguments: list[str]) -> None:
    paths = arguments[1:] if arguments[:1] == ["targets"] else arguments
    # `gpuobj lib.so` has nothing to parse, and importing click would be a fifth of its time.
    if paths and all(map(_is_plainly_a_path, paths)):
        _list_targets(paths)
    else:
        from gpuobj.cli.main import cli

        cli(prog_name="gpuobj", windows_expand_args=False)


def _is_plainly_a_path(argument: str) -> bool:
    return not argument.startswith("-") and argument not in COMMANDS and os.path.exists(argument)


def _list_targets(paths: list[str]) -> None:
    from gpuobj.analysis.listing.targets import list_targets
    from gpuobj.cli.failures import guarded
    from gpuobj.cli.output import Output
    from gpuobj.cli.render.targets_page import print_targets

    def command(out: Output) -> int:
        answer = list_targets(paths, progress=out.start_progress())
        print_targets(out, answer)
        return out.finish(answer)

    sys.exit(int(guarded(command, Output(), {})))


def _fail(error: OSError) -> None:
    """For what goes wrong outside a command, such as writing the help to a full disk."""
    cause = f"cannot read {error.filename}" if error.filename else "cannot write the output"
    with suppress(OSError):
        print(f"error: {cause}: {error.strerror or error}", file=sys.stderr, flush=True)
    # An orderly exit would try to flush the output again.
    os._exit(_UNREADABLE)
