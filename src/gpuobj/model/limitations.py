"""The limitation: its codes, which of them are damage, and the status that they give."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

from gpuobj.model.errors import ErrorCode, GpuobjError, encodable

Inspection = Literal[
    "inventory", "complete", "partial", "not-selected", "unsupported", "malformed", "capacity"
]

FailureCode = Literal["capacity", "malformed", "unsupported", "internal-error"]
"""Reading stopped here. What was read before is kept."""

GapCode = Literal[
    "boundary-uncertain",
    "external-code",
    "kernel-coverage-unknown",
    "metadata-conflict",
    "metadata-missing",
    "parameters-unknown",
    "ptx-not-utf8",
    "registers-unknown",
    "section-names-missing",
    "section-table-missing",
    "shared-unknown",
    "target-conflict",
    "target-unknown",
    "truncated",
    "unrecognised-bytes",
]
"""Something that should be readable is not, so the object is `partial`."""

NoteCode = Literal[
    "address-size-32",
    "cubin-parameters",
    "discovery-scope",
    "filter-undecided",
    "gpu-unserved",
    "index-date",
    "instructions-unknown",
    "integrity",
    "name-not-demangled",
    "not-recorded",
    "offsets-target-dependent",
    "other-vendor",
    "ptx-declarations",
    "registers-relinked",
    "relocatable-values",
    "selector-unmatched",
    "spills-unknown",
    "stack-unbounded",
    "static-resources",
    "string-table-missing",
    "target-base-only",
    "target-features-differ",
]
"""Everything was read, and this is needed to interpret it."""

DAMAGE_CODES: frozenset[FailureCode | GapCode | ErrorCode] = frozenset(
    {
        "access-denied",
        "boundary-uncertain",
        "capacity",
        "changed",
        "internal-error",
        "malformed",
        "metadata-conflict",
        "metadata-missing",
        "not-found",
        "section-names-missing",
        "target-conflict",
        "truncated",
        "unrecognised-bytes",
    }
)
"""The other problems occur in healthy files: they name a form that gpuobj does not read."""

_MOST_PER_CODE = 16
_STATUS_BY_CODE: dict[str, Inspection] = {
    "capacity": "capacity",
    "malformed": "malformed",
    "unsupported": "unsupported",
    "internal-error": "unsupported",
    **dict.fromkeys(get_args(GapCode), "partial"),
}
FAILURES: tuple[Inspection, ...] = ("capacity", "malformed", "unsupported")
"""The statuses of an object whose reading stopped."""
PROBLEMS: tuple[Inspection, ...] = (*FAILURES, "partial")
"""The statuses of an object that could not be read whole, worst first."""


class Limitation(StrEnum):
    """What could not be read, or is not known. To callers it is the string `code: text`.

    It is an enum without members, since msgspec writes no other subclass of `str`.
    """

    code: str
    text: str
    is_transient: bool
    """As for an error."""

    @classmethod
    def of(cls, code: str, text: str, is_transient: bool = False) -> Self:
        printed = f"{code}: {text}"
        new = str.__new__(cls, printed)
        new._name_, new._value_, new.code, new.text = code, printed, code, text
        new.is_transient = is_transient
        return new

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Limitation.of, (self.code, self.text, self.is_transient)

    __repr__ = str.__repr__

    @property
    def is_problem(self) -> bool:
        return self.code in _STATUS_BY_CODE

    @property
    def is_damage(self) -> bool:
        """Whether the input is broken, could not be opened, or is over a limit."""
        return self.code in DAMAGE_CODES

    def reworded(self, text: str) -> "Limitation":
        return Limitation.of(self.code, text, self.is_transient)


if TYPE_CHECKING:
    PrintedLimitation: TypeAlias = Limitation
else:
    PrintedLimitation = str
Limitations: TypeAlias = list[PrintedLimitation]
"""For the fields of structs. To a schema and to a decoder, they are plain strings."""


def limitation(code: FailureCode | GapCode | NoteCode | ErrorCode, message: str) -> Limitation:
    return Limitation.of(code, encodable(message))


def failure(error: GpuobjError) -> Limitation:
    """The limitation that records a parser's error."""
    return Limitation.of(error.code, error.message, error.is_transient)


def restored(stored: Iterable[str]) -> list[Limitation]:
    """Those that a report or an index has kept as text."""
    return [Limitation.of(*text.partition(": ")[::2]) for text in stored]


def problems_in(limitations: Iterable[Limitation]) -> list[Limitation]:
    return [each for each in limitations if each.is_problem]


def codes_of(limitations: Iterable[Limitation]) -> set[str]:
    return {each.code for each in limitations}


def condensed(limitations: list[Limitation]) -> list[Limitation]:
    """Without repeats, and with a count in place of all but the first few of each code."""
    if not limitations:
        return []
    kept, counts = [], Counter[str]()
    for each in dict.fromkeys(limitations):
        counts[each.code] += 1
        if counts[each.code] <= _MOST_PER_CODE:
            kept.append(each)
    more = {code: count - _MOST_PER_CODE for code, count in counts.items()}
    return kept + [Limitation.of(code, f"and {n:,} more") for code, n in more.items() if n > 0]


def status_of(limitations: Sequence[Limitation], otherwise: Inspection) -> Inspection:
    if not limitations:
        return otherwise
    found = {_STATUS_BY_CODE.get(each.code) for each in limitations}
    return next((status for status in PROBLEMS if status in found), otherwise)
