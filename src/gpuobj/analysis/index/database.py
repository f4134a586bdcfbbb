"""DuckDB, confined to one index."""

import glob
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from gpuobj.analysis.index.layout import (
    EMPTY,
    STATE,
    TABLES,
    Manifest,
    current_path,
    file_name,
    read_manifest,
)
from gpuobj.model.errors import (
    CancelledError,
    CapacityError,
    ChangedError,
    GpuobjError,
    MalformedError,
    RequestError,
)
from gpuobj.model.extras import require_extra
from gpuobj.system.files import shown_path

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def absolute(folder: str) -> str:
    path = os.path.realpath(folder)
    if shown_path(path) != path:
        raise RequestError(f"{shown_path(folder)}: the path of an index must be valid UTF-8")
    return path


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_list(paths: Iterable[str]) -> str:
    """DuckDB takes every path as a glob."""
    return f"[{', '.join(literal(glob.escape(path)) for path in paths)}]"


def parquet_rows(paths: Iterable[str]) -> str:
    return f"read_parquet({path_list(paths)}, hive_partitioning = false)"


def current_columns(table: str, stored: Collection[str] = ()) -> str:
    """A select list with null for each column, and each field of a struct, that is not stored."""
    from gpuobj.analysis.index.tables import columns_of

    return ", ".join(
        f'"{name}"::{kind} AS "{name}"' if name in stored else f'NULL::{kind} AS "{name}"'
        for name, kind in columns_of(table).items()
    )


@contextmanager
def connected(folder: str) -> "Iterator[DuckDBPyConnection]":
    """It can touch nothing outside `folder` and its own temporary one, and loads no extension."""
    require_extra("duckdb", "index")
    import duckdb

    with tempfile.TemporaryDirectory(prefix="gpuobj-") as spill, duckdb.connect() as database:
        for setting in (
            f"temp_directory = {literal(spill)}",
            f"allowed_directories = [{literal(folder)}, {literal(glob.escape(folder))}]",
            "autoinstall_known_extensions = false",
            "autoload_known_extensions = false",
            "python_enable_replacements = false",
            "enable_progress_bar = false",
            "enable_external_file_cache = false",
            "enable_external_access = false",
        ):
            database.execute(f"SET {setting}")
        try:
            yield database
        except RuntimeError as error:
            # DuckDB replaces what a signal handler raises.
            if "interrupted" in str(error).lower():
                raise CancelledError("interrupted") from error
            raise


@contextmanager
def opened(
    folder: str, manifest: Manifest, *, every_column: bool = False
) -> "Iterator[DuckDBPyConnection]":
    """A connection with a view for each table.

    An older format lacks some columns and struct fields, so that a decoded row has its class's
    defaults there. With `every_column`, the views have them, as nulls.
    """
    real = absolute(folder)
    with connected(real) as database:
        import duckdb

        names = [EMPTY, *(part.name for part in manifest.parts)]
        _require_whole(folder, manifest)
        try:
            for table in TABLES:
                rows = parquet_rows(current_path(real, table, name) for name in names)
                columns = "*"
                if every_column and not manifest.is_current:
                    columns = current_columns(table, database.sql(f"FROM {rows}").columns)
                database.execute(f"CREATE VIEW {table} AS SELECT {columns} FROM {rows}")
            database.execute("SET lock_configuration = true")
            yield database
        except duckdb.Error as error:
            raise _unreadable(folder, manifest, error) from error


def _require_whole(folder: str, manifest: Manifest) -> None:
    """By sizes only, as a query may need very little of a large index."""
    sealed = {EMPTY: manifest.empty_seals} | {part.name: part.seals for part in manifest.parts}
    if manifest.order and manifest.order_seal:
        sealed[manifest.order] = {STATE: manifest.order_seal}
    for name, seals in sealed.items():
        for place, seal in seals.items():
            with suppress(OSError):
                if os.path.getsize(current_path(folder, place, name)) == seal.size:
                    continue
            cause = OSError(f"{place}/{file_name(place, name)} is missing or not whole")
            raise _unreadable(folder, manifest, cause)


def first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n\nLINE")[0].split())


def _unreadable(folder: str, manifest: Manifest, error: Exception) -> GpuobjError:
    import duckdb

    shown = shown_path(folder)
    if isinstance(error, duckdb.OutOfMemoryException):
        return CapacityError(f"{shown}: {first_line(error)}")
    if read_manifest(folder) != manifest or not manifest.complete:
        return ChangedError(f"{shown}: the index changed while it was being read; try again")
    return MalformedError(
        f"{shown}: the index is damaged ({first_line(error)}); run `gpuobj index` again to mend it"
    )
