"""Counts what one question downloads, tells of it, and holds it to the limit."""

import logging
from collections.abc import Callable

from gpuobj.model.limits import Limits

log = logging.getLogger("gpuobj.downloads")


class DownloadMeter:
    def __init__(
        self, limits: Limits, report: Callable[[int, int], None] = lambda done, total: None
    ) -> None:
        """`report` is called often, and raises to cancel."""
        self._limits, self._report = limits, report
        self.done = self._expected = 0

    def expect(self, what: str, size: int) -> None:
        """Before any of it is fetched."""
        self._expected = self.done + size
        self._check(self._expected)
        log.info("Downloading %s (%s MB)", what, f"{size / 1e6:,.1f}")

    def advance(self, size: int) -> None:
        self.done += size
        self._check(self.done)
        self._report(self.done, max(self.done, self._expected))

    def _check(self, size: int) -> None:
        self._limits.check("download_bytes", size, "bytes to download")
