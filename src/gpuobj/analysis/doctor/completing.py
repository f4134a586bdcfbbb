"""Gives each environment among the inputs the records that it would have if it were named alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TypeVar

from msgspec.structs import replace

from gpuobj.analysis.doctor.homes import Home, Homes, environments_among
from gpuobj.analysis.doctor.place import Place
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input, SourceFinder
from gpuobj.inventory.code_files import CondensedRecord
from gpuobj.inventory.reading import Inventory, PathFilter
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.summaries import InputSummary, is_of_note
from gpuobj.model.limits import Limits
from gpuobj.model.paths import NestedPath
from gpuobj.packages.library_search import file_at
from gpuobj.packages.names import PackageName, package_archive
from gpuobj.packages.on_disk import InstalledPackages
from gpuobj.system.files import Roots

_Record = TypeVar("_Record", bound=FileRecord)
Read = Callable[[list[Input]], AbstractContextManager[Inventory]]


def completed(
    place: Place, first: Inventory, read: Read, keeps: PathFilter, options: ReadOptions
) -> tuple[Place, list[FileRecord]]:
    """Only a reading shows which environments lie in a tree, and so what else they import."""
    records = list(first.records)
    wider = place.with_environments(environments_among(records), Roots(options.get("roots")))
    if outside := wider.inputs[len(place.inputs) :]:
        with read(outside) as (found, tracker):
            more = [each for each in found if isinstance(each, CondensedRecord)]
        plain = tracker.files_read - sum(not (e.info.is_archive or e.info.error) for e in more)
        records += InputSummary(more, max(0, plain)).replay(first.tracker)
        first.tracker.finish()
    prefixes = [each.python.prefix for each in wider.interpreters if each.python.is_own_tree]
    # What is read first lacks nothing.
    if prefixes and prefixes != place.inputs[:1]:
        records += list(_shared(records, prefixes, "", keeps, options))
    return wider, list(_with_links(records, keeps))


def completed_index(
    folder: str, stored: Iterable[FileRecord], keeps: PathFilter, options: ReadOptions
) -> Iterator[FileRecord]:
    """An index holds a file once, so only the disk tells which environments share it."""
    from gpuobj.analysis.index.layout import read_manifest
    from gpuobj.analysis.index.places import base_of

    records, homes = [], Homes(())
    for record in stored:
        homes.note(record)
        if record.objects or is_of_note(record.info):
            records.append(record)
        else:
            yield record
    if prefixes := sorted(str(each) for each in homes.marked if not each.members):
        records += list(_shared(records, prefixes, base_of(read_manifest(folder)), keeps, options))
    yield from _with_links(records, keeps)


def _with_links(records: Sequence[FileRecord], keeps: PathFilter) -> Iterator[FileRecord]:
    """An archive's member counts in each environment in which it has a name."""
    homes, linked = Homes(()), [each for each in records if each.info.links]
    if not linked:
        yield from records
        return
    for record in records:
        homes.note(record)
    for record in (each for each in linked if each.info.package_note):
        for path in record.info.links:
            homes.note(moved(record, path, None))
    for record in records:
        if record.info.links:
            yield from _in_each_environment(record, homes, keeps)
        else:
            yield record


def _in_each_environment(
    record: FileRecord, homes: Homes, keeps: PathFilter
) -> Iterator[FileRecord]:
    """An installer's cache has names for it too, and nothing loads it from there."""
    own, others = homes.home_of(record.path), dict[Home, NestedPath]()
    for path in record.info.links:
        home = homes.home_of(path)
        if home != own and homes.is_environment(home) and keeps(path.shown):
            others.setdefault(home, path)
    # A cache may lie loose in the system, but then names the file by its hash.
    is_installed = homes.is_whole(own) and any(e.name == record.path.name for e in others.values())
    if is_installed or homes.is_environment(own) or not others:
        yield record
    yield from (moved(record, path, record.info.package) for path in others.values())


def _shared(
    records: Sequence[FileRecord],
    prefixes: Sequence[str],
    base: str,
    keeps: PathFilter,
    options: ReadOptions,
) -> Iterator[FileRecord]:
    """conda and uv link one file into many environments, and a reading meets it only once.

    Relative paths start in `base`.
    """
    by_input: dict[str | None, list[FileRecord]] = {}
    for record in records:
        by_input.setdefault(record.path.input, []).append(record)
    by_file = {file_at(os.path.join(base, path)): each for path, each in by_input.items() if path}
    roots, limits = options.get("roots"), options.get("limits") or Limits()
    installed = InstalledPackages(Roots(roots))
    for prefix in prefixes:
        start = os.path.join(base, prefix)
        for source in SourceFinder(ExitStack(), limits, roots).find(start):
            located, real, identity = source.shown, source.path, source.listed_as
            if not (located and real and identity):
                continue
            shown = located.removeprefix(start.removesuffix(prefix))
            if shown in by_input or not keeps(shown):
                continue
            by_input[shown] = by_file.get((identity.device, identity.inode), [])
            for each in by_input[shown]:
                path = NestedPath(shown, each.path.members)
                owner = installed.owner_of_link(located, real, source.size)
                yield moved(each, path, each.info.package if package_archive(path) else owner)


def moved(record: _Record, path: NestedPath, package: PackageName | None) -> _Record:
    record = replace(record, info=replace(record.info, path=path, package=package))
    if isinstance(record, CondensedRecord) and record.code:
        record.code = replace(record.code, path=path)
    return record
