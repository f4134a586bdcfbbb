"""The answer of `suggest`."""

from typing import Literal

from msgspec import Struct


class TriedRelease(Struct):
    """One release that was ruled out or judged."""

    version: str
    """As the index spells it."""
    status: Literal["ok", "warn", "fail", "ruled-out"]
    """That of `doctor`, or `ruled-out` where its metadata was enough."""
    reason: str
    """The worst finding."""


class Suggestion(Struct):
    """The newest release that works. It is true if there is one."""

    name: str
    """The package's, in its normal form."""
    version: str | None
    """None if no release was found to work."""
    command: str | None
    """The line that installs it."""
    tried: list[TriedRelease]
    """The newest first."""
    downloaded_bytes: int
    """The size of the wheels that had to be downloaded."""

    def __bool__(self) -> bool:
        return self.version is not None
