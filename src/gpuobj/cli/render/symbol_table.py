"""Functions and variables, laid out for people."""

from collections.abc import Callable, Sequence

from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.cli.output import SCREENFUL, Output
from gpuobj.cli.render.name_labels import name_column
from gpuobj.cli.render.table import Column
from gpuobj.cli.render.text import cut_end, cut_start, number, shown
from gpuobj.gpus.targets import selector_for
from gpuobj.model.kernel import Location
from gpuobj.model.wording import listed

_Cell = tuple[Column, Callable[[SymbolRow], str]]


def byte_range(location: Location | None) -> str:
    return "-" if location is None else f"{location.offset:#x}+{location.size}"


def _size(row: SymbolRow) -> str:
    is_text = row.object_kind == "ptx" and row.kind in ("kernel", "function")
    return "-" if is_text else number(row.size)


def _users(row: SymbolRow) -> str:
    users = row.used_by or []
    return f"{len(users):,} kernels" if len(users) > 1 else "".join(users)


_FILE: _Cell = Column("FILE", shorten=cut_start), lambda row: shown(row.path)
_TARGET: _Cell = (
    Column("TARGET", shorten=cut_end),
    lambda row: selector_for(row.object_kind, row.target),
)
_KIND: _Cell = Column("KIND"), lambda row: row.kind
_SIZE: _Cell = Column("SIZE", right=True), _size
_HOST: _Cell = (
    Column("HOST", right=True),
    lambda row: "" if row.host_address is None else hex(row.host_address),
)
_EXPORTED: _Cell = Column("EXPORTED"), lambda row: "yes" if row.exported else ""
_NAME: _Cell = name_column("NAME"), lambda row: row.demangled_name or row.name
_TEXT: _Cell = Column("TEXT", shorten=cut_end), lambda row: f'"{row.text}"' if row.text else ""
_USED_BY: _Cell = name_column("USED BY"), _users
_OBJECT: _Cell = Column("OBJECT", shorten=cut_start), lambda row: row.object_id
_BYTES: _Cell = Column("BYTES"), lambda row: byte_range(row.location)
_SECTION: _Cell = (
    Column("SECTION", shorten=cut_end),
    lambda row: (row.location.section_name or "") if row.location else "(starts as zeros)",
)


def print_symbols(out: Output, rows: Sequence[SymbolRow]) -> None:
    cells = [_TARGET, _KIND, _SIZE, _HOST, _EXPORTED, _NAME, _USED_BY, _TEXT]
    if len({row.path for row in rows}) > 1:
        cells.insert(0, _FILE)
    _print(out, cells, rows)


def print_symbol(out: Output, rows: Sequence[SymbolRow]) -> None:
    """One function or variable, in each code object that holds it."""
    first = rows[0]
    out.line(first.demangled_name or first.name, "bold")
    out.line(f"in {listed(dict.fromkeys(shown(row.path) for row in rows), 3)}")
    out.line()
    kept = rows[:SCREENFUL] if out.is_terminal else rows
    _print(out, [_TARGET, _KIND, _SIZE, _EXPORTED, _OBJECT, _BYTES, _SECTION], kept)
    out.more(len(rows) - len(kept), "narrow it with --target", "more copies")
    for text in dict.fromkeys(row.text for row in rows if row.text):
        out.line(f'Text: "{text}"')
    if users := list(dict.fromkeys(name for row in rows for name in row.used_by or ())):
        out.line()
        out.table([name_column("USED BY")], [[name] for name in users[:SCREENFUL]])
        out.more(len(users) - SCREENFUL, "--json lists all")


def _print(out: Output, cells: Sequence[_Cell], rows: Sequence[SymbolRow]) -> None:
    """A column that would be empty is left out."""
    filled = [(column, text) for column, text in cells if any(map(text, rows))]
    out.table([column for column, _ in filled], [[text(row) for _, text in filled] for row in rows])
