"""Aligned columns that fit the terminal. Importing rich would double the time to start."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

from msgspec import Struct

from gpuobj.cli.render.text import cut_end, escape_controls, wrapped

_GAP = "  "
_NARROWEST = 20


class Column(Struct, frozen=True):
    title: str
    right: bool = False
    shorten: Callable[[str, int], str] | None = None
    """Set on the columns that give way when the table is too wide."""
    shorten_all: Callable[[Sequence[str], int], Mapping[str, str]] | None = None
    """In place of `shorten`, where a cell's short form depends on the other cells."""
    wrap: bool = False
    """Gives way by going on in further lines. For the last column only."""


def numeric(*titles: str) -> list[Column]:
    return [Column(title, right=True) for title in titles]


def drop_column(title: str, columns: list[Column], rows: list[list[str]]) -> None:
    at = [column.title for column in columns].index(title)
    del columns[at]
    for row in rows:
        del row[at]


def table_lines(
    columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int
) -> Iterator[str]:
    """The header line, then the rows."""
    return lines_of_columns(columns, by_column(rows, len(columns)), width)


def by_column(rows: Sequence[Sequence[str]], count: int) -> list[list[str]]:
    return [list(map(itemgetter(index), rows)) for index in range(count)]


def lines_of_columns(
    columns: Sequence[Column], texts: Sequence[Sequence[str]], width: int
) -> Iterator[str]:
    """Like `table_lines`, from each column's cells."""
    # Each distinct text of a column is escaped, shortened and padded once.
    shown = [{text: escape_controls(text) for text in dict.fromkeys(each)} for each in texts]
    widths = list(map(_width, columns, shown))
    _give_way(columns, widths, width - len(_GAP) * (len(columns) - 1))
    for index, column in enumerate(columns):
        if fitted := fitted_cells(column, list(shown[index].values()), widths[index]):
            shown[index] = {text: fitted[safe] for text, safe in shown[index].items()}
            widths[index] = _width(column, shown[index])
    yield _GAP.join(map(_padded, (each.title for each in columns), columns, widths)).rstrip()
    cells = []
    for column, room, its_texts, forms in zip(columns, widths, texts, shown, strict=True):
        padded = {text: _padded(form, column, room) for text, form in forms.items()}
        cells.append(map(padded.__getitem__, its_texts))
    body: Iterable[Sequence[str]] = zip(*cells, strict=True)
    if columns[-1].wrap:
        body = _wrapped(body, widths[-1])
    yield from map(str.rstrip, map(_GAP.join, body))


def _width(column: Column, forms: Mapping[str, str]) -> int:
    return max(len(column.title), max(map(len, forms.values()), default=0))


def _padded(text: str, column: Column, room: int) -> str:
    return text.rjust(room) if column.right else text.ljust(room)


def fitted_cells(column: Column, texts: Sequence[str], room: int) -> Mapping[str, str]:
    """Each text's short form; empty for a column that is not shortened."""
    if column.shorten_all:
        return column.shorten_all(texts, room)
    if column.shorten:
        return {text: cut_end(column.shorten(text, room), room) for text in set(texts)}
    return {}


def _wrapped(rows: Iterable[Sequence[str]], room: int) -> Iterator[Sequence[str]]:
    for *start, last in rows:
        first, *rest = wrapped(last, room) or [""]
        yield [*start, first]
        yield from ([*(" " * len(cell) for cell in start), line] for line in rest)


def _give_way(columns: Sequence[Column], widths: list[int], room: int) -> None:
    """Share what the fixed columns leave; a flexible one that needs less passes the rest on."""
    flexible = [
        index
        for index, column in enumerate(columns)
        if column.shorten or column.shorten_all or column.wrap
    ]
    room -= sum(width for index, width in enumerate(widths) if index not in flexible)
    for served, index in enumerate(sorted(flexible, key=widths.__getitem__)):
        widths[index] = min(widths[index], max(_NARROWEST, room // (len(flexible) - served)))
        room -= widths[index]
