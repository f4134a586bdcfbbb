"""Makes a snapshot of binaries as they are read, or of a saved report."""

from collections.abc import Iterable, Sequence

from gpuobj.analysis.diff.identity import RelativePaths, stable_name
from gpuobj.analysis.diff.snapshot import (
    FileFacts,
    Gap,
    ImageKey,
    KernelFacts,
    KernelResources,
    Snapshot,
    build_of,
)
from gpuobj.engine.coverage import FileCoverage
from gpuobj.engine.reading import Reading
from gpuobj.engine.tasks import Source
from gpuobj.gpus.image import SYCL
from gpuobj.inventory.units import alternatives_in, image_of, units_of
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import PROBLEMS, code_of, is_problem
from gpuobj.model.report import GpuObject, Report

NOT_DECODED = "not-decoded"
_HIDES_KERNELS = ("kernel-coverage-unknown", "truncated", "metadata-missing")


class _Collector:
    """One file's objects and kernels. Of a kernel, only its name and its build are held."""

    def __init__(self, path: str, size: int | None) -> None:
        self.path = path
        self.facts = FileFacts(size)
        self._rows: list[GpuObject] = []
        self._kernels: dict[str, list[tuple[str, KernelResources]]] = {}
        self._names: dict[str, str] = {}
        self._builds: dict[KernelResources, KernelResources] = {}

    def add(self, row: GpuObject, kernels: Sequence[Kernel]) -> None:
        self._rows.append(row)
        if kernels:
            self._kernels[row.id] = [self._compact(kernel) for kernel in kernels]

    def _compact(self, kernel: Kernel) -> tuple[str, KernelResources]:
        name = self._names.get(kernel.name)
        if name is None:
            name = self._names[kernel.name] = stable_name(kernel.name)
        build = build_of(kernel)
        return name, self._builds.setdefault(build, build)

    def finish(self, *, include_relocatable: bool) -> FileFacts:
        rows, facts = self._rows, self.facts
        readable = [row for row in rows if row.kind in KERNEL_KINDS]
        if not include_relocatable and not all(row.relocatable for row in readable):
            readable = [row for row in readable if not row.relocatable]
        facts.stored = _stored_bytes(rows)
        facts.gaps |= _gaps(rows, readable)
        counts = {row.id: 0 for row in rows if row.inspection == "complete"}
        facts.units = units_of(rows, counts | {at: len(each) for at, each in self._kernels.items()})
        for row in readable:
            self._enter_kernels(row)
        self._note_absences()
        return facts

    def _enter_kernels(self, row: GpuObject) -> None:
        slot, kernels = _slot(row), self.facts.kernels
        for name, build in self._kernels.get(row.id, ()):
            if name not in kernels:
                kernels[name] = KernelFacts()
            builds, key = kernels[name].builds, (slot, build)
            builds[key] = builds.get(key, 0) + 1

    def _note_absences(self) -> None:
        for unit in alternatives_in(self._rows):
            if unit.id is None:
                continue
            slots = frozenset(_slot(row) for row in unit.objects if row.inspection == "complete")
            names = {name for row in unit.objects for name, _ in self._kernels.get(row.id, ())}
            for name in names & self.facts.kernels.keys():
                kernel = self.facts.kernels[name]
                kernel.absent |= slots - kernel.slots


def _slot(row: GpuObject) -> ImageKey:
    return ImageKey(row.kind, row.target, row.relocatable)


def _stored_bytes(rows: list[GpuObject]) -> dict[ImageKey, int]:
    """Code in a compressed container gets its share of what the container takes."""
    ratios: dict[str | None, float] = {}
    stored: dict[ImageKey, float] = {}
    for row in rows:
        ratio = ratios.get(row.parent_id, 1.0)
        if row.kind in CODE_KINDS:
            stored[_slot(row)] = stored.get(_slot(row), 0) + row.encoded_size * ratio
        elif row.compression != "none" and row.decoded_size:
            ratios[row.id] = ratio * row.encoded_size / row.decoded_size
        else:
            ratios[row.id] = ratio
    return {slot: round(size) for slot, size in stored.items()}


