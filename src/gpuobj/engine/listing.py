"""Which reader lists the children of a file or a container."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from gpuobj.binary.region import Region
from gpuobj.engine.nodes import Failure, FileInfo
from gpuobj.engine.reader_output import ReaderOutput
from gpuobj.formats import FORMATS
from gpuobj.formats.base import (
    Child,
    CodeFormat,
    ContainerFormat,
    Context,
    FileFormat,
    Finding,
    Reader,
    recognise,
)
from gpuobj.formats.hosts.opaque import OPAQUE
from gpuobj.formats.sequence import read_sequence
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import failure

_CONTAINERS = [each for each in FORMATS if isinstance(each, ContainerFormat)]
CONTAINER_FORMAT_NAMES = frozenset(each.name for each in _CONTAINERS)
READERS_BY_KIND: dict[str, Reader] = {
    "native-section": read_sequence,
    **{each.kind: each.read for each in _CONTAINERS},
}


def file_reader(start: Region, info: FileInfo) -> Reader | None:
    """Recognise a file by its first bytes, and note its format in `info`."""
    found = recognise(start, FORMATS)
    if found is None and info.named:
        if not start.head:
            raise UnsupportedError("the file is empty")
        found = OPAQUE
    if found is None or (
        isinstance(found, CodeFormat) and found.general_purpose and not info.named
    ):
        return None
    info.format = found.name
    if isinstance(found, FileFormat):
        info.is_archive = found.is_archive
        return found.read
    return partial(_bare_code, found) if isinstance(found, CodeFormat) else _bare_containers


def _bare_code(found: CodeFormat, region: Region, context: Context) -> Iterator[Finding]:
    if found.read:
        # If not even its identity can be read, the file is broken at its root.
        for _ in found.read(region, replace(context, identity_only=True)):
            pass
    yield Child(found.name, 0, region.size)


def _bare_containers(region: Region, context: Context) -> Iterator[Finding]:
    children = []
    for finding in read_sequence(region, context):
        if isinstance(finding, Child):
            children.append(finding)
        yield finding
    if len(children) == 1 and (fault := Failure.first_in(children[0].limitations)):
        raise fault.as_error(None)


def drop_impossible(size: int, findings: ReaderOutput) -> None:
    """Empty the children that do not fit. Containers that overlap could multiply the work."""
    room = size
    for position, child in enumerate(findings.children):
        if not 0 <= child.offset <= child.end <= size:
            fault = failure(MalformedError("the entry lies outside its container"))
            findings.children[position] = replace(child, offset=0, size=0, limitations=[fault])
            continue
        room -= 0 if child.kind in CODE_KINDS else child.size
        if room < 0:
            del findings.children[position:]
            findings.fail(MalformedError(f"from number {position} on, its entries overlap"))
            return
