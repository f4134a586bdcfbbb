"""Which reader lists the children of a file or a container."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gpuobj.binary.region import Region, is_padding
from gpuobj.engine.nodes import Failure, FileInfo
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.formats import FORMATS, TEXT_FORMATS
from gpuobj.formats.archives.appended import SELF_EXTRACTING, appended_members
from gpuobj.formats.base import (
    Child,
    CodeFormat,
    ContainerFormat,
    Context,
    FileFormat,
    Observation,
    Reader,
    recognise,
)
from gpuobj.formats.placeholders import promises_code, refuse_blank
from gpuobj.formats.scan.opaque import OPAQUE, first_look, read_unnamed
from gpuobj.formats.sequence import read_sequence
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError, UnsupportedError
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import Limitation, condensed, failure, limitation
from gpuobj.model.limits import Limits

_WITHOUT_SCAN = Context(Limits(), scan=False)
_SHORTEST_TEXT = 64
_LONGEST_PADDING, _BUNDLE_ALIGNMENT, _WIDEST_FILE_ALIGNMENT = 64, 4096, 1 << 20
_CONTAINERS = [each for each in FORMATS if isinstance(each, ContainerFormat)]
CONTAINER_FORMAT_NAMES = frozenset(each.name for each in _CONTAINERS)
READERS_BY_KIND: dict[str, Reader] = {
    "native-section": read_sequence,
    **{each.kind: each.read for each in _CONTAINERS},
}


def file_reader(start: Region, info: FileInfo, context: Context = _WITHOUT_SCAN) -> Reader | None:
    """Recognise a file by its first bytes, and note its format in `info`."""
    head = start.head
    is_ascii_text = len(head) >= _SHORTEST_TEXT and head.isascii() and 0 not in head
    found = recognise(start, TEXT_FORMATS if is_ascii_text else FORMATS)
    if found is None:
        return _unknown_file_reader(start, info, context)
    if isinstance(found, CodeFormat) and found.general_purpose and not info.named:
        return None
    info.format = found.name
    if isinstance(found, FileFormat):
        info.is_archive = found.is_archive
        return partial(_with_appended, found, info) if found.extent else found.read
    return partial(_bare_code, found) if isinstance(found, CodeFormat) else _bare_containers


def _unknown_file_reader(start: Region, info: FileInfo, context: Context) -> Reader | None:
    if info.named and not start.head:
        raise UnsupportedError("the file is empty")
    name = info.path.name
    refuse_blank(start, name)
    if info.named:
        info.format = OPAQUE.name
        return partial(_with_appended, OPAQUE, info)
    outlook = first_look(start, context) if context.scan else "nothing"
    if context.scan and promises_code(name):
        # Such as PTX behind a preprocessor's line or a tool's banner.
        outlook = "scan"
    info.skimmed = outlook == "skimmed"
    return partial(_unnamed_file, info) if outlook == "scan" else None


def _unnamed_file(info: FileInfo, region: Region, context: Context) -> Iterator[Observation]:
    """It keeps no format unless something is found in it."""
    for finding in _with_appended(replace(OPAQUE, read=read_unnamed), info, region, context):
        info.format = info.format or OPAQUE.name
        yield finding


def _with_appended(
    found: FileFormat, info: FileInfo, region: Region, context: Context
) -> Iterator[Observation]:
    members, extent = None, region.size
    if context.scan and found.extent:
        # What is wrong with the file is for its own reader to say.
        with suppress(*CONTENT_ERRORS):
            extent = found.extent(region, context.limits)
            members = appended_members(region, extent, context)
    if members is not None:
        info.format, info.is_archive = SELF_EXTRACTING, True
        yield from members
        return
    yield from found.read(region, context)
    if 0 < extent < region.size and region.skip_zeros(extent) == region.size:
        yield from _blank_tail(region, extent, _WIDEST_FILE_ALIGNMENT)


def _blank_tail(region: Region, start: int, widest_alignment: int) -> Iterator[Limitation]:
    if not is_padding(start, region.size, _LONGEST_PADDING, widest_alignment):
        message = f"there are only zeros from byte {start:,} on, so GPU code may be missing"
        yield limitation("truncated", message)


def _bare_code(found: CodeFormat, region: Region, context: Context) -> Iterator[Observation]:
    if found.read:
        # If not even its identity can be read, the file is broken at its root.
        for _ in found.read(region, replace(context, identity_only=True)):
            pass
    yield Child(found.name, 0, region.size)


def _bare_containers(region: Region, context: Context) -> Iterator[Observation]:
    children = []
    for finding in read_sequence(region, context):
        if isinstance(finding, Child):
            children.append(finding)
        yield finding
    if len(children) == 1 and (fault := Failure.first_in(children[0].limitations)):
        raise fault.as_error(None)
    end = max(children[-1].end, region.trailing_zeros_start()) if children else region.size
    yield from _blank_tail(region, end, _BUNDLE_ALIGNMENT)


def drop_impossible(size: int, findings: ReaderOutput) -> None:
    """Empty the children that do not fit. Containers that overlap could multiply the work."""
    room = size
    for position, child in enumerate(findings.children):
        if not 0 <= child.offset <= child.offset + child.size <= size:
            fault = failure(MalformedError("the entry lies outside its container"))
            findings.children[position] = replace(child, offset=0, size=0, limitations=[fault])
            continue
        # Platforms may share a layer, and equal files their blocks. Those are charged each time.
        is_charged = child.kind in CODE_KINDS or child.kind == "layer" or child.blocks
        room -= 0 if is_charged else child.size
        if room < 0:
            del findings.children[position:]
            findings.fail(MalformedError(f"from number {position} on, its entries overlap"))
            return


def reader_of(
    child: Child, start: Region, info: FileInfo | None, context: Context
) -> Reader | None:
    if info is None:
        return child.reader or READERS_BY_KIND.get(child.kind)
    if child.reader is None:
        return file_reader(start, info, context)
    info.format, info.is_archive = child.kind, True
    return child.reader


def undecoded(children: list[Child], decoded: int, cause: Limitation) -> list[Child]:
    """The same children; those that the decoding did not reach say why."""
    return [
        child if child.end <= decoded else replace(child, limitations=[*child.limitations, cause])
        for child in children
    ]


def settle_file(info: FileInfo, findings: ReaderOutput) -> None:
    info.examined_sections = findings.sections.examined
    info.unknown_section_names = findings.sections.unnamed
    info.limitations = condensed(findings.limitations)
    broken_root = info.format in CONTAINER_FORMAT_NAMES and len(findings.children) == 1
    if broken_root or not findings.children:
        info.error = Failure.first_in(info.limitations)
