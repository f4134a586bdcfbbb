"""Changes an index so that a kill at any moment leaves it valid.

New parts are written to `staging`. Replacing the manifest is the one step that commits them. Only
then are the table folders made to match: old parts go before new ones come, so that a program
which reads the folders directly never sees a row twice, nor a file without its objects and kernels.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.index.database import (
    connected,
    current_columns,
    first_line,
    literal,
    parquet_rows,
    path_list,
)
from gpuobj.analysis.index.layout import (
    EMPTY,
    FORMAT_VERSION,
    MANIFEST,
    STAGING,
    STATE,
    TABLES,
    InputState,
    Manifest,
    Part,
    Seal,
    Settings,
    current_path,
    entries_of,
    file_name,
    final_path,
    read_manifest,
    staged_path,
)
from gpuobj.engine.index_marker import is_index
from gpuobj.model.errors import AccessDeniedError
from gpuobj.system.writing import flush_to_disk, write_durably

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FULL_ROWS = 1_000_000
MOST_SMALL_PARTS = 8
_ROW_GROUP = 16_384
_PLACES = (*TABLES, STATE)
_MOST_NAMED_ERRORS = 12


class Spooled(Struct):
    """The rows of one job, as a file of JSON lines for each table."""

    stem: str
    entries: list[InputState]
    sizes: dict[str, int]
    longest_line: int


def new_name() -> str:
    return f"part-{os.urandom(8).hex()}"


class Store:
    """For the holder of the lock. DuckDB is loaded only once there are rows to write."""

    def __init__(self, folder: str, settings: Settings, resources: ExitStack) -> None:
        self.folder = folder
        self._resources = resources
        self.manifest = Manifest(FORMAT_VERSION, settings)
        if existed := is_index(folder):
            self.manifest = read_manifest(folder)
        for place in (*_PLACES, STAGING):
            os.makedirs(os.path.join(folder, place), exist_ok=True)
        seals = self.manifest.empty_seals
        if self.manifest.is_current and not all(self._is_intact(t, EMPTY, seals) for t in TABLES):
            seals = self._written_empty_part()
        whole = [part for part in self.manifest.parts if self._is_whole(part)]
        if not existed or whole != self.manifest.parts or seals != self.manifest.empty_seals:
            self.commit(parts=whole, empty_seals=seals, complete=False)
        self.settle()
        self._clear_staging()
        # Workers of a run that was killed may still be writing, so each run has its own.
        self.spool = os.path.join(folder, STAGING, os.urandom(8).hex())
        os.mkdir(self.spool)
        resources.callback(shutil.rmtree, self.spool, ignore_errors=True)

    @cached_property
    def _database(self) -> "DuckDBPyConnection":
        database = self._resources.enter_context(connected(self.folder))
        # One thread streams the rows; more would hold many row groups at once.
        database.execute("SET threads = 1")
        return database

    def _run(self, sql: str) -> list[Any]:
        import duckdb

        try:
            return self._database.execute(sql).fetchall()
        except duckdb.Error as error:
            raise AccessDeniedError(
                f"{self.folder}: cannot write the index: {first_line(error)}"
            ) from error

    def _is_intact(self, place: str, name: str, seals: dict[str, Seal]) -> bool:
        path = current_path(self.folder, place, name)
        if not os.path.isfile(path):
            return False
        return self.manifest.format_version == 1 or Seal.of(path) == seals.get(place)

    def _is_whole(self, part: Part) -> bool:
        return all(self._is_intact(place, part.name, part.seals) for place in _PLACES)

    def _written_empty_part(self) -> dict[str, Seal]:
        name = new_name()
        for table in TABLES:
            self._copy(f"SELECT {current_columns(table)} LIMIT 0", table, name)
            os.replace(staged_path(self.folder, table, name), final_path(self.folder, table, EMPTY))
        return {table: Seal.of(final_path(self.folder, table, EMPTY)) for table in TABLES}

    def upgrade(self) -> None:
        """Give an index that has no parts today's columns."""
        self.commit(format_version=FORMAT_VERSION, empty_seals=self._written_empty_part())

    def _clear_staging(self) -> None:
        with os.scandir(os.path.join(self.folder, STAGING)) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    shutil.rmtree(entry, ignore_errors=True)
                else:
                    os.unlink(entry)

    def commit(self, **changes: Any) -> None:
        manifest = replace(self.manifest, **changes)
        draft = os.path.join(self.folder, STAGING, MANIFEST)
        write_durably(draft, [msgspec.json.format(msgspec.json.encode(manifest)), b"\n"])
        os.replace(draft, os.path.join(self.folder, MANIFEST))
        self.manifest = manifest
        self.settle()

    def settle(self) -> None:
        """Make the folders match the manifest."""
        names = [part.name for part in self.manifest.parts]
        listed = dict.fromkeys(TABLES, names)
        listed[STATE] = [*names, self.manifest.order] if self.manifest.order else names
        for place in _PLACES:
            wanted = {file_name(place, name) for name in listed[place]}
            for found in os.listdir(os.path.join(self.folder, place)):
                if found.startswith("part-") and found not in wanted:
                    os.unlink(os.path.join(self.folder, place, found))
        staged = set(os.listdir(os.path.join(self.folder, STAGING)))
        for place in reversed(_PLACES):
            for name in listed[place]:
                if os.path.basename(path := staged_path(self.folder, place, name)) in staged:
                    os.replace(path, final_path(self.folder, place, name))

    def staged_order(self, ids: Callable[[], Iterable[int]]) -> tuple[str, Seal]:
        """Named by its content, so that an unchanged tree writes nothing."""
        import hashlib

        digest = hashlib.blake2b(digest_size=8)
        for number in ids():
            digest.update(b"%d\n" % number)
        name, seal = f"part-{digest.hexdigest()}", self.manifest.order_seal
        if name == self.manifest.order and seal and self._is_intact(STATE, name, {STATE: seal}):
            return name, seal
        path = staged_path(self.folder, STATE, name)
        write_durably(path, (b"%d\n" % number for number in ids()))
        return name, Seal.of(path)

    def add(self, spooled: Sequence[Spooled]) -> None:
        from gpuobj.analysis.index.tables import columns_of

        def rows(table: str) -> str:
            paths = [f"{each.stem}.{table}" for each in spooled]
            if [os.path.getsize(path) for path in paths] != [s.sizes[table] for s in spooled]:
                raise AccessDeniedError(f"{self.folder}: a worker's rows did not arrive whole")
            columns = (f"'{name}': {literal(kind)}" for name, kind in columns_of(table).items())
            longest = max(1 << 20, *(each.longest_line for each in spooled))
            # The one error that remains is a number beyond 64 bits, which so becomes null.
            return (
                f"SELECT * FROM read_json({path_list(paths)}, format = 'newline_delimited',"
                f" columns = {{{', '.join(columns)}}}, maximum_object_size = {longest},"
                " compression = 'uncompressed', hive_partitioning = false, ignore_errors = true)"
            )

        part = self._staged_part(rows, (entry for each in spooled for entry in each.entries))
        self.commit(parts=[*self.manifest.parts, part])
        for each in spooled:
            for table in TABLES:
                with suppress(OSError):
                    os.unlink(f"{each.stem}.{table}")
        self._merge_small_parts()

    def drop(self, part: Part, ids: Collection[int]) -> None:
        """Take these inputs out of the index."""
        parts = [each for each in self.manifest.parts if each != part]
        if any(number not in ids for number, _ in entries_of(self.folder, part)):
            parts.append(self._rewritten([part], ids))
        self.commit(parts=parts)

    def _merge_small_parts(self) -> None:
        small = [part for part in self.manifest.parts if part.rows <= FULL_ROWS // 2]
        if len(small) <= MOST_SMALL_PARTS:
            return
        small.sort(key=lambda part: part.rows)
        while sum(part.rows for part in small) > FULL_ROWS:
            small.pop()
        merged = self._rewritten(small, ())
        self.commit(parts=[*(part for part in self.manifest.parts if part not in small), merged])

    def _rewritten(self, parts: Sequence[Part], without: Collection[int]) -> Part:
        listed = literal(",".join(map(str, without)))
        dropped = f"SELECT TRY_CAST(unnest(string_split({listed}, ',')) AS BIGINT) AS input_id"

        def rows(table: str) -> str:
            source = parquet_rows(final_path(self.folder, table, part.name) for part in parts)
            return f"SELECT * FROM {source} ANTI JOIN ({dropped}) USING (input_id)"

        entries = (entry for part in parts for entry in entries_of(self.folder, part))
        return self._staged_part(rows, (entry for entry in entries if entry[0] not in without))

    def _staged_part(self, rows: Callable[[str], str], entries: Iterable[InputState]) -> Part:
        name = new_name()
        files, objects, kernels = (self._copy(rows(table), table, name) for table in TABLES)
        write_durably(staged_path(self.folder, STATE, name), (b"%d %d\n" % e for e in entries))
        ((failed, partial, named),) = self._run(
            "SELECT count(*) FILTER (status = 'failed'), count(*) FILTER (status = 'partial'),"
            f" min(path || ': ' || error, {_MOST_NAMED_ERRORS}) FILTER (opening.named)"
            f" FROM {parquet_rows([staged_path(self.folder, 'files', name)])}"
        )
        seals = {place: Seal.of(staged_path(self.folder, place, name)) for place in _PLACES}
        return Part(name, files, objects, kernels, failed, partial, named or [], seals)

    def _copy(self, rows: str, table: str, name: str) -> int:
        path = staged_path(self.folder, table, name)
        ((count,),) = self._run(
            f"COPY ({rows}) TO {literal(path)} (FORMAT parquet, COMPRESSION zstd,"
            f" ROW_GROUP_SIZE {_ROW_GROUP}, USE_TMP_FILE false)"
        )
        with open(path, "r+b") as file:
            flush_to_disk(file)
        return int(count)
