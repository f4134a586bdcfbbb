"""Writes the reference pages that follow from the code. Run it as `python docs/generate.py`."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from msgspec import Struct
from msgspec import inspect as types

from gpuobj import _api as api
from gpuobj.analysis.index.tables import ROW_TYPES, columns_of
from gpuobj.cli.commands import COMMANDS
from gpuobj.cli.main import cli
from gpuobj.formats.hosts.linkage import Linkage
from gpuobj.mcp.tools import TOOLS
from gpuobj.model.explanations import FIELDS_HEADING, field_texts

FOLDER = Path(__file__).parent / "reference"
NOTICE = "This page is generated from the code by `python docs/generate.py`, so do not edit it."

Row = tuple[str, ...]
Record = type[Struct]

_SCALARS: dict[type, str] = {
    types.AnyType: "any",
    types.BoolType: "bool",
    types.BytesType: "bytes",
    types.FloatType: "float",
    types.IntType: "int",
    types.NoneType: "null",
    types.StrType: "str",
}


def pages() -> dict[Path, str]:
    blocks = {"options.md": _options_page(), "fields.md": _fields_page()}
    return {FOLDER / name: "\n\n".join(each) + "\n" for name, each in blocks.items()}


def _table(titles: Row, rows: Iterable[Row]) -> str:
    def line(cells: Row) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(titles), "|---" * len(titles) + "|", *map(line, rows)])


def _prose(text: str) -> str:
    """On one line, and with nothing outside its code spans that Markdown takes for markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(each if each[:1] == "`" else re.sub(r"[*<]", r"\\\g<0>", each) for each in parts)


def _joined(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _options_page() -> Iterator[str]:
    contexts = {name: _context(name) for name in sorted(COMMANDS)}
    options = {name: _option_rows(context) for name, context in contexts.items()}
    counts = Counter(row for rows in options.values() for row in rows)
    common = [row for row, count in counts.items() if count > len(COMMANDS) * 2 / 3]
    yield "# Options"
    yield NOTICE
    yield "`gpuobj COMMAND --help` prints the same, with examples."
    yield "## Shared options"
    yield _table(("Option", "Meaning", "Not in"), (_shared_row(row, options) for row in common))
    for name, context in contexts.items():
        usage = " ".join(context.command.collect_usage_pieces(context))
        yield f"## {name}"
        yield _prose(inspect.cleandoc(context.command.help or "").partition("\n\n")[0])
        yield f"```text\ngpuobj {name} {usage}\n```"
        if own := [row for row in options[name] if row not in common]:
            yield _table(("Option", "Meaning"), own)
    yield "## MCP tools"
    yield "The [tools](mcp.md) take these arguments. Those in bold are required."
    yield _table(("Tool", "Arguments"), map(_tool_row, TOOLS))


def _tool_row(name: str) -> Row:
    schema = TOOLS[name].input_schema()
    required = [f"**`{each}`**" for each in schema["required"]]
    others = [f"`{each}`" for each in schema["properties"] if each not in schema["required"]]
    return f"`{name}`", ", ".join(required + others)


def _context(name: str) -> click.Context:
    command = cli.get_command(click.Context(cli), name)
    assert command is not None
    return click.Context(command)


def _option_rows(context: click.Context) -> list[Row]:
    rows: list[Row] = []
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            flags, text = record
            rows.append((f"`{flags}`", _prose(text or f"[default: {option.default}]")))
    return rows


def _shared_row(row: Row, options: dict[str, list[Row]]) -> Row:
    others = [f"`{name}`" for name, rows in options.items() if all(row[0] != r[0] for r in rows)]
    return (*row, ", ".join(others))


class _Records:
    """Describes records. One whose class is private goes by the first way that leads to it."""

    def __init__(self) -> None:
        values = (getattr(api, name) for name in api.__all__)
        self.public = [
            each for each in values if inspect.isclass(each) and issubclass(each, Struct)
        ]
        self._titles: dict[Record, str] = {each: each.__name__ for each in self.public}
        self._waiting: list[Record] = []

    def sections(self, record: Record, level: str = "##") -> Iterator[str]:
        """Its own section, and one for each private record that it is the first to hold."""
        title = self._titles[record]
        yield f"{level} {title}"
        if summary := inspect.cleandoc(record.__doc__ or "").partition(FIELDS_HEADING)[0]:
            yield _prose(summary)
        base = next((each for each in record.__mro__[1:] if each in self.public), None)
        if base:
            yield f"It has the fields of {self.link(base)}, and these."
        texts, own = field_texts(record), set(inspect.get_annotations(record))
        if base:
            own |= set(record.__struct_fields__) - set(base.__struct_fields__)
        rows = [
            (
                f"`{field.encode_name}`",
                self._type(field.type, f"{title}.{field.encode_name}"),
                _prose(texts.get(field.name, "")),
            )
            for field in _fields(record)
            if not base or field.name in own
        ]
        yield _table(("Field", "Type", "Meaning"), rows)
        held, self._waiting = self._waiting, []
        for each in held:
            yield from self.sections(each, "###")

    def link(self, record: Record) -> str:
        title = self._titles[record]
        label = f"`{title}`" if record in self.public else "record"
        return f"[{label}](#{title.lower().replace('.', '')})"

    def _type(self, kind: types.Type, way: str) -> str:
        match kind:
            case types.Metadata(type=inner):
                return self._type(inner, way)
            case types.UnionType(types=members):
                return _joined([*dict.fromkeys(self._type(each, way) for each in members)], "or")
            case types.LiteralType(values=values):
                return ", ".join(f"`{each}`" for each in values)
            case types.CollectionType(item_type=item):
                return f"list of {self._type(item, way)}"
            case types.TupleType(item_types=items):
                return f"({', '.join(self._type(each, way) for each in items)})"
            case types.DictType(value_type=value):
                return f"dict of {self._type(value, way)}"
            case types.StructType(cls=record):
                if record not in self._titles:
                    self._titles[record] = way
                    self._waiting.append(record)
                return self.link(record)
            case types.CustomType(cls=other):
                return other.__name__
        return _SCALARS[type(kind)]


def _fields(record: Record) -> tuple[types.Field, ...]:
    info = types.type_info(record)
    assert isinstance(info, types.StructType)
    return info.fields


def _fields_page() -> Iterator[str]:
    yield "# Fields"
    yield NOTICE
    yield (
        "The types are those that the [Python functions](python.md) return. The commands' JSON has"
        " the same fields, with null for `None`. A record without a public name stands under the"
        " first field that holds it. The [index's tables](#the-tables-of-an-index) come last."
    )
    records = _Records()
    for record in records.public:
        if record not in (api.Limits, api.ReadOptions):  # They are arguments.
            yield from records.sections(record)
    yield "## The tables of an index"
    for table, record in ROW_TYPES.items():
        yield f"### Table {table}"
        yield _table(("Column", "Type", "Meaning"), _column_rows(table, record))


def _column_rows(table: str, record: Record) -> Iterator[Row]:
    texts = field_texts(record)
    for name, sql in columns_of(table).items():
        yield f"`{name}`", re.sub(r"\(.*\)", "", sql), _prose(texts.get(name, ""))
        if name == "linkage":
            inner = field_texts(Linkage)
            for each in Linkage.__struct_fields__:
                yield f"`{name}.{each}`", "", _prose(inner.get(each, ""))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