def _gaps(rows: list[GpuObject], readable: list[GpuObject]) -> set[Gap]:
    gaps = set()
    for row in rows:
        if _is_sycl(row):
            continue
        if row.kind in CODE_KINDS - {"unknown"}:
            # Intermediate code beside compiled code is another form of the same kernels.
            if not readable:
                gaps.add(Gap("unsupported", _slot(row)))
        elif row.inspection in PROBLEMS:
            gaps.add(Gap(_first_problem(row.limitations) or row.inspection))
    for row in readable:
        if code := _why_kernels_may_be_missing(row):
            gaps.add(Gap(code, _slot(row) if row.target else None))
    return gaps


def _is_sycl(row: GpuObject) -> bool:
    """Such code is not read, yet hides no CUDA or HIP kernel."""
    return image_of(row).target == SYCL


def _why_kernels_may_be_missing(row: GpuObject) -> str | None:
    if row.inspection in ("inventory", "not-selected"):
        return NOT_DECODED
    if row.inspection == "partial":
        return next((c for c in map(code_of, row.limitations) if c in _HIDES_KERNELS), None)
    return None if row.inspection == "complete" else row.inspection


def _first_problem(limitations: Iterable[str]) -> str | None:
    return next(map(code_of, filter(is_problem, limitations)), None)


def _snapshot(collectors: Iterable[_Collector], *, include_relocatable: bool) -> Snapshot:
    snapshot = Snapshot(has_relocatable=include_relocatable)
    uses: dict[str, int] = {}
    for collector in collectors:
        facts = collector.finish(include_relocatable=include_relocatable)
        if facts.stored or facts.gaps:
            # A static library may hold several members of one name.
            path = collector.path
            while path in snapshot.files:
                uses[collector.path] = uses.get(collector.path, 1) + 1
                path = f"{collector.path}#{uses[collector.path]}"
            snapshot.files[path] = facts
    return snapshot


def of_binaries(
    reading: Reading, sources: list[Source], paths: RelativePaths, *, include_relocatable: bool
) -> Snapshot:
    collectors: dict[FileCoverage, _Collector] = {}

    def collector_of(file: FileCoverage) -> _Collector:
        if file not in collectors:
            size = None if file.info.is_archive else file.info.size
            collectors[file] = _Collector(paths.of(file.info.path), size)
        return collectors[file]

    for node in reading.nodes(sources):
        if node.object and not node.file:
            collector_of(reading.tracker.current).add(node.object, node.kernels)
    for file in reading.tracker.files:
        if code := file.error.code if file.error else _first_problem(file.info.limitations):
            collector_of(file).facts.gaps.add(Gap(code))
    return _snapshot(collectors.values(), include_relocatable=include_relocatable)


def of_report(report: Report, *, include_relocatable: bool) -> Snapshot:
    kernels: dict[str, list[Kernel]] = {}
    for kernel in report.kernels:
        kernels.setdefault(kernel.object_id, []).append(kernel)
    # The report may come from another system, with another separator.
    name = (report.artifact.path or "-").replace("\\", "/").rpartition("/")[2]
    paths = RelativePaths([name])
    root = _Collector(name, report.artifact.file_size)
    owners: dict[str | None, tuple[str, _Collector]] = {None: (name, root)}
    for row in report.objects:
        path, collector = owners[row.parent_id]
        if row.kind not in FILE_KINDS:
            collector.add(row, kernels.get(row.id, ()))
        else:
            path = f"{path}!{row.name}" if row.kind == "member" and row.name else path
            collector = _Collector(paths.of(path), row.decoded_size)
            if row.inspection in PROBLEMS:
                collector.facts.gaps.add(Gap(_first_problem(row.limitations) or row.inspection))
        owners[row.id] = path, collector
    collectors = dict.fromkeys(collector for _, collector in owners.values())
    snapshot = _snapshot(collectors, include_relocatable=include_relocatable)
    explained = any(gap.slot is None for file in snapshot.files.values() for gap in file.gaps)
    explained = explained or any(map(_is_sycl, report.objects))
    if report.coverage.discovery == "partial" and not explained:
        gap = Gap(_first_problem(report.limitations) or "partial")
        snapshot.files.setdefault(name, FileFacts()).gaps.add(gap)
    return snapshot
