"""The record that `prune` leaves of a cut, in a section of a file and in its package's metadata."""

import posixpath
import re
import struct
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from gpuobj.binary.region import Region, align_up
from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName

SECTION_NAME = ".gpuobj.pruned"
LARGEST_RECORD = 16 << 20
NOTE_ALIGNMENT = 4
_NOTE_HEADER, _NOTE_OWNER, _NOTE_TYPE = struct.Struct("<III8s"), b"gpuobj\0", 1
_IN_DIST_INFO, _CONDA_ENDING = "gpuobj-pruned.json", ".gpuobj-pruned"
_LIST = re.compile(
    r"(?<![^/])(?:([^-/]+)[^/]*\.dist-info/gpuobj-pruned\.json"
    r"|conda-meta/([^/]+?)(?:-[^-/]+){0,2}\.gpuobj-pruned)\Z"
)


class RecordedCut(Struct, frozen=True):
    """What one run did to one file."""

    request: Annotated[str, Meta(max_length=1000)]
    """The words that follow "pruned", such as `for the RTX 3090`."""
    gpus: tuple[str, ...]
    drop: tuple[str, ...]
    removed: tuple[str, ...]
    lost: tuple[str, ...]
    """The targets of the GPUs, or of their modes, that lost kernels."""


class FileState(Struct, frozen=True, order=True):
    """Tells a pruned file from its replacement. One that was only zeroed has its old size."""

    path: str
    size: int
    images: int

    @classmethod
    def deleted(cls, path: str) -> "FileState":
        return cls(path, 0, 0)

    @property
    def is_deleted(self) -> bool:
        return self.size == 0


class ListedFile(Struct, frozen=True):
    file: FileState
    cuts: tuple[RecordedCut, ...]


class CutRecord(Struct, frozen=True, omit_defaults=True):
    format_version: Literal[1]
    cuts: tuple[RecordedCut, ...] = ()
    """In a file's own section, the earliest first."""
    files: tuple[ListedFile, ...] = ()
    """In a package's list."""


class Step(NamedTuple):
    before: FileState
    after: FileState
    cut: RecordedCut

    def within(self, holder: NestedPath) -> "Step":
        """For a step whose path counts from a file, and is empty for that file itself."""
        path = str(holder.member(self.before.path) if self.before.path else holder)
        return Step(replace(self.before, path=path), replace(self.after, path=path), self.cut)


def parse_cut_record(data: bytes | str) -> CutRecord | None:
    """None for one that is damaged, or of a later format."""
    try:
        record = msgspec.json.decode(data, type=CutRecord)
    except (ValueError, RecursionError):
        return None
    return record if record.cuts or record.files else None


def text_in_section(section: Region) -> bytes:
    return section.peek(0, LARGEST_RECORD)[_NOTE_HEADER.size :]


def section_with(old: bytes | None, cut: RecordedCut) -> bytes | None:
    """None if the old record cannot be read. It then stays, since it still tells of a cut."""
    record = CutRecord(1) if old is None else parse_cut_record(old)
    if record is None:
        return None
    text = msgspec.json.encode(CutRecord(1, (*record.cuts, cut)))
    text = text.ljust(align_up(len(text), NOTE_ALIGNMENT))
    return _NOTE_HEADER.pack(len(_NOTE_OWNER), len(text), _NOTE_TYPE, _NOTE_OWNER) + text


def list_with(old: bytes | None, steps: Iterable[Step]) -> bytes | None:
    """Likewise. Earlier states stay listed, so the list can be written before the file is."""
    record = CutRecord(1) if old is None else parse_cut_record(old)
    if record is None:
        return None
    cuts = {each.file: each.cuts for each in record.files}
    cuts |= {step.after: (*cuts.get(step.before, ()), step.cut) for step in _summed_up(steps)}
    files = tuple(ListedFile(file, cuts[file]) for file in sorted(cuts))
    return msgspec.json.encode(CutRecord(1, files=files)) + b"\n"


def _summed_up(steps: Iterable[Step]) -> Iterable[Step]:
    """A GPU may have thousands of loose files, so the first to go from a folder stands for all."""
    distinct: dict[object, Step] = {}
    for step in steps:
        folder = posixpath.dirname(step.after.path)
        distinct.setdefault((folder, step.cut) if step.after.is_deleted else step, step)
    return distinct.values()


def list_beside(record_path: str) -> str:
    """For a RECORD or one of conda's records. conda takes any `.json` file there for a package."""
    if record_path.endswith(".json"):
        return record_path.removesuffix(".json") + _CONDA_ENDING
    return record_path.removesuffix("RECORD") + _IN_DIST_INFO


def package_of_list(path: NestedPath) -> PackageName | None:
    """None unless it is a package's list of cuts, whose paths count from the folder above it."""
    match = path.name.endswith((_IN_DIST_INFO, _CONDA_ENDING)) and _LIST.search(path.innermost)
    return PackageName(match[1] or match[2]) if match else None
