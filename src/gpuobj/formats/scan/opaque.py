"""Files whose structure gpuobj does not know, in which only the scan can find GPU code."""

import re
from collections.abc import Iterator
from typing import Literal

from gpuobj.binary.region import Region
from gpuobj.binary.search import occurrences
from gpuobj.formats.archives.appended import script_payload
from gpuobj.formats.archives.zip import LOCAL_MAGIC
from gpuobj.formats.base import Context, FileFormat, Observation
from gpuobj.formats.scan.finds import Finder
from gpuobj.formats.scan.search import scan
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import MIB

SKIMMED = 4 * MIB
"""How far a file that nobody named is searched for a first sign of GPU code."""

_TEXT_BYTES = bytes([*range(0x08, 0x0E), *range(0x1B, 0x100)])
_MEDIA = (
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"RIFF", b"II*\0", b"MM\0*", b"%PDF-"),
    *(b"OggS", b"fLaC", b"ID3\3", b"ID3\4", b"\x1aE\xdf\xa3", b"wOFF", b"wOF2"),
)
_ARRAYS = (b"\x93NUMPY", b"GGUF", b"PAR1", b"ARROW1", b"\x89HDF")
# Python's bytecode, an MP4 video, and safetensors.
_OTHER_DATA = rb'(?s).[\x0b-\x10]\r\n[\0-\3]\0\0\0|....ftyp|....\0\0\0\0\{"'


def is_text(head: bytes) -> bool:
    return not head.translate(None, _TEXT_BYTES)


def first_look(start: Region, context: Context) -> Literal["scan", "nothing", "skimmed"]:
    """Whether a file that nobody named is worth decoding and scanning whole."""
    head = start.head
    if head.startswith(b"#!") and script_payload(start, context) is not None:
        return "scan"
    if head.startswith(_MEDIA + _ARRAYS) or re.match(_OTHER_DATA, head):
        return "nothing"
    if is_text(head):
        # A format of somebody's own may open with a header of text.
        goes_on_in_binary = context.needs.whole_search and 0 in start.peek(0, SKIMMED)
        return "scan" if goes_on_in_binary else "nothing"
    if context.needs.whole_search:
        return "scan"
    data = start.peek(0, SKIMMED + 1)
    for offset in occurrences(data, (*Finder(context).signatures, LOCAL_MAGIC)):
        # Three bytes, as gzip's signature has, come up by chance; few flags can follow them.
        if data[offset] != 0x1F or data[offset + 3 : offset + 4] in (b"\0", b"\x08"):
            return "scan"
    return "skimmed" if len(data) > SKIMMED else "nothing"


def read_unnamed(region: Region, context: Context) -> Iterator[Observation]:
    if not context.scan:
        return
    found = False
    for hit in scan(region, context, [], salvaging=False):
        found = True
        yield hit
    if found:
        message = "the file's format is unknown, so only the signature scan found GPU code"
        yield limitation("section-table-missing", message)


def _read(region: Region, context: Context) -> Iterator[Observation]:
    finding = None
    for finding in read_unnamed(region, context):
        yield finding
    if finding is None:
        raise UnsupportedError(
            f"unknown format (it starts with {region.head[:8]!r}); gpuobj reads ELF and PE files,"
            " fatbins, cubins, PTX, HIP bundles, AMDGPU code objects, zebins, SPIR-V, and archives"
            " of them"
        )


OPAQUE = FileFormat("unknown", lambda region: True, _read, extent=lambda region, limits: 0)
"""Not in the list of formats: it is what a named file is when it is in none of them."""
