"""A progress bar on a terminal's stderr, shown only once the work has proved to be long."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from gpuobj.engine.request import Progress

if TYPE_CHECKING:
    from click._termui_impl import ProgressBar as Bar

_DELAY_SECONDS = 0.6
_STEPS = 1000
_SHOW_CURSOR = "" if sys.platform == "win32" else "\x1b[?25h"


class ProgressBar:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._due = time.monotonic() + _DELAY_SECONDS
        self._bar: Bar[int] | None = None
        self._stopped = False

    def update(self, progress: Progress) -> None:
        if self._stopped or time.monotonic() < self._due:
            return
        if self._bar is None:
            import click

            self._bar = click.progressbar(
                length=_STEPS, label="Reading", width=24, show_eta=False, file=sys.stderr
            )
        with suppress(OSError):
            self._bar.update(_STEPS * progress.done // max(1, progress.total) - self._bar.pos)

    def stop(self) -> None:
        """Takes the bar off the screen, where click would leave it."""
        if self._bar and not self._stopped:
            blank = " " * len(self._bar.format_progress_line())
            with suppress(OSError):
                print(f"\r{blank}\r{_SHOW_CURSOR}", end="", file=sys.stderr, flush=True)
        self._stopped = True
