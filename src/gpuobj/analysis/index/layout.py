"""An index on disk: the manifest, and where the files that it lists are.

A *part* holds all rows of some inputs: one file in each table's folder, and the inputs' ids in
`state`. Parts never change, and the manifest says which of them make up the index.

All parts of an index have the same columns. A new format only adds columns and struct fields, each
with a default in its row class, so the rows of an older format still decode.
"""

import os
import zlib
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from gpuobj.engine.index_marker import MANIFEST as MANIFEST
from gpuobj.engine.index_marker import is_index as is_index
from gpuobj.model.errors import GpuobjError, MalformedError, NotFoundError, UnsupportedError
from gpuobj.model.limits import MIB, Limits
from gpuobj.model.report import Analysis
from gpuobj.system.files import read_file, shown_path

FORMAT_VERSION: Final = 3
TABLES: Final = ("files", "objects", "kernels")
STATE: Final = "state"
STAGING: Final = "staging"
EMPTY: Final = "empty"
"""A part without rows, so that every table always has a file that gives its columns."""

Name = Annotated[str, Meta(pattern=r"\Apart-[0-9a-f]{16}\Z")]
InputState = tuple[int, bool]
"""An input's id, and whether its rows hold until the input changes."""


class Settings(Struct, frozen=True):
    """All that the rows depend on besides the inputs."""

    gpuobj: str
    analysis: Analysis
    scan: bool
    limits: Limits
    names_all_kernels: bool = False
    """Each code object's row has `kernel_names`, and unknown files were searched whole."""


class Seal(Struct, frozen=True, array_like=True):
    """What a file held when it was written."""

    size: int
    crc32: int

    @classmethod
    def of(cls, path: str) -> "Seal":
        with open(path, "rb") as file:
            crc32 = 0
            while piece := file.read(MIB):
                crc32 = zlib.crc32(piece, crc32)
            return cls(file.tell(), crc32)


class Part(Struct, frozen=True):
    name: Name
    files: int
    objects: int
    kernels: int
    failed: int
    partial: int
    named_errors: list[str]
    seals: dict[str, Seal] = {}
    """By folder. Format 1 has none."""

    @property
    def rows(self) -> int:
        return self.files + self.objects + self.kernels


class Origin(Struct, frozen=True):
    """The named paths, and the folder in which the relative ones start. Percent-encoded."""

    paths: list[str]
    base: str


class _Versioned(Struct):
    format_version: int


class Manifest(_Versioned):
    settings: Settings
    complete: bool = False
    """False from the first change that a run makes until its last."""
    anchors: list[str] = []
    """The named folders, and the mount points in them, that held files."""
    order: Name | None = None
    """The file in `state` that lists the inputs' ids in the order in which they were found."""
    parts: list[Part] = []
    empty_seals: dict[str, Seal] = {}
    order_seal: Seal | None = None
    origin: Origin | None = None
    date: datetime | None = None
    """When the latest run began to look at the files. An older index lacks this and `origin`."""

    @property
    def is_current(self) -> bool:
        return self.format_version == FORMAT_VERSION


def read_manifest(folder: str) -> Manifest:
    shown = shown_path(folder)
    try:
        data = read_file(os.path.join(folder, MANIFEST))
        version = msgspec.json.decode(data, type=_Versioned).format_version
        is_known = 1 <= version <= FORMAT_VERSION
        manifest = msgspec.json.decode(data, type=Manifest) if is_known else None
    except NotFoundError as error:
        raise NotFoundError(f"{shown}: no index is here; make one with `gpuobj index`") from error
    except GpuobjError as error:
        raise type(error)(f"{shown}: {error.message}") from error
    except (ValueError, RecursionError) as error:
        raise MalformedError(
            f"{shown}: {MANIFEST} is damaged ({error}); remove the folder and index again"
        ) from error
    if manifest is None:
        raise UnsupportedError(
            f"{shown}: this index has format {version}, and this gpuobj knows formats 1 to"
            f" {FORMAT_VERSION}; upgrade gpuobj, or index again into another folder"
        )
    return manifest


def file_name(place: str, name: str) -> str:
    return f"{name}.ids" if place == STATE else f"{name}.parquet"


def final_path(folder: str, place: str, name: str) -> str:
    return os.path.join(folder, place, file_name(place, name))


def staged_path(folder: str, place: str, name: str) -> str:
    return os.path.join(folder, STAGING, f"{name}.{place}")


def current_path(folder: str, place: str, name: str) -> str:
    """A run that was killed just after it wrote the manifest leaves listed files in staging."""
    staged = staged_path(folder, place, name)
    return staged if os.path.exists(staged) else final_path(folder, place, name)


def entries_of(folder: str, part: Part) -> Iterator[InputState]:
    path = current_path(folder, STATE, part.name)
    try:
        for number, holds in map(bytes.split, read_file(path).splitlines()):
            yield int(number), holds == b"1"
    except ValueError as error:
        raise MalformedError(f"{path} is damaged; remove it and index again") from error


def unfinished(folder: str) -> str:
    return (
        f"the last run of `gpuobj index` on {shown_path(folder)} has not finished, so files are"
        " missing; run it again"
    )
