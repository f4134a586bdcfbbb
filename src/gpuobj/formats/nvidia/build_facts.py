"""What a fatbin entry's header and a PTX module's text record of the build."""

import re
from struct import Struct as Layout

from msgspec.structs import replace

from gpuobj.binary.region import Region, text_of
from gpuobj.formats.base import Identity
from gpuobj.model.report import DebugLevel, Producer

_ENTRY_FIELDS = Layout("<20xI8xIIQ")
_OPTIONS = Layout("<II")
_LONGEST_TEXT = 4096
_DEBUG_FLAG = 0x2
_KINDS_WITH_OPTIONS = ("ptx", "lto-ir", "tile-ir")
"""A cubin's entry keeps other data in their place."""
_DEBUG_TARGET = re.compile(rb"^[ \t]*\.target\b[\w \t,]*\bdebug\b", re.MULTILINE)
_FILE = re.compile(rb'\.file[ \t]+\d+[ \t]+"([^"\r\n]*)"')


def entry_producer(producer: Producer | None, kind: str, header: Region) -> Producer | None:
    """`header` is the entry's whole header. A text that lies outside it stays unknown."""
    data = header.peek(0, 4 * _LONGEST_TEXT)
    options_offset, name_offset, name_size, flags = _ENTRY_FIELDS.unpack_from(data)
    options = None
    if kind in _KINDS_WITH_OPTIONS and 0 < options_offset <= len(data) - _OPTIONS.size:
        options = _text(data, *_OPTIONS.unpack_from(data, options_offset))
    source = _text(data, name_offset, name_size) or None
    debug: DebugLevel | None = "full" if flags & _DEBUG_FLAG else None
    if options is None and source is None and debug is None:
        return producer
    return replace(producer or Producer(), options=options, source=source, debug=debug)


def _text(data: bytes, offset: int, size: int) -> str | None:
    if not offset or offset + size > len(data):
        return None
    return " ".join(text_of(data[offset : offset + size].partition(b"\0")[0]).split())


def with_ptx_facts(identity: Identity, text: bytes) -> Identity:
    """Adds what only the module's whole text tells."""
    from gpuobj.formats.dwarf.facts import main_source

    files = [
        text_of(found[1]).replace("\\\\", "\\")
        for found in _FILE.finditer(text)
        if not _is_in_line_comment(text, found.start())
    ]
    debug: DebugLevel = "lines" if files else "none"
    if _DEBUG_TARGET.search(text, 0, _LONGEST_TEXT):
        debug = "full"
    source = main_source(re.split(r"[/\\]", name)[-1] for name in files)
    producer = replace(identity.producer or Producer(), source=source, debug=debug)
    return replace(identity, producer=producer)


def _is_in_line_comment(text: bytes, offset: int) -> bool:
    return b"//" in text[max(0, offset - _LONGEST_TEXT) : offset].rpartition(b"\n")[2]
