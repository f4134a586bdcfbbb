"""Which failures come from the machine or the moment, so that the next run reads the file again."""

from collections.abc import Iterable

from gpuobj.analysis.index.tables import IndexedFile
from gpuobj.model.limitations import code_of

_PASSING_ERRORS = ("not-found", "access-denied", "changed")


def may_pass(files: Iterable[IndexedFile]) -> bool:
    causes = (
        text for file in files for text in (f"{file.error_code}: {file.error}", *file.limitations)
    )
    return any(code_of(text) in _PASSING_ERRORS or _is_shortage(text) for text in causes)


def _is_shortage(cause: str) -> bool:
    """Of memory, disk or processes. A limit is a setting, and its message names it."""
    return code_of(cause) == "capacity" and " the limit " not in cause
