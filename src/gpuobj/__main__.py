"""The `gpuobj` program, also as `python -m gpuobj`."""

import gc
import os

_INTERRUPTED = 130


def main() -> None:
    # Records form no cycles, so frequent collections would find nothing. Set before the imports,
    # and with nothing left to collect on exit, it takes a tenth off a short run.
    gc.set_threshold(100_000)
    try:
        from gpuobj.engine.signals import on_stop_signal

        # Until the command runs, there is nothing to clean up.
        on_stop_signal(lambda: os._exit(_INTERRUPTED))
    except KeyboardInterrupt:
        os._exit(_INTERRUPTED)
    from gpuobj.cli.main import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
