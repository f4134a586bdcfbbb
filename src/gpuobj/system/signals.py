"""The signals that ask a process to stop."""

import _thread
import signal
import sys
import time
from collections.abc import Callable


class StopSignals:
    """Calls `stop` at the first such signal. One that was ignored, as under `nohup`, stays so."""

    def __init__(self, stop: Callable[[], object]) -> None:
        self._stop = stop
        self._is_armed = True
        self._raised: BaseException | None = None
        self._report_unraisable = sys.unraisablehook
        self.received = 0
        """The number of the latest one, if any."""
        sys.unraisablehook = self._on_unraisable
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    def disarm(self) -> None:
        """From now on a signal is only noted."""
        self._is_armed = False

    def _on_signal(self, number: int, frame: object) -> None:
        self.received = number
        if self._is_armed:
            # A second one must not interrupt the removal of temporary files.
            self.disarm()
            try:
                self._stop()
            except BaseException as error:
                self._raised = error
                raise

    def _on_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if self._raised is None or unraisable.exc_value is not self._raised:
            self._report_unraisable(unraisable)
            return
        # Python drops what a finaliser raises, so the signal comes again once that has ended.
        _thread.start_new_thread(_repeat, (_thread.get_ident(), self.received))
        self._is_armed = True


def _repeat(thread: int, number: int) -> None:
    time.sleep(0.01)
    if hasattr(signal, "pthread_kill"):
        # This also wakes a thread that is waiting for input.
        signal.pthread_kill(thread, number)
    else:
        _thread.interrupt_main(signal.Signals(number))


def on_stop_signal(stop: Callable[[], object]) -> StopSignals:
    """For a process of our own."""
    return StopSignals(stop)
