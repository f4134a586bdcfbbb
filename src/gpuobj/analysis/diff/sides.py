"""Opens a side: binaries, a saved report or a baseline, told apart by their content."""

import json
import os
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.analysis.diff import capture
from gpuobj.analysis.diff.answer import Form
from gpuobj.analysis.diff.baseline import MAGIC
from gpuobj.analysis.diff.baseline_parser import parse_baseline
from gpuobj.analysis.diff.fingerprints import Fingerprints, fingerprints_of
from gpuobj.analysis.diff.identity import RelativePaths
from gpuobj.analysis.diff.snapshot import Snapshot
from gpuobj.analysis.report.storage import load_report
from gpuobj.binary.region import Region
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Selection
from gpuobj.engine.sources import STANDARD_INPUT, Input, Inputs, Source, as_list, pinned
from gpuobj.formats.needs import Needs
from gpuobj.inventory.answers import (
    FileCounts,
    FileStatus,
    file_counts,
    file_statuses,
    raise_if_nothing_read,
)
from gpuobj.inventory.records import FileRecord
from gpuobj.model.errors import MalformedError, RequestError, naming
from gpuobj.model.limits import Limits
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import option
from gpuobj.system.files import shown_path

_NEEDS = Needs(
    sources=False, digests=False, ptx_text=False, demangling=False, stubs=True, whole_search=True
)
_HEAD_BYTES = 256


class Opened(NamedTuple):
    snapshot: Snapshot
    form: Form
    files: list[FileStatus]
    counts: FileCounts


def request_for(selection: Selection, *, features: bool) -> Request[Fingerprints]:
    """Features cost a look at every instruction, and for AMD's a run of llvm-objdump."""
    needs = replace(_NEEDS, features=features)
    return Request("kernels", selection, needs, probe=fingerprints_of, linkage="of-gpu-code")


def open_side(
    inputs: list[Input],
    request: Request[Fingerprints],
    options: ReadOptions,
    *,
    include_relocatable: bool = False,
) -> Opened:
    if not inputs:
        raise RequestError("no input is given")
    with Reading(request, options) as reading:
        sources = reading.find(inputs)
        if len(inputs) == 1 and len(sources) == 1 and sources[0].named and not sources[0].error:
            with naming(sources[0].shown), pinned(sources[0]) as contents:
                saved = _open_saved(contents, reading.plan.limits, include_relocatable)
            if saved:
                return saved
        return read_binaries(reading, inputs, sources, include_relocatable=include_relocatable)[0]


def read_binaries(
    reading: Reading[Fingerprints],
    inputs: list[Input],
    sources: list[Source],
    *,
    include_relocatable: bool = False,
) -> tuple[Opened, list[FileRecord]]:
    records, tracker = capture.records_of(reading.nodes(sources)), reading.tracker
    raise_if_nothing_read(tracker)
    paths = RelativePaths([_shown(each) for each in inputs])
    snapshot = capture.of_records(records, paths, include_relocatable=include_relocatable)
    return Opened(snapshot, "binaries", file_statuses(tracker), file_counts(tracker)), records


def require_one_standard_input(old: Inputs, new: Inputs) -> None:
    if all(STANDARD_INPUT in as_list(each) for each in (old, new)):
        raise RequestError("only one side can be standard input")


def require_binaries(sources: list[Source]) -> None:
    if len(sources) == 1 and sources[0].named and not sources[0].error:
        with naming(sources[0].shown), pinned(sources[0]) as contents:
            if _start_of(contents)[0].startswith((MAGIC, "{")):
                raise RequestError("a baseline or a report holds no instructions; give the binary")


def _shown(each: Input) -> str:
    return shown_path(os.fspath(each)) if isinstance(each, str | os.PathLike) else STANDARD_INPUT


def _open_saved(contents: Region, limits: Limits, include_relocatable: bool) -> Opened | None:
    start, encoding = _start_of(contents)
    if not start.startswith((MAGIC, "{")):
        return None
    # It is held in memory whole, as a code object is.
    limits.check("object_bytes", contents.size, "bytes of a report or baseline")
    data, no_files = contents.read_all(), FileCounts(0, 0, 0)
    if start.startswith("{"):
        snapshot = capture.of_report(load_report(data), include_relocatable=include_relocatable)
        return Opened(snapshot, "report", [], no_files)
    snapshot = parse_baseline(data.decode(encoding, "replace").lstrip())
    try:
        name_pattern(snapshot.filter.name)
    except RequestError as error:
        raise MalformedError(f"in the baseline, {error.message}") from error
    if include_relocatable and not snapshot.has_relocatable:
        raise RequestError(
            "this baseline has no relocatable copies; save it again with"
            f" {option('include_relocatable')}"
        )
    return Opened(snapshot, "baseline", [], no_files)


def _start_of(contents: Region) -> tuple[str, str]:
    """The first characters, and the encoding that they are in."""
    head = bytes(contents.read(0, min(contents.size, _HEAD_BYTES), "the start of the file"))
    encoding = json.detect_encoding(head)
    return head.decode(encoding, "replace").lstrip(), encoding
