"""Finds a module's kernels, and where each keeps its declarations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuobj.formats.nvidia.ptx.blocks import BRACES, LEAF_BLOCK, depth_change, skip_block
from gpuobj.formats.nvidia.ptx.census import count_kernels
from gpuobj.formats.nvidia.ptx.tokens import (
    COMMENT,
    GAP,
    NAME,
    OPAQUE,
    STRING,
    Cursor,
    any_but,
    run_of,
)
from gpuobj.model.errors import MalformedError
from gpuobj.model.limits import Limits, RecordBudget

Span = tuple[int, int]

_RECORDS = "PTX kernels and declarations"
_ENTRY = rb"(?:\.(?:visible|weak|extern)%b)?\.entry\b" % GAP
_MODULE_TEXT = run_of(rb'[^.{}/";]++', rb"(?!%b)\." % _ENTRY, OPAQUE)
_MODULE_STEP = re.compile(
    rb"%b(?P<rest>%b)(?:(?P<entry>%b)|(?P<open>\{))?"
    % (run_of(_MODULE_TEXT + b";"), _MODULE_TEXT, _ENTRY)
)
# Only these directives need no semicolon or brace to end them.
_WHOLE_LINES = re.compile(
    rb"(?:\xef\xbb\xbf)?"
    + run_of(rb"\s++", COMMENT, rb"(?:\.version|\.target|\.address_size|\.file|@@|#)[^\r\n]*+")
)
_ANNOUNCEMENT = re.compile(rb"\t// \.globl\t")
"""Compilers write this comment before each exported function."""

_NAME = re.compile(rb"%b(%b)%b" % (GAP, NAME, GAP))
_LISTED = any_but(b'(){};/"')
_PARAMETERS = re.compile(rb"\(%b\)" % run_of(_LISTED + b"++", OPAQUE, rb"\(%b*+\)" % _LISTED))
_PRAGMA = rb"\.pragma%b;" % run_of(rb"[\s,]++", COMMENT, STRING)
_DIRECTIVES = re.compile(
    run_of(rb"[\s,]++", rb"\d\w*+", COMMENT, _PRAGMA, rb"\.(?!entry\b|func\b)\w++")
)
_BODY_OR_END = re.compile(rb"[{;]")

# A body is passed over statement by statement, since `.shared` and `.reg` declare something only
# at the start of one. A label ends at its colon, and a few directives have no semicolon.
_DECLARES = rb"(?:\.(?:extern|align%b\w++)%b)?\.(?:(?=reg\b)|(?=shared\b))" % (GAP, GAP)
_PLAIN = any_but(b'{}/";:') + b"*+"
_STATEMENT_REST = _PLAIN + run_of(rb'(?:::|\{[^{}/";]*+\}|%b)%b' % (OPAQUE, _PLAIN))
_LOC = rb"\.loc\b" + run_of(
    rb"[\s\d,+]++", rb"function_name%b[\w$.]++" % GAP, b"inlined_at", COMMENT
)
_SKIPPED = run_of(
    rb'[^\s.{}/";:#]%b[;:]?\s*+' % _STATEMENT_REST,
    rb"[\s;:]++",
    OPAQUE,
    _LOC,
    rb"(?:#|\.target\b)[^\r\n]*+",
    rb"(?!%b)\.%b" % (_DECLARES, _STATEMENT_REST),
)
_BODY_STEP = re.compile(
    rb"%b(?:%b|(?P<declaration>%b(?P<reg>reg)?%b;))?"
    % (_SKIPPED, BRACES, _DECLARES, run_of(rb'[^{}/";]++', OPAQUE, LEAF_BLOCK))
)


class Entry(NamedTuple):
    """The parts of one defined `.entry`, as ranges of the text."""

    name: str
    whole: Span
    parameters: Span | None
    """With the parentheses."""
    directives: Span
    registers: list[Span]
    shared: list[Span]


class EntryFinder:
    """Tracks brace depth through a module, and counts what it finds against the record limit.

    Without `declarations` it finds no registers or shared memory, and is several times as fast.
    """

    def __init__(self, text: bytes, end: int, limits: Limits, *, declarations: bool = True) -> None:
        self._cursor = Cursor(text, end)
        self._declarations = declarations
        self._budget = RecordBudget(limits, _RECORDS)
        count_kernels(text, end, RecordBudget(limits, _RECORDS), declarations=declarations)

    def __iter__(self) -> Iterator[Entry]:
        cursor = self._cursor
        while True:
            step = cursor.expect(_MODULE_STEP, "the module")
            if step.lastgroup == "open":
                skip_block(cursor, "a function, an initialiser or a section")
            elif step.lastgroup != "entry":
                break
            elif entry := self._read_entry(step.start("entry")):
                yield entry
        if cursor.position < cursor.end:
            raise cursor.fault("the module")
        if not _WHOLE_LINES.fullmatch(cursor.text, *step.span("rest")):
            raise MalformedError("the PTX ends inside a declaration: it is truncated")
        if _ANNOUNCEMENT.search(cursor.text, *step.span("rest")):
            raise MalformedError(
                "the PTX ends before a function that it announces: it is truncated"
            )

    def _read_entry(self, start: int) -> Entry | None:
        """None for a prototype."""
        cursor = self._cursor
        name = cursor.expect(_NAME, "a kernel's name")[1].decode()
        what = f"the kernel {name:.80}"
        listed = cursor.take(_PARAMETERS)
        directives = cursor.expect(_DIRECTIVES, what).span()
        if cursor.expect(_BODY_OR_END, what)[0] == b";":
            return None
        parameters = listed.span() if listed else None
        self._budget.spend(1 + (1 + cursor.text.count(b",", *parameters) if parameters else 0))
        registers, shared = self._read_body(what)
        return Entry(name, (start, cursor.position), parameters, directives, registers, shared)

    def _read_body(self, what: str) -> tuple[list[Span], list[Span]]:
        registers: list[Span] = []
        shared: list[Span] = []
        if not self._declarations:
            skip_block(self._cursor, what)
            return registers, shared
        depth = 1
        while depth:
            step = self._cursor.expect(_BODY_STEP, what)
            if step.lastgroup == "declaration":
                self._budget.spend(1)
                (registers if step["reg"] else shared).append(step.span("declaration"))
            else:
                depth += depth_change(self._cursor, step, what)
        return registers, shared
