"""The records of files, from an index instead of the binaries.

Of a code object that the survey would not have decoded, only what its container declares is given.
Files that have changed since are read instead. So an answer does not depend on where its records
come from.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.index import freshness, older
from gpuobj.analysis.index.database import absolute, opened, path_list
from gpuobj.analysis.index.layout import STATE, Manifest, current_path, read_manifest, unfinished
from gpuobj.analysis.index.tables import Declared, IndexedFile, IndexedObject
from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.index_marker import MANIFEST
from gpuobj.engine.nodes import Failure, FileInfo, KernelNames, Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.inventory.reading import Inventory, PathFilter
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.inventory.scope import RecordScope
from gpuobj.model.errors import MalformedError, RequestError
from gpuobj.model.kinds import FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import Limitation, restored, status_of
from gpuobj.model.limits import Limits
from gpuobj.model.options import option, worded
from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName
from gpuobj.system.files import shown_path

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Row = TypeVar("Row", bound=Struct)
_BATCH_ROWS = 2048
_NAMES_OF_OBJECTS = (
    " LEFT JOIN (SELECT file_id, object_id AS id, list(name) AS names FROM"
    " (FROM kernels SELECT file_id, object_id, name) GROUP BY ALL) USING (file_id, id)"
)


@contextmanager
def indexed_inventory(
    folder: str, scope: RecordScope, options: ReadOptions, keeps: PathFilter
) -> Iterator[Inventory]:
    with Reading(scope.request(), options) as reading:
        for source in reading.find(os.path.join(folder, MANIFEST)):
            if source.error:
                raise source.error.as_error(shown_path(folder))
        manifest = read_manifest(folder)
        _refuse_other_settings(shown_path(folder), manifest, scope, options)
        with opened(folder, manifest) as database:
            tables = _Tables(folder, manifest, database, reading.tick)
            found = freshness.compare(folder, manifest, options, reading.tick)
            stored = _Records(tables, scope, reading.tracker, found)

            def records() -> Iterator[FileRecord]:
                yield from stored.of_files(keeps)
                reading.tracker.index_notes += stored.notes()
                due = [source for source in found.due if keeps(source.shown)]
                if due and manifest.complete:
                    yield from file_records(reading.nodes(due))

            yield Inventory((each for each in records() if keeps(each.path.shown)), reading.tracker)


def _refuse_other_settings(
    shown: str, manifest: Manifest, scope: RecordScope, options: ReadOptions
) -> None:
    settings = manifest.settings
    if options.get("scan", True) != settings.scan:
        how = "without" if settings.scan else "with"
        no_scan = worded(flag="--no-scan", keyword=option("scan", False))
        raise RequestError(f"{shown} was made {how} {no_scan}; ask the same way")
    if options.get("limits") not in (None, Limits(), settings.limits):
        raise RequestError(f"{shown} was made with other limits; give them to `gpuobj index`")
    is_sampled = settings.analysis == "inventory" and not settings.names_all_kernels
    if is_sampled and scope.depth == "kernels" and not scope.is_for_verdict:
        raise RequestError(f"{shown} does not record the kernels of every image; index again")
    if scope.linkage == "of-all" and manifest.format_version == 1:
        raise RequestError(f"{shown} does not record which libraries a file links; index again")


class _Tables:
    """Rows in the order in which a walk of the tree meets them."""

    def __init__(
        self,
        folder: str,
        manifest: Manifest,
        database: "DuckDBPyConnection",
        tick: Callable[[], None],
    ) -> None:
        self.folder, self.manifest, self._database, self._tick = folder, manifest, database, tick

    def files(self) -> Iterator[IndexedFile]:
        for row, _ in self._in_order("files", IndexedFile, "file_id"):
            row.limitations = restored(row.limitations)
            row.opening.limitations = restored(row.opening.limitations)
            yield row

    def objects(self, *, with_names: bool) -> Iterator[tuple[IndexedObject, list[str] | None]]:
        join = _NAMES_OF_OBJECTS if with_names else ""
        for row, names in self._in_order("objects", IndexedObject, "file_id, position", join):
            row.limitations = restored(row.limitations)
            if row.declared:
                row.declared.limitations = restored(row.declared.limitations)
            yield row, names

    def _in_order(
        self, table: str, row_type: type[Row], within_input: str, join: str = ""
    ) -> Iterator[tuple[Row, list[str] | None]]:
        if self.manifest.order is None:
            return
        order = path_list([current_path(absolute(self.folder), STATE, self.manifest.order)])
        cursor = self._database.cursor().execute(
            f"SELECT to_json(t), {'names' if join else 'NULL'} FROM {table} t{join}"
            " LEFT JOIN (SELECT input_id, row_number() OVER () AS rank"
            f" FROM read_csv({order}, columns = {{'input_id': 'BIGINT'}}, header = false,"
            " auto_detect = false, hive_partitioning = false)) USING (input_id)"
            f" ORDER BY rank, {within_input}"
        )
        decoder = msgspec.json.Decoder(row_type)
        while batch := cursor.fetchmany(_BATCH_ROWS):
            self._tick()
            try:
                yield from [(decoder.decode(text), names) for text, names in batch]
            except msgspec.DecodeError as error:
                raise self.damaged(str(error)) from error

    def damaged(self, cause: str) -> MalformedError:
        return MalformedError(
            f"{shown_path(self.folder)}: the index is damaged ({cause}); remove it and index again"
        )


class _Records:
    """Also tells the tracker of each file and object, which so arrives at the same coverage."""

    def __init__(
        self,
        tables: _Tables,
        scope: RecordScope,
        tracker: CoverageTracker,
        found: freshness.Freshness,
    ) -> None:
        self._tables, self._scope, self._tracker = tables, scope, tracker
        self._found, self._outdated, self._lacks_names = found, 0, False
        self._lacks_facts = scope.linkage != "none" and tables.manifest.format_version == 1

    def notes(self) -> Iterator[Limitation]:
        """Once the records have been consumed."""
        tables = self._tables
        yield from freshness.notes(tables.folder, tables.manifest, self._found, self._outdated)
        if self._lacks_names:
            yield older.SAMPLED_NOTE
        if self._lacks_facts:
            yield older.FORMAT_1_NOTE
        if self._scope.linkage == "of-all" and not tables.manifest.is_current:
            yield older.NO_SYMBOLS_NOTE

    def of_files(self, keeps: PathFilter) -> Iterator[FileRecord]:
        tables, scope = self._tables, self._scope
        is_sampled = scope.is_for_verdict and not tables.manifest.settings.names_all_kernels
        objects = tables.objects(with_names=is_sampled)
        row, is_wanted, input_path = next(objects, None), False, None
        for file in tables.files():
            if file.depth == 0:
                holds = self._found.holds(file.input_id, file.path)
                self._outdated += not holds
                is_wanted, input_path = holds and keeps(file.path), file.path
            record = self._begin(_info_of(file, input_path)) if is_wanted else None
            while row and row[0].file_id == file.file_id:
                if record and row[0].kind not in FILE_KINDS:
                    self._add(record, *row)
                row = next(objects, None)
            if record:
                if self._lacks_facts:
                    older.mark_format_1(record, tables.manifest)
                if is_sampled:
                    self._lacks_names |= older.mark_sampled(record, file, scope.selection)
                yield record
            if record and (abort := file.opening.abort):
                self._tracker.observe(Node(abort=abort))
                yield FileRecord.of_abort(self._tracker.current.info.path, abort)
        if row:
            raise tables.damaged("an object belongs to no file")
        if not tables.manifest.complete:
            # What has not been read yet must not pass for nothing there.
            error = Failure("changed", unfinished(tables.folder))
            path = NestedPath(shown_path(tables.folder))
            yield self._begin(FileInfo(path, named=True, error=error))
        self._tracker.finish()

    def _begin(self, info: FileInfo) -> FileRecord:
        self._tracker.observe(Node(file=info))
        return FileRecord.of(info)

    def _add(self, record: FileRecord, row: IndexedObject, names: list[str] | None) -> None:
        kernels = None
        if row.declared and not self._would_decode(row):
            row = _undecoded(row, row.declared, decodes=self._scope.depth != "headers")
        elif row.kernel_count is not None:
            kernels = KernelNames(
                row.kernel_count, row.kernel_names or names or row.kernel_examples
            )
        self._tracker.observe(Node(row))
        record.add(row, kernels)

    def _would_decode(self, row: IndexedObject) -> bool:
        return self._scope.depth != "headers" and self._scope.selection.covers(row.kind, row.target)


def _undecoded(row: IndexedObject, declared: Declared, *, decodes: bool) -> IndexedObject:
    if declared.target is None and row.kind in KERNEL_KINDS:
        # A bare object is always opened, to learn its target.
        row.limitations = list(dict.fromkeys(declared.limitations))
    else:
        row = replace(
            row,
            target=declared.target,
            target_consistency="unexamined",
            cuda_target_header=None,
            decoded_size=declared.decoded_size,
            relocatable=declared.relocatable,
            producer=declared.producer,
            limitations=declared.limitations,
        )
    row.inspection = status_of(row.limitations, "not-selected" if decodes else "inventory")
    return row


def _info_of(file: IndexedFile, input_path: str | None) -> FileInfo:
    opening = file.opening
    return FileInfo(
        NestedPath.parse(file.path, input_path),
        file.depth,
        opening.named,
        file.size,
        file.format,
        opening.is_archive,
        PackageName.parse(file.package) if file.package else None,
        opening.examined_sections,
        opening.unknown_section_names,
        opening.limitations,
        opening.error,
        linkage=file.linkage,
        cut_list=file.cut_list,
        package_note=file.package_note,
        links=tuple(NestedPath.parse(each, input_path) for each in opening.links),
    )
