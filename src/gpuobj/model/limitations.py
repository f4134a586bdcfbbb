"""Limitation codes, which of them are damage, and the rule that turns them into a status."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from gpuobj.model.errors import ErrorCode, GpuobjError, encodable
from gpuobj.model.report import Inspection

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

_DAMAGE: frozenset[FailureCode | GapCode | ErrorCode] = frozenset(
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


def limitation(code: FailureCode | GapCode | NoteCode, message: str) -> str:
    return f"{code}: {encodable(message)}"


def condensed(limitations: list[str]) -> list[str]:
    """Without repeats, and with a count in place of all but the first few of each code."""
    if not limitations:
        return []
    kept, counts = [], Counter[str]()
    for text in dict.fromkeys(limitations):
        counts[code_of(text)] += 1
        if counts[code_of(text)] <= _MOST_PER_CODE:
            kept.append(text)
    more = {code: count - _MOST_PER_CODE for code, count in counts.items()}
    return kept + [f"{code}: and {count:,} more" for code, count in more.items() if count > 0]


def failure(error: GpuobjError) -> str:
    """The limitation that records a parser's error."""
    return f"{error.code}: {error.message}"


def code_of(text: str) -> str:
    return text.partition(":")[0]


def is_problem(text: str) -> bool:
    return code_of(text) in _STATUS_BY_CODE


def is_damage(text: str) -> bool:
    """Whether the input is broken, could not be opened, or is over a limit."""
    return code_of(text) in _DAMAGE


def status_of(limitations: Sequence[str], otherwise: Inspection) -> Inspection:
    if not limitations:
        return otherwise
    found = {_STATUS_BY_CODE.get(code_of(text)) for text in limitations}
    return next((status for status in PROBLEMS if status in found), otherwise)
