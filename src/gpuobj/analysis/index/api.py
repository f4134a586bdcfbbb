"""Makes an index, or brings it up to date."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Annotated, Unpack, get_args

from gpuobj import __version__
from gpuobj.analysis.index.answer import IndexSummary, QueryAnswer
from gpuobj.analysis.index.change_scan import ChangeScan
from gpuobj.analysis.index.database import absolute
from gpuobj.analysis.index.freshness import compare
from gpuobj.analysis.index.layout import FORMAT_VERSION, Settings, entries_of
from gpuobj.analysis.index.lock import locked
from gpuobj.analysis.index.places import Places, base_of
from gpuobj.analysis.index.query import streamed_query
from gpuobj.analysis.index.store import Store
from gpuobj.engine.nodes import Failure
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Progress, ReadOptions, Request
from gpuobj.engine.sources import STANDARD_INPUT, Inputs, as_list
from gpuobj.model.errors import CapacityError, NotFoundError, RequestError, from_os_error
from gpuobj.model.extras import require_extra
from gpuobj.model.options import Option, option
from gpuobj.model.report import Analysis
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import translated_write_errors


def build_index(
    inputs: Inputs,
    folder: str | os.PathLike[str],
    *,
    analysis: Annotated[
        Analysis, Option("An inventory leaves the kernels table empty.")
    ] = "kernels",
    scheduler: Annotated[
        str | None, Option("Run on this Dask cluster, which must share the file system.", "ADDRESS")
    ] = None,
    allow_empty: Annotated[
        bool, Option("Drop a folder that is now missing or empty, which may be a lost mount.")
    ] = False,
    force: Annotated[bool, Option("Write into a folder that holds other files.")] = False,
    replace: Annotated[bool, Option("Drop the paths that earlier runs named.")] = False,
    **options: Unpack[ReadOptions],
) -> IndexSummary:
    """Add these paths to the index in `folder`, and read all in it that is new or changed."""
    if analysis not in get_args(Analysis):
        raise RequestError(f"unknown analysis {analysis!r}; use inventory or kernels")
    if scheduler is not None and (not scheduler or options.get("jobs")):
        raise RequestError("a scheduler needs an address, and its workers take the place of jobs")
    require_extra("duckdb", "index")
    if scheduler:
        require_extra("distributed", "cluster")
    if not (folder := os.fspath(folder)):
        raise RequestError("the index needs a folder")
    reading = Reading(Request[None](), options)
    settings = Settings(__version__, analysis, reading.plan.scan, reading.plan.limits, True)
    real = absolute(folder)
    with ExitStack() as resources:
        roots = _checked_roots(inputs, real)
        resources.enter_context(translated_write_errors(folder))
        resources.enter_context(locked(real, Overwriting(roots, force=force)))
        store = Store(real, settings, resources)
        try:
            kept = Places([], "")
            if not replace:
                kept = _earlier_places(store, options, reading.tick, allow_empty=allow_empty)
            places = kept.adding(roots)
            changes = ChangeScan(resources, real, places, options, reading.tick)
            dropped = _drop_outdated(store, changes, places, settings, allow_empty=allow_empty)
            if changes.due:
                _read_due(store, changes, scheduler, reading, options)
        except sqlite3.OperationalError as error:
            raise CapacityError(f"cannot list the files in a temporary file: {error}") from error
        if not store.manifest.complete:
            store.commit(complete=True)
    parts = store.manifest.parts
    return IndexSummary(
        folder=shown_path(folder),
        format_version=FORMAT_VERSION,
        analysis=analysis,
        read=changes.due,
        unchanged=changes.unchanged,
        dropped=dropped,
        files=sum(part.files for part in parts),
        objects=sum(part.objects for part in parts),
        kernels=sum(part.kernels for part in parts) if analysis == "kernels" else None,
        failed_files=sum(part.failed for part in parts),
        partial_files=sum(part.partial for part in parts),
        named_errors=sorted(text for part in parts for text in part.named_errors),
    )


def _checked_roots(inputs: Inputs, folder: str) -> list[str]:
    """A path that is missing stops the run, as its rows would otherwise be dropped."""
    roots = []
    for each in as_list(inputs):
        if not isinstance(each, str | os.PathLike) or each == STANDARD_INPUT:
            raise RequestError("an index is made of files and folders, not of bytes or `-`")
        root = os.fspath(each)
        try:
            os.stat(root)
        except OSError as error:
            raise Failure.of(from_os_error(error)).as_error(shown_path(root)) from error
        if os.path.join(os.path.realpath(root), "").startswith(os.path.join(folder, "")):
            raise RequestError(f"{shown_path(root)} is in the index's own folder; name another")
        roots.append(root)
    if not roots:
        raise RequestError("name at least one file or folder")
    return roots


def _earlier_places(
    store: Store, options: ReadOptions, tick: Callable[[], None], *, allow_empty: bool
) -> Places:
    """Less those that are known, or accepted, to be gone."""
    places, kept = Places.of(store.folder, store.manifest), []
    if store.manifest.origin is None and places.has_relative:
        # This refuses another tree of the same name, whose rows would take the place of the first.
        compare(store.folder, store.manifest, options, tick)
    for path in places.paths:
        if os.path.exists(located := places.located(path)):
            kept.append(path)
        elif not allow_empty and not places.is_deleted_file(path, store.manifest):
            raise NotFoundError(
                f"{shown_path(located)}: the index holds this path, which is missing, so it is left"
                f" as it was; mount it, or use {option('allow_empty')} to drop its rows"
            )
    return places._replace(paths=kept).anchored()


def _drop_outdated(
    store: Store, changes: ChangeScan, places: Places, settings: Settings, *, allow_empty: bool
) -> int:
    """Old rows go before any new ones come, so no file is ever in the index twice."""
    before, date = store.manifest, datetime.now(UTC).replace(microsecond=0)
    is_alike = before.is_current and before.settings == settings
    for part in before.parts:
        entries = entries_of(store.folder, part)
        changes.know(part.name, ((n, holds and is_alike) for n, holds in entries))
    for root in places.paths:
        changes.walk(root)
    if not allow_empty:
        changes.refuse_emptied(before.anchors, base_of(before))
    order, seal = store.staged_order(changes.ids)
    if (
        (order, seal) == (before.order, before.order_seal)
        and is_alike
        and not changes.due
        and before.complete
    ):
        store.commit(origin=places.origin, date=date)
        return 0
    kept = before.parts if is_alike else []
    store.commit(
        settings=settings,
        parts=kept,
        order=order,
        order_seal=seal,
        anchors=changes.anchors,
        origin=places.origin,
        date=date,
        complete=False,
    )
    if not is_alike:
        store.upgrade()
    parts, dropped = {part.name: part for part in kept}, 0
    for name, ids in changes.outdated():
        dropped += len(ids)
        if name in parts:
            store.drop(parts[name], ids)
    return dropped


def _read_due(
    store: Store,
    changes: ChangeScan,
    scheduler: str | None,
    reading: Reading[object],
    options: ReadOptions,
) -> None:
    from gpuobj.analysis.index.dispatch import Dispatch
    from gpuobj.analysis.index.executors import local_workers

    done = 0

    def advance(size: int) -> None:
        nonlocal done
        reading.tick()
        done += size
        if size and (report := options.get("progress")):
            report(Progress(done, changes.due_bytes))

    if scheduler:
        from gpuobj.analysis.index.cluster import cluster_workers

        started = cluster_workers(scheduler)
    else:
        started = local_workers(reading.workers)
    with started as workers:
        Dispatch(store, workers, advance).run(changes)


def query_index(folder: str | os.PathLike[str], sql: str) -> QueryAnswer:
    """Run one SELECT, in DuckDB's dialect, on the tables `files`, `objects` and `kernels`.

    It can change nothing, and read nothing outside the index.
    """
    with streamed_query(folder, sql) as stream:
        return stream.collected()
