"""Compares an index with its files, so that no answer comes from rows that are out of date."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import NamedTuple

from gpuobj.analysis.index.change_scan import ChangeScan
from gpuobj.analysis.index.database import absolute
from gpuobj.analysis.index.layout import MANIFEST, Manifest, entries_of
from gpuobj.analysis.index.places import Places, base_of, is_guessed, is_within
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Source
from gpuobj.model.errors import AccessDeniedError, ChangedError, NotFoundError
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.options import option
from gpuobj.model.wording import listed
from gpuobj.system.files import Roots, shown_path

_MOST_NAMED = 3


class Freshness(NamedTuple):
    unmatched: set[int]
    """The inputs of the index that were not found as they were."""
    unseen: list[str]
    """The paths that cannot be looked at, so that their rows are all there is."""
    due: list[Source]
    """The files that are new or changed."""

    def holds(self, input_id: int, path: str | None) -> bool:
        return input_id not in self.unmatched or is_within(path or "", self.unseen)


def compare(
    folder: str, manifest: Manifest, options: ReadOptions, tick: Callable[[], None]
) -> Freshness:
    places, roots = Places.of(folder, manifest), Roots(options.get("roots"))
    allowed = [p for p in places.paths if roots.allow(os.path.realpath(places.located(p)))]
    unseen = sorted({shown_path(path) for path in set(places.paths).difference(allowed)})
    # A file must not count both by its rows and as it is now.
    allowed = [path for path in allowed if not is_within(shown_path(path), unseen)]
    with ExitStack() as resources:
        changes = ChangeScan(
            resources, absolute(folder), places._replace(paths=allowed), options, tick
        )
        for part in manifest.parts:
            changes.know(part.name, ((number, True) for number, _ in entries_of(folder, part)))
        for path in allowed:
            before = changes.unchanged, changes.due
            try:
                changes.walk(path)
            except (NotFoundError, AccessDeniedError):
                parent = os.path.realpath(os.path.dirname(places.located(path)))
                if not (roots.allow(parent) and places.is_deleted_file(path, manifest)):
                    unseen.append(shown_path(path))
            is_all_new = changes.unchanged == before[0] and changes.due > before[1]
            if is_all_new and manifest.parts and is_guessed(path, manifest):
                raise ChangedError(
                    f"{shown_path(folder)} does not record the folder that it was made in, and"
                    f" {path} here has changed or is another; index it with {option('replace')}"
                )
        for anchor in manifest.anchors:
            located = places.located(anchor)
            may_look = roots.allow(os.path.realpath(located))
            if not is_within(anchor, unseen) and (not may_look or changes.is_hollow(located)):
                unseen.append(anchor)
        return Freshness(
            {number for _, numbers in changes.outdated() for number in numbers},
            unseen,
            [source for each in changes.due_inputs() for source in each.sources],
        )


def notes(folder: str, manifest: Manifest, found: Freshness, outdated: int) -> Iterator[Limitation]:
    """`outdated` counts the files on disk whose rows were left out."""
    index = f"{shown_path(folder)}, {_made(folder, manifest)}"
    if found.unseen:
        paths = listed(found.unseen, _MOST_NAMED)
        text = f"{paths} cannot be seen from here, so the answer is that of {index}"
        yield limitation("index-date", text)
    if manifest.complete and (outdated or found.due):
        text = (
            f"{index}, is out of date, and `gpuobj index` updates it; files left out as changed or"
            f" deleted: {outdated:,}; read now as changed or new: {len(found.due):,}"
        )
        yield limitation("index-date", text)
    base = base_of(manifest)
    if base and os.path.realpath(base) != os.path.realpath(os.curdir):
        text = f"the relative paths of {index}, start in {shown_path(base)}"
        yield limitation("index-date", text)


def _made(folder: str, manifest: Manifest) -> str:
    if manifest.date:
        return f"made on {manifest.date:%Y-%m-%d at %H:%M %Z}"
    # Copying a file can only make it look newer.
    written = datetime.fromtimestamp(os.path.getmtime(os.path.join(folder, MANIFEST)), UTC)
    return f"which records no date and was made on or before {written:%Y-%m-%d}"
