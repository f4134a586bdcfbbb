"""The complete report on one file."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Unpack, get_args

from gpuobj.analysis.report.spooled import SpooledKernels
from gpuobj.analysis.report.storage import json_pieces, require_fit
from gpuobj.analysis.rows.objects import TreeFilter
from gpuobj.binary.region import Region
from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.digest import GradualDigest, check_spelling, verified_digest
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Selection
from gpuobj.engine.sources import Input, Source, is_one_input, pinned
from gpuobj.formats.needs import Needs
from gpuobj.inventory.answers import file_statuses, selection_of, unmatched_selectors
from gpuobj.inventory.keywords import ExpectedDigest
from gpuobj.model.errors import GpuobjError, RequestError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.limits import Limits
from gpuobj.model.names import with_types
from gpuobj.model.options import Option, Words, option
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import (
    SCHEMA_VERSION,
    Analysis,
    Artifact,
    GpuObject,
    PartialReport,
    PtxArtifact,
    Report,
    UnverifiedArtifact,
)

_MOST_FILE_LIMITATIONS = 24
_LONGEST_LIMITATION = 400
_CAVEATS = {
    None: limitation(
        "discovery-scope",
        "code that is encrypted, has no signature or is generated at run time is not found",
    ),
    "any": limitation(
        "static-resources",
        "resources are as compiled; dynamic shared memory and launch sizes are not in the file",
    ),
    "cuda-elf-metadata": limitation(
        "cubin-parameters", "cubins record no parameter names, types or area alignment"
    ),
    "ptx-declarations": limitation(
        "ptx-declarations",
        "PTX is not compiled yet: its registers are virtual, its stack, spills and code size are"
        " unknown, and its shared bytes count only what an entry itself declares",
    ),
}
_INTEGRITY = limitation(
    "integrity", "compressed fatbin entries carry no checksum, so decoded does not mean intact"
)


def inspect(
    source: Input,
    *,
    analysis: Annotated[
        Analysis,
        Option(
            "An inventory lists objects and targets; `kernels` also decodes the selected objects."
        ),
    ] = "inventory",
    targets: Annotated[
        Words | None,
        Option("Decode only these targets, such as sm_90, gfx90a, or compute_90 for PTX.", "T"),
    ] = None,
    object_ids: Annotated[
        Words | None, Option("Decode only these objects. It needs the file's SHA-256 too.", "ID")
    ] = None,
    expected_sha256: ExpectedDigest = None,
    **options: Unpack[ReadOptions],
) -> Report:
    """Report on one file. Objects that are not selected keep their rows and ids."""
    selection = selection_of(targets or (), object_ids=object_ids or ())
    report = _observe(source, Request(analysis, selection, Needs()), expected_sha256, options, [])
    require_fit(report, options.get("limits") or Limits())
    return report


def print_report(
    write: Callable[[bytes], None],
    source: Input,
    *,
    analysis: Analysis,
    targets: Words | None,
    object_ids: Words | None,
    expected_sha256: str | None,
    **options: Unpack[ReadOptions],
) -> Limitations:
    """Writes what `inspect` gives as compact JSON, without holding the kernels in memory."""
    selection = selection_of(targets or (), object_ids=object_ids or ())
    request = Request[None](analysis, selection, Needs())
    with ExitStack() as resources:
        kernels = SpooledKernels(resources)
        report = _observe(source, request, expected_sha256, options, kernels)
        for piece in json_pieces(report, kernels=kernels.json()):
            write(piece)
    return report.limitations


def _observe(
    source: Input,
    request: Request[None],
    expected_sha256: str | None,
    options: ReadOptions,
    kernels: list[Kernel] | SpooledKernels,
) -> Report:
    _check_request(source, request.analysis, request.selection, expected_sha256)
    with Reading(request, options) as reading:
        [found] = reading.find(source, folders=False)
        observation = _Observation(found, request.analysis, reading.tracker, kernels)
        try:
            with pinned(found) as contents:
                return _read(reading, observation, contents, expected_sha256)
        except GpuobjError as error:
            if found.shown and not isinstance(error, RequestError):
                error.args = (f"{found.shown}: {error.message}",)
            error.partial = observation.partial()
            raise


def _check_request(
    source: Input, analysis: str, selection: Selection, expected_sha256: str | None
) -> None:
    if not is_one_input(source):
        raise RequestError("a report describes one file: give one path, or bytes")
    if analysis not in get_args(Analysis):
        raise RequestError(f"analysis is inventory or kernels, not {analysis!r}")
    if selection.object_ids and expected_sha256 is None:
        raise RequestError(
            f"{option('object_ids')} needs {option('expected_sha256')}, since ids belong to one"
            " exact file"
        )
    check_spelling(expected_sha256)


class _Observation:
    """The three lists as they grow."""

    def __init__(
        self,
        source: Source,
        analysis: Analysis,
        tracker: CoverageTracker,
        kernels: list[Kernel] | SpooledKernels,
    ) -> None:
        self.source = source
        self.analysis = analysis
        self.tracker = tracker
        self.objects: list[GpuObject] = []
        self.kernels = kernels
        self.ptx_artifacts: list[PtxArtifact] = []
        self.representations: set[str] = set()

    def limitations(self) -> Limitations:
        """What went wrong, so that a summary shows it too; then what always holds."""
        lines = []
        for status in file_statuses(self.tracker):
            member = NestedPath.parse(status.path, self.source.shown).inside
            for each in status.limitations:
                text = f"{each.text} [{member}]" if member else each.text
                lines.append(each.reworded(text[: _LONGEST_LIMITATION - len(each.code) - 2]))
        # Damage decides the exit status, so it must not be among the lines that are cut.
        lines.sort(key=lambda each: not each.is_damage)
        kinds = {None, "any", *self.representations} if self.representations else {None}
        lines = lines[:_MOST_FILE_LIMITATIONS] + [_CAVEATS[key] for key in _CAVEATS if key in kinds]
        if any(row.sha256 and row.raw_flags and row.compression != "none" for row in self.objects):
            lines.append(_INTEGRITY)
        return lines

    def partial(self) -> PartialReport | None:
        if not self.objects:
            return None
        root = self.tracker.files[0]
        return PartialReport(
            artifact=UnverifiedArtifact(self.source.shown, root.info.size),
            analysis=self.analysis,
            objects=self.objects,
            kernels=list(self.kernels),
            ptx_artifacts=self.ptx_artifacts,
            coverage=self.tracker.coverage(root, interrupted=True),
            limitations=self.limitations(),
        )


def _read(
    reading: Reading[object], seen: _Observation, contents: Region, expected_sha256: str | None
) -> Report:
    source, selection = seen.source, reading.plan.request.selection
    digest = expected_sha256 and verified_digest(contents, expected_sha256, reading.tick)
    tree, gradual = TreeFilter[GpuObject](), GradualDigest(contents)
    for node in reading.nodes([source]):
        if node.object:
            seen.objects += tree.release(node.object)
        if node.kernels:
            for kernel in node.kernels:
                # PTX declares types of its own, such as `u64`, and those are what its text says.
                if kernel.parameters and not any(each.type for each in kernel.parameters):
                    kernel.parameters = with_types(kernel.parameters, kernel.demangled_name)
            seen.kernels.extend(node.kernels)
            seen.representations.add(node.kernels[0].representation)
            if not digest:
                gradual.advance()
        if node.ptx:
            seen.ptx_artifacts.append(node.ptx)
    root = reading.tracker.files[0]
    if root.error:
        raise root.error.as_error(None)
    digest = digest or gradual.finish(reading.tick)
    if unknown := selection.object_ids - {row.id for row in seen.objects}:
        raise RequestError(f"object_ids: there is no object {min(unknown)!r} in this file")
    return Report(
        SCHEMA_VERSION,
        Artifact(source.shown, contents.size, digest, bytes_read=contents.size),
        root.info.format or "unknown",
        seen.analysis,
        seen.objects,
        seen.kernels if isinstance(seen.kernels, list) else [],
        seen.ptx_artifacts,
        reading.tracker.coverage(root),
        unmatched_selectors(reading.tracker, selection.targets) + seen.limitations(),
    )
