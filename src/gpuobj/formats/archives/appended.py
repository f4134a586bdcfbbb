"""Archives behind a program or a script: installers, zipapps and self-extracting zips."""

from collections.abc import Iterator
from itertools import chain

from gpuobj.binary.elf import ELF_MAGIC
from gpuobj.binary.region import Region
from gpuobj.formats.archives.zip import zip_behind_prefix
from gpuobj.formats.base import Child, Context, FileFormat, Observation, recognise
from gpuobj.model.limits import MIB

SELF_EXTRACTING = "self-extracting"
"""The format of such a file. The program and the archive are members that go by its name."""

_LONGEST_SCRIPT = MIB
_LINES_TRIED = 32


def appended_members(region: Region, extent: int, context: Context) -> Iterator[Observation] | None:
    """The members of a file whose own bytes end at `extent`, if an archive follows them."""
    if extent >= region.size:
        return None
    start, members = zip_behind_prefix(region, context) or (0, iter(()))
    if start < max(extent, 1):
        found = _after_host(region, extent, context) if extent else script_payload(region, context)
        if found is None:
            return None
        start, members = found, iter([Child("member", found, region.size - found)])
    # Zeros that align the archive would look like a program's lost end.
    is_padded = extent and region.skip_zeros(extent) == start
    return chain([Child("member", 0, extent if is_padded else start)], members)


def _after_host(region: Region, extent: int, context: Context) -> int | None:
    # A tar starts with a name, and no other archive with a NUL either.
    start = region.skip_zeros(extent)
    return start if _is_archive(region.rest(start), context) else None


def script_payload(script: Region, context: Context) -> int | None:
    """Where the archive or program starts that a script unpacks from its own end."""
    if not script.head.startswith(b"#!"):
        return None
    text = script.peek(0, _LONGEST_SCRIPT)
    # It starts on a line of its own, shortly before the first NUL.
    position, starts = text.find(0), list[int]()
    while position > 0 and len(starts) < _LINES_TRIED:
        position = text.rfind(b"\n", 0, position)
        if position > 0:
            starts.append(position + 1)
    for start in reversed(starts):
        if text.startswith(ELF_MAGIC, start) or _is_archive(script.rest(start), context):
            return start
    return None


def _is_archive(region: Region, context: Context) -> bool:
    found = recognise(region, context.formats)
    return isinstance(found, FileFormat) and found.is_archive
