"""The `gpuobj` program, also as `python -m gpuobj`."""

import atexit
import gc
import os
import sys

_INTERRUPTED = 130


def main() -> None:
    # Records form no cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    try:
        from gpuobj.system.signals import on_stop_signal

        # Until the command runs, there is nothing to clean up.
        on_stop_signal(lambda: os._exit(_INTERRUPTED))
    except KeyboardInterrupt:
        os._exit(_INTERRUPTED)
    from gpuobj.cli.program import run

    statuses: list[int] = []
    atexit.register(_leave, statuses)
    try:
        run()
    except SystemExit as leaving:
        if isinstance(leaving.code, int):
            statuses.append(leaving.code)
        raise


def _leave(statuses: list[int]) -> None:
    """The last exit handler. Freeing every module and record would add a tenth to a short run."""
    for status in statuses:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except OSError:
            return
        os._exit(status)


if __name__ == "__main__":
    main()
