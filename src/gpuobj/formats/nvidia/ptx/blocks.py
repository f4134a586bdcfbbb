"""Finds where a block in braces ends, without looking at its statements.

Whole lines are boiled down to their braces, unless a comment or a string among them may hold one.
"""

import re
from itertools import accumulate
from operator import indexOf

from gpuobj.binary.search import find
from gpuobj.formats.nvidia.ptx.tokens import OPAQUE, Cursor, any_but, run_of

BLOCK_TEXT = any_but(b'{}/"')
LEAF_BLOCK = rb"\{%b*+\}" % BLOCK_TEXT
BRACES = rb"(?P<open>\{++)|(?P<close>\})"

_FIRST_WINDOW, _LARGEST_WINDOW = 1 << 9, 1 << 17
_USUAL_END = b"\n\n}"
"""Where compilers end a function. It only saves looking further, and proves nothing."""
_STEP = re.compile(rb"%b(?:%b)?" % (run_of(BLOCK_TEXT + b"++", OPAQUE, LEAF_BLOCK), BRACES))
_TELLING_COMMENT = re.compile(rb'/(?:\*|/[^\r\n{}"/]*+[{}"/])')
_CLOSE = b"\xff"
_AS_DEPTH_CHANGES = bytes.maketrans(b"{}", b"\1" + _CLOSE)
_ALL_ELSE = bytes(set(range(256)) - set(b'{}"'))


def depth_change(cursor: Cursor, step: re.Match[bytes], what: str) -> int:
    """For a match that should end with `BRACES`."""
    if step.lastgroup == "open":
        return step.end() - step.start("open")
    if step.lastgroup == "close":
        return -1
    raise cursor.fault(what)


def skip_block(cursor: Cursor, what: str) -> None:
    """Move the cursor from inside a block to just after it."""
    depth, size = 1, _FIRST_WINDOW
    while depth:
        start = cursor.position
        stop = min(start + size, cursor.end)
        lines = _whole_lines(cursor.text, start, stop)
        changes = lines.translate(_AS_DEPTH_CHANGES, _ALL_ELSE).replace(b'""', b"")
        if lines and b'"' not in changes and not _has_telling_comment(lines):
            passed, depth = _follow(lines, changes, depth)
            cursor.position += passed
        else:
            while depth and cursor.position <= stop:
                depth += depth_change(cursor, cursor.expect(_STEP, what), what)
        size = min(16 * size, _LARGEST_WINDOW)


def _whole_lines(text: bytes, start: int, stop: int) -> bytes:
    if (end := find(text, _USUAL_END, start, stop)) >= 0:
        return text[start : end + len(_USUAL_END)]
    return text[start : max(start, text.rfind(b"\n", start, stop) + 1)]


def _has_telling_comment(lines: bytes) -> bool:
    first = lines.find(b"/")
    return first >= 0 and _TELLING_COMMENT.search(lines, first) is not None


def _follow(lines: bytes, changes: bytes, depth: int) -> tuple[int, int]:
    """How many bytes belong to the block, and the depth after them."""
    try:
        braces = indexOf(accumulate(memoryview(changes).cast("b"), initial=depth), 0)
    except ValueError:
        return len(lines), depth + len(changes) - 2 * changes.count(_CLOSE)
    if braces == len(changes):
        return lines.rindex(b"}") + 1, 0
    after = lines.split(b"}", changes.count(_CLOSE, 0, braces))[-1]
    return len(lines) - len(after), 0
