"""What the index learns where the bytes are: digests, and what containers declare."""

from typing import NamedTuple

from gpuobj.analysis.index.tables import Declared
from gpuobj.engine.nodes import FileInfo
from gpuobj.engine.request import Visit
from gpuobj.engine.walk.code_object import CODE_READERS
from gpuobj.engine.walk.decoding import sha256_of
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.engine.walk.readers import file_reader
from gpuobj.formats.base import Context
from gpuobj.formats.spirv import OTHER_VENDOR
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limitations import PROBLEMS, Limitations
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject


class IndexFacts(NamedTuple):
    sha256: str | None
    declared: dict[int, Declared]
    """The code objects among the children, by position."""
    at_first_sight: Limitations
    """The limitations of a code object that show when only its target is read."""


def probe(visit: Visit) -> IndexFacts | None:
    row = visit.object
    if row and row.kind in CODE_KINDS:
        return IndexFacts(None, {}, _at_first_sight(row, visit)) if row.limitations else None
    declared = {
        position: Declared(
            child.target,
            child.encoding.decoded_size if child.encoding else child.size,
            bool(row and row.relocatable if child.relocatable is None else child.relocatable),
            child.producer,
            list(child.limitations),
        )
        for position, child in enumerate(visit.children)
        if child.kind in CODE_KINDS
    }
    digest = _digest(visit) if row is None or row.kind in FILE_KINDS else None
    return IndexFacts(digest, declared, [])


def _at_first_sight(row: GpuObject, visit: Visit) -> Limitations:
    reader = CODE_READERS.get(row.kind)
    notes = [each for each in row.limitations if each == OTHER_VENDOR]
    if reader is None or row.inspection not in PROBLEMS:
        return notes
    if visit.decoded is None or row.target is None:
        return row.limitations
    with ReaderOutput() as findings:
        findings.collect(reader(visit.decoded, Context(visit.limits, identity_only=True)))
    return notes + findings.limitations


def _digest(visit: Visit) -> str | None:
    """Only of binaries and archives: of any other file, just the first bytes are read."""
    if visit.object and visit.object.sha256:
        return visit.object.sha256
    if visit.decoded is not None:
        with ReaderOutput():
            if visit.children or file_reader(visit.decoded, FileInfo(NestedPath(None))):
                return sha256_of(visit.decoded)
    return None
