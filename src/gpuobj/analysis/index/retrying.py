"""Which failures come from the machine or the moment, so that the next run reads the file again."""

from collections.abc import Iterable

from gpuobj.analysis.index.tables import IndexedFile
from gpuobj.model.limitations import codes_of

_PASSING_ERRORS = ("not-found", "access-denied", "changed")


def may_pass(files: Iterable[IndexedFile]) -> bool:
    return any(map(_may_pass, files))


def _may_pass(file: IndexedFile) -> bool:
    codes = codes_of(file.limitations)
    # No limit applies before a file is open, so this is a shortage.
    failed_to_open = file.error_code == "capacity" and "capacity" not in codes
    is_short = failed_to_open or any(each.is_transient for each in file.limitations)
    return is_short or not {file.error_code, *codes}.isdisjoint(_PASSING_ERRORS)
