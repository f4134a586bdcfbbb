"""SQL on an index."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from gpuobj.analysis.index.answer import QueryAnswer
from gpuobj.analysis.index.database import absolute, first_line, opened
from gpuobj.analysis.index.layout import Manifest, read_manifest, unfinished
from gpuobj.model.errors import RequestError
from gpuobj.model.extras import require_extra
from gpuobj.model.limitations import Limitations, limitation

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Result = TypeVar("Result")
_BATCH_ROWS = 4096
_POLL_SECONDS = 0.1
_PLAIN = (str, int, float, type(None))


class QueryStream(NamedTuple):
    columns: list[str]
    batches: Iterator[list[list[Any]]]
    limitations: Limitations
    date: str | None

    def collected(self) -> QueryAnswer:
        rows = [dict(zip(self.columns, row, strict=True)) for rows in self.batches for row in rows]
        return QueryAnswer(self.columns, rows, self.limitations, self.date)


@contextmanager
def streamed_query(folder: str | os.PathLike[str], sql: str) -> Iterator[QueryStream]:
    require_extra("duckdb", "index")
    import duckdb

    folder = os.fspath(folder)
    manifest = read_manifest(folder)
    with opened(folder, manifest, every_column=True) as database:
        try:
            if not _only_reads(database, _as_unicode(sql)):
                raise RequestError("give one SELECT statement; `query` changes nothing")
            _interruptibly(database, lambda: database.execute(sql))
            columns = _distinct([column[0] for column in database.description])
            date = manifest.date.isoformat() if manifest.date else None
            yield QueryStream(
                columns, _batches(database), _limitations(folder, manifest, sql), date
            )
        except (duckdb.IOException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error as error:
            # DuckDB reports a Parquet file that is not one as it does a bad value in the query.
            if isinstance(error, duckdb.InvalidInputException) and absolute(folder) in str(error):
                raise
            raise RequestError(first_line(error)) from error


def _only_reads(database: "DuckDBPyConnection", sql: str) -> bool:
    import duckdb

    kinds = duckdb.StatementType
    statements = database.extract_statements(sql)
    if len(statements) != 1 or statements[0].type not in (kinds.SELECT, kinds.MULTI):
        return False
    if statements[0].type == kinds.SELECT and "copy" not in sql.lower():
        return True
    # Any statement with a PIVOT is of several parts, and a SELECT can have a COPY in its WITH.
    # DuckDB accepts nothing that writes as a subquery.
    text = statements[0].query.encode()
    end = next((at for at, _ in duckdb.tokenize(text.decode()) if text[at : at + 1] == b";"), None)
    inner = text[:end].decode()
    try:
        _interruptibly(database, lambda: database.execute(f"EXPLAIN FROM (\n{inner}\n)"))
    except duckdb.ParserException:
        return False
    return True


def _interruptibly(database: "DuckDBPyConnection", call: Callable[[], Result]) -> Result:
    """DuckDB does not let a signal stop a long query, so this thread waits for another."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(call)
        try:
            while not wait([future], _POLL_SECONDS).done:
                continue
        finally:
            while not future.done():
                database.interrupt()
                wait([future], _POLL_SECONDS)
        return future.result()


def _as_unicode(sql: str) -> str:
    try:
        return sql.encode().decode()
    except UnicodeError as error:
        raise RequestError("the query is not valid UTF-8") from error


def _batches(database: "DuckDBPyConnection") -> Iterator[list[list[Any]]]:
    while rows := _interruptibly(database, lambda: database.fetchmany(_BATCH_ROWS)):
        yield [[v if isinstance(v, _PLAIN) else _as_json_value(v) for v in row] for row in rows]


def _as_json_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, dict):
        return {str(key): _as_json_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json_value, value))
    return msgspec.to_builtins(value, enc_hook=str)


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a row as an object would lose one of them."""
    taken: dict[str, None] = {}
    for name in names:
        unique, number = name, 0
        while unique in taken:
            number += 1
            unique = f"{name}_{number}"
        taken[unique] = None
    return list(taken)


def _limitations(folder: str, manifest: Manifest, sql: str) -> Limitations:
    notes = [] if manifest.complete else [limitation("truncated", unfinished(folder))]
    if not manifest.is_current:
        text = (
            f"this index has format {manifest.format_version}, so the columns that were added since"
            " are null; run `gpuobj index` again to fill them"
        )
        notes.append(limitation("not-recorded", text))
    if manifest.settings.analysis == "inventory" and "kernels" in sql.lower():
        notes.append(limitation("not-recorded", "this index is an inventory, so it has no kernels"))
    failed = sum(part.failed for part in manifest.parts)
    partial = sum(part.partial for part in manifest.parts)
    if failed or partial:
        text = f"files not read: {failed:,}; read only in part: {partial:,}; see `files.status`"
        notes.append(limitation("kernel-coverage-unknown", text))
    return notes
