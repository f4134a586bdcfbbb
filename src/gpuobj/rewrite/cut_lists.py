"""Enters a cut in the list that an installed package keeps beside its record."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpuobj.binary.region import Region
from gpuobj.formats.cut_record import Step, list_beside, list_with
from gpuobj.model.errors import GpuobjError
from gpuobj.model.paths import NestedPath
from gpuobj.rewrite.installed import Change, Record, stamper_of
from gpuobj.rewrite.replacing import NewFile
from gpuobj.system.files import read_file, shown_path


def new_lists(
    records: Sequence[Record],
    changes: Iterable[Change],
    latest: Callable[[str], str] = lambda path: path,
) -> Iterator[tuple[NewFile, Change]]:
    """`latest` says where a list now stands."""
    by_owner: dict[Record, list[Step]] = {}
    for change in (each for each in changes if each.steps):
        if owner := next((each for each in records if each.fitting(change)), None):
            own = NestedPath(shown_path(owner.spelling_for(change.real_path)))
            located = (step.within(own) for step in change.steps)
            by_owner.setdefault(owner, []).extend(located)
    for owner, own_steps in by_owner.items():
        path = list_beside(owner.path)
        if data := list_with(_contents(latest(path)), own_steps):
            stamper = stamper_of(Region.of(data))
            file = NewFile([path], Region.of(data), owner.path, joins_original=True)
            yield file, Change(path, stamper, stamper, listed_with=owner.path)


def _contents(path: str) -> bytes | None:
    """Empty for one that cannot be read, or is a link, which may lead anywhere."""
    if not os.path.lexists(path):
        return None
    try:
        return b"" if os.path.islink(path) else read_file(path)
    except GpuobjError:
        return b""
