"""What the answers that can pass or fail have in common."""

from msgspec import Struct


class Passing(Struct):
    """The base of an answer with a field `passed`. What was not judged has not passed."""

    def __bool__(self) -> bool:
        return self.passed is True  # type: ignore[attr-defined]
