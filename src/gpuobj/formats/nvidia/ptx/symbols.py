"""A PTX module's functions and variables."""

import re
from collections.abc import Iterator

from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.ptx.census import count_symbols
from gpuobj.formats.nvidia.ptx.tokens import (
    COMMENT,
    GAP,
    NAME,
    OPAQUE,
    Cursor,
    any_but,
    run_of,
    without_comments,
)
from gpuobj.formats.nvidia.ptx.variables import (
    TYPE_SIZES,
    read_variable,
    split_declaration,
    split_list,
    times,
)
from gpuobj.formats.symbols import DeviceSymbol, SymbolKind
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits, RecordBudget

_RECORDS = "PTX symbols"
# These end without a semicolon, so they are passed over before a statement starts.
_BETWEEN_STATEMENTS = re.compile(
    run_of(
        rb"\s++|\xef\xbb\xbf",
        COMMENT,
        rb"\.version%b[\d.]++|\.address_size%b\w++" % (GAP, GAP),
        rb"\.target%b\w++(?:%b,%b\w++)*+" % (GAP, GAP, GAP),
        rb"(?:\.file\b|@@|#)[^\r\n]*+",
    )
)
_HEAD = re.compile(rb"(%b)([{;=])" % run_of(rb"\.pragma[^;]*+;", rb'[^{}/";=.]++', rb"\.", OPAQUE))
_TO_BRACE = re.compile(rb"%b([{}])" % run_of(any_but(b'{}/"') + b"++", OPAQUE))
_TO_SEMICOLON = re.compile(rb"%b;" % run_of(any_but(b';/"') + b"++", OPAQUE))
_ATTRIBUTE = re.compile(rb"\.attribute\s*+\(((?:[^()]|\([^()]*+\))*+)\)")
_FUNCTION = re.compile(rb"\.(entry|func)\b\s*+(?:\([^()]*+\)\s*+)?(%b)" % NAME)
_PRAGMA = re.compile(rb"\.pragma[^;]*+;")
_SPACES: dict[str, SymbolKind] = {".global": "global", ".const": "constant"}
_VECTOR = re.compile(r"\.v([248])")


def ptx_symbols(region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    """What is defined outside any function. Prototypes and `.extern` variables are left out."""
    limits.check("object_bytes", region.size, "bytes of PTX")
    text = region.read_all().partition(b"\0")[0]
    count_symbols(text, RecordBudget(limits, _RECORDS))
    cursor, budget = Cursor(text, len(text)), RecordBudget(limits, _RECORDS)
    while True:
        while cursor.take(_BETWEEN_STATEMENTS) and cursor.take(_PRAGMA):
            budget.spend(1)
        start = cursor.position
        if start == cursor.end:
            return
        budget.spend(1)
        head, mark = cursor.expect(_HEAD, "a declaration").groups()
        if mark == b"{":
            _pass_block(cursor)
        elif mark == b"=":
            cursor.expect(_TO_SEMICOLON, "an initialiser")
        head = without_comments(head)
        location = region.location(start, cursor.position - start)
        if function := _FUNCTION.search(_ATTRIBUTE.sub(b" ", head)):
            if mark == b"{":
                kind: SymbolKind = "kernel" if function[1] == b"entry" else "function"
                yield DeviceSymbol(function[2].decode(), kind, None, location)
        elif mark != b"{":
            for name, kind, size in _variables(head, limits):
                yield DeviceSymbol(name, kind, size, location)


def _pass_block(cursor: Cursor) -> None:
    depth = 1
    while depth:
        depth += 1 if cursor.expect(_TO_BRACE, "a function or a section")[1] == b"{" else -1


def _variables(head: bytes, limits: Limits) -> Iterator[tuple[str, SymbolKind, int | None]]:
    is_managed = any(b".managed" in each for each in _ATTRIBUTE.findall(head))
    # Before PTX 2.2, a constant named its bank.
    head = re.sub(rb"\.const\s*+\[\d++\]", b".const", _ATTRIBUTE.sub(b" ", head))
    qualifiers, _, names = split_declaration(head)
    kind = next((_SPACES[word] for word in qualifiers if word in _SPACES), None)
    if kind is None or ".extern" in qualifiers:
        return
    element_size = TYPE_SIZES.get(qualifiers[-1])
    if vector := _VECTOR.fullmatch(qualifiers[-2] if len(qualifiers) > 1 else ""):
        element_size = times(element_size, int(vector[1]))
    for declarator in split_list(names, limits):
        variable = read_variable(declarator)
        if variable is None:
            raise MalformedError(f"a {kind} variable of the PTX has no valid name")
        yield (
            variable.name,
            "managed" if is_managed else kind,
            times(element_size, variable.elements),
        )
