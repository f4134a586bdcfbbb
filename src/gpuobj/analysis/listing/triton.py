"""The launch that Triton records beside each kernel in its cache."""

import json
import os
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Visit
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.file_facts import start_of
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.paths import NestedPath
from gpuobj.system.files import Roots

_LARGEST_FILE = 1 << 20
_TRITONS_OWN_KEYS = frozenset({"num_warps", "num_stages", "num_ctas", "triton_version"})


class TritonLaunch(Struct, frozen=True):
    """All of a Triton kernel's shared memory is dynamic, so its code object records none."""

    name: str
    shared: Annotated[int, Meta(ge=0)]
    num_warps: Annotated[int, Meta(ge=1, le=32)]


class Unreadable(Struct, frozen=True):
    why: str


Record = TritonLaunch | Unreadable | None
"""None if there is no JSON file, or it is another program's."""


def may_have_record(path: NestedPath) -> bool:
    return path.name.endswith((".cubin", ".hsaco"))


def record_path(path: NestedPath) -> NestedPath:
    return path.with_suffix(".json")


class TritonRecords:
    """Finds the record beside a code object, in a folder or in an archive among the sources."""

    def __init__(self, sources: list[Source], options: ReadOptions) -> None:
        self._sources, self._options = sources, options
        self._roots = Roots(options.get("roots"))
        self._on_disk = lru_cache(maxsize=16)(self._read_file)
        self._in_archive = lru_cache(maxsize=1)(self._read_archive)

    def beside(self, path: NestedPath) -> Record:
        if not may_have_record(path):
            return None
        if path.members:
            return self._in_archive(path.input).get(record_path(path))
        return self._on_disk(str(record_path(path)))

    def _read_file(self, record: str) -> Record:
        may_look = self._roots.allow(os.path.realpath(os.path.dirname(record)))
        if not may_look or not os.path.lexists(record) or os.path.isdir(record):
            return None
        record = os.path.realpath(record)
        if not self._roots.allow(record):
            return Unreadable("it is a link to outside the folders that may be read")
        if not os.path.isfile(record):
            return Unreadable("it is a dangling link, or not a regular file")
        try:
            with open(record, "rb") as file:
                return _parsed(file.read(_LARGEST_FILE + 1))
        except OSError as error:
            return Unreadable(error.strerror or str(error))

    def _read_archive(self, archive: str | None) -> dict[NestedPath, Record]:
        sources = [each for each in self._sources if each.shown == archive]
        with Reading(Request(probe=_member_record), {**self._options, "progress": None}) as reading:
            return {node.holder.path: node.probed for node in reading.nodes(sources) if node.probed}


def _member_record(visit: Visit) -> Record:
    row = visit.object
    if row is None or row.kind != "member" or not (row.name or "").endswith(".json"):
        return None
    try:
        return _parsed(start_of(visit, _LARGEST_FILE + 1))
    except CONTENT_ERRORS as error:
        return Unreadable(error.message)


def _parsed(data: bytes) -> Record:
    if len(data) > _LARGEST_FILE:
        return Unreadable(f"it is larger than {_LARGEST_FILE >> 20} MiB")
    try:
        record = json.loads(data)
        if not isinstance(record, dict) or _TRITONS_OWN_KEYS.isdisjoint(record):
            return None
        return msgspec.convert(record, TritonLaunch, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        return Unreadable(str(error))
