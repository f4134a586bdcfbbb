"""The directives that open a module, read without loading the rest of it."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cache
from itertools import islice

from gpuobj.binary.region import HEAD_SIZE, Region
from gpuobj.formats.base import Identity
from gpuobj.gpus.targets import parse_cuda
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.report import Producer

_LARGEST_WINDOW = 1 << 16
_WIDE_PREFIX = 1 << 20
_MOST_HEADER_TOKENS = 256
_WIDE_ENCODINGS = ("UTF-32LE", "UTF-32BE", "UTF-16LE", "UTF-16BE")
# Only whole comments, so that a match never ends inside one that the window cuts.
_BLANKS = re.compile(rb"\s*(?://[^\r\n]*[\r\n]\s*|/\*.*?\*/\s*)*", re.DOTALL)
_TOKEN = re.compile(rb"\d{1,4}\.\d{1,4}\b|\.?\w{1,32}|[^\0]")
AS_COMPILED = re.compile(
    rb"(?://[^\r\n]*\n|\n)*\.version (\d\.\d)\n\.target (sm_[1-9]\d\d?[af]?)\n\.address_size 64\n"
)
"""The header as compilers write it, which needs no tokens."""
_LONGEST_TOKEN = 33
_FIRST_BYTES = b"/. \t\r\n\v\f\0\xef\xfe\xff"
"""In any encoding, of a comment, a directive, a space or a byte order mark."""


def sniff(region: Region) -> bool:
    if region.head[:1] not in _FIRST_BYTES:
        return False
    encoding = _wide_encoding(region)
    if encoding is not None:
        text = region.peek(0, _WIDE_PREFIX).decode(encoding, "replace")
        region = Region.of(text.encode())
    if region.head.removeprefix(BOM_UTF8).lstrip()[:1] not in b"/.":
        return False
    tokens = _tokens(region)
    # Prose can open with a version too, but in PTX a directive comes next.
    return _read_version(tokens) is not None and next(tokens, ".").startswith(".")


def read_header(region: Region) -> tuple[Identity, Limitations]:
    """The identity, and its limitations."""
    if usual := AS_COMPILED.match(region.head):
        return Identity(usual[2].decode(), Producer(ptx_isa=usual[1].decode())), []
    if encoding := _wide_encoding(region):
        raise UnsupportedError(
            f"the PTX is saved as {encoding}, which CUDA cannot read either; save it as UTF-8"
        )
    tokens = _tokens(region)
    version = _read_version(tokens)
    if version is None:
        raise MalformedError("the PTX does not start with a .version directive")
    target, following = _read_targets(islice(tokens, _MOST_HEADER_TOKENS))
    notes = []
    if target is None:
        message = "the PTX has no .target directive that names an SM"
        notes.append(limitation("target-unknown", message))
    if following == ".address_size" and next(tokens, "") in ("32", "0x20"):
        notes.append(limitation("address-size-32", "the PTX uses 32-bit addresses"))
    return Identity(target, Producer(ptx_isa=version)), notes


def _wide_encoding(region: Region) -> str | None:
    start = region.head[:4]
    if start.isascii() and 0 not in start:
        return None
    return _wide_starts().get(start) or _wide_starts().get(start[:2])


@cache
def _wide_starts() -> dict[bytes, str]:
    return {start.encode(each): each for each in _WIDE_ENCODINGS for start in "\ufeff \t\r\n/."}


def _read_version(tokens: Iterator[str]) -> str | None:
    if next(tokens, "") != ".version":
        return None
    version = next(tokens, "")
    return version if version[:1].isdigit() and "." in version else None


def _read_targets(tokens: Iterator[str]) -> tuple[str | None, str]:
    """The SM in lists such as `.target sm_80, debug`, and the token after them.

    Of several, ptxas takes the last.
    """
    target, token = None, next(tokens, "")
    while token in (".target", ","):
        word = next(tokens, "")
        if word.startswith(("sm_", "compute_")) and parse_cuda(word):
            target = word
        token = next(tokens, "")
    return target, token


def _tokens(region: Region) -> Iterator[str]:
    offset = len(BOM_UTF8) if region.head.startswith(BOM_UTF8) else 0
    while True:
        offset = _skip_blanks(region, offset)
        token = _TOKEN.match(region.peek(offset, _LONGEST_TOKEN))
        if token is None:
            return
        yield token[0].decode("latin-1")
        offset += token.end()


def _skip_blanks(region: Region, offset: int) -> int:
    """Pass spaces and comments of any length, in constant memory."""
    size = HEAD_SIZE
    while True:
        window = region.peek(offset, size)
        blanks = _BLANKS.match(window)
        end = blanks.end() if blanks else 0
        offset += end
        following = window[end : end + 2]
        if following == b"/*":
            offset = _skip_past(region, offset + 2, rb"\*/")
        elif following == b"//":
            offset = _skip_past(region, offset + 2, rb"[\r\n]")
        elif len(following) == 2 or end == 0:
            return offset
        size = min(size * 4, _LARGEST_WINDOW)


def _skip_past(region: Region, offset: int, terminator: bytes) -> int:
    """The offset after a terminator of one or two bytes, or the end if there is none."""
    size = HEAD_SIZE
    while True:
        window = region.peek(offset, size + 1)
        if found := re.search(terminator, window):
            return offset + found.end()
        if len(window) <= size:
            return offset + len(window)
        offset += size
        size = min(size * 4, _LARGEST_WINDOW)
