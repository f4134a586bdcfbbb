"""How well some code fits a GPU."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Verdict = Literal["native", "jit", "partial", "no", "unknown"]
SERVING: tuple[Verdict, ...] = ("native", "jit")

Cause = Literal["target", "driver", "runtime", "cpu", "feature", "unread", "open"]
"""What stands in the way: the code's targets, NVIDIA's driver, ROCm, the host's CPU, a feature
that the GPU lacks, bytes that could not be read, or a rule that the vendor leaves open."""


class Fit(NamedTuple):
    verdict: Literal["native", "jit", "no", "unknown"]
    reason: str
    condition: str | None = None
    """The device's modes that the verdict assumes, such as `the device runs with xnack-`."""
    blocker: Cause | None = None
    """Where the cause is not the usual one for the verdict."""
    provisos: tuple[str, ...] = ()
    """What must hold of the driver or the runtime."""
    lacks_subject: bool = False
    """The reason says what the code needs, as in `needs driver 550`, and may follow its name."""

    @property
    def serves(self) -> bool:
        return self.verdict in SERVING

    @property
    def cause(self) -> Cause | None:
        if self.serves:
            return None
        return self.blocker or ("target" if self.verdict == "no" else "open")

    def provided(self, proviso: str) -> "Fit":
        return self._replace(provisos=(*self.provisos, proviso))


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on a whole, from those on its parts. Of nothing, it is `no`."""
    found = set(verdicts)
    if found <= {"no"}:
        return "no"
    if found <= {"native", "jit"}:
        return "jit" if "jit" in found else "native"
    return "partial" if found & {"no", "partial"} else "unknown"
