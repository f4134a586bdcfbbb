"""Makes a snapshot of the records of binaries, or of a saved report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from sys import intern
from typing import NamedTuple

from gpuobj.analysis.diff.fingerprints import Fingerprints, build_facts, shortened
from gpuobj.analysis.diff.identity import RelativePaths
from gpuobj.analysis.diff.snapshot import (
    NO_FEATURES,
    FileFacts,
    ImageKey,
    KernelFacts,
    KernelResources,
    Snapshot,
    SymbolKey,
    Unread,
    build_of,
    key_of,
)
from gpuobj.engine.nodes import FileInfo, KernelNames, Node
from gpuobj.inventory.alternatives import EXTERNAL, Sorted, image_of, sort_code
from gpuobj.inventory.code_files import HOST_FORMATS, is_loose, moved_code_found, units_of
from gpuobj.inventory.records import (
    FileRecord,
    file_records,
    stored_bytes,
    why_kernels_may_be_missing,
)
from gpuobj.inventory.units import Unit
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS, is_foreign
from gpuobj.model.limitations import PROBLEMS, Limitations, codes_of, problems_in
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject, Report
from gpuobj.model.stable_names import stable_name


class _Kept(NamedTuple):
    """Of one code object."""

    kernels: Sequence[tuple[str, KernelResources, str | None]] = ()
    """Each with its features."""
    digests: Sequence[str | None] = ()
    symbols: Sequence[tuple[SymbolKey, str]] | None = None
    first_lines: Mapping[str, str] = {}
    with_dynamic_shared: Sequence[str] = ()


_NOTHING = _Kept()


class _Compactor:
    """Of a kernel, only its name and its resources are held, and equal ones only once."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._builds: dict[KernelResources, KernelResources] = {}

    def __call__(
        self, kernels: Sequence[Kernel], probed: Fingerprints | None = None
    ) -> _Kept | None:
        compact = list(map(self._compact, kernels))
        if probed:
            return _Kept(compact, *probed)
        return _Kept(compact, [shortened(k.code_sha256) for k in kernels]) if kernels else None

    def _compact(self, kernel: Kernel) -> tuple[str, KernelResources, str | None]:
        name = self._names.get(kernel.name)
        if name is None:
            name = self._names[kernel.name] = stable_name(kernel.name)
        build = build_of(kernel)
        return name, self._builds.setdefault(build, build), _features(kernel)


def _features(kernel: Kernel) -> str | None:
    if kernel.uses is None or "instructions-unknown" in codes_of(kernel.limitations):
        return None
    return intern(",".join(kernel.uses)) or NO_FEATURES


def _facts(record: FileRecord, *, include_relocatable: bool, has_moved_code: bool) -> FileFacts:
    rows = [row for row in record.objects if not (has_moved_code and row.kind == EXTERNAL)]
    readable = [row for row in rows if row.kind in KERNEL_KINDS]
    if not include_relocatable and not all(row.relocatable for row in readable):
        readable = [row for row in readable if not row.relocatable]
    code = sort_code(record, without_external=has_moved_code)
    facts = FileFacts(record.size, _stored(rows), gaps=_gaps(rows, readable))
    facts.gaps.update(Unread(text.code) for text in record.problems[:1])
    facts.units = [Unit(unit.images, unit.count, unit.is_pool) for unit in units_of(code)]
    facts.is_loose = is_loose(record) and bool(code.loose) and not code.containers
    facts.is_bare = record.format not in HOST_FORMATS
    for row in readable:
        _enter_object(facts, key_of(row), record.kept.get(row.id) or _NOTHING)
        facts.build.update((key_of(row), fact) for fact in build_facts(row.producer))
    _note_absences(facts, code, record)
    return facts


def _enter_object(facts: FileFacts, key: ImageKey, kept: _Kept) -> None:
    for (name, build, uses), digest in zip(kept.kernels, kept.digests, strict=True):
        if (kernel := facts.kernels.get(name)) is None:
            kernel = facts.kernels[name] = KernelFacts()
        kernel.builds[key, build] = kernel.builds.get((key, build), 0) + 1
        if digest:
            kernel.code.add((key, digest))
        if uses:
            kernel.uses.add((key, uses))
    for name, line in kept.first_lines.items():
        facts.first_lines.setdefault(name, line)
    facts.with_dynamic_shared.update(kept.with_dynamic_shared)
    if kept.symbols is None:
        facts.undigested.add(key)
    for symbol, digest in kept.symbols or ():
        facts.symbols.setdefault(symbol, set()).add((key, digest))


def _note_absences(facts: FileFacts, code: Sorted, record: FileRecord) -> None:
    slots = {name: kernel.slots for name, kernel in facts.kernels.items()}
    for members in code.containers:
        rows = [member.row for member in members if member.row]
        keys = frozenset(key_of(row) for row in rows if row.inspection == "complete")
        kept = (record.kept.get(row.id) or _NOTHING for row in rows)
        for name in {name for each in kept for name, _, _ in each.kernels if name in slots}:
            facts.kernels[name].absent |= keys - slots[name]


def _stored(rows: list[GpuObject]) -> dict[ImageKey, int]:
    sizes, stored = stored_bytes(rows), dict[ImageKey, float]()
    for row in rows:
        if row.id in sizes:
            stored[key_of(row)] = stored.get(key_of(row), 0) + sizes[row.id]
    return {key: round(size) for key, size in stored.items()}


def _gaps(rows: list[GpuObject], readable: list[GpuObject]) -> set[Unread]:
    gaps = set()
    for row in rows:
        if _is_foreign(row):
            continue
        if row.kind in CODE_KINDS - {"unknown"}:
            # Intermediate code beside compiled code is another form of the same kernels.
            if not readable:
                gaps.add(Unread("unsupported", key_of(row)))
        elif row.inspection in PROBLEMS:
            gaps.add(Unread(_first_problem(row.limitations) or row.inspection))
    for row in readable:
        if code := why_kernels_may_be_missing(row):
            gaps.add(Unread(code, key_of(row) if row.target else None))
    return gaps


def _is_foreign(row: GpuObject) -> bool:
    """A stored report did not read such code, which hides no kernel that gets a verdict."""
    return row.kind in CODE_KINDS and is_foreign(image_of(row).vendor)


def _first_problem(limitations: Limitations) -> str | None:
    return next((each.code for each in limitations if each.is_problem), None)


def of_records(
    found: Iterable[FileRecord], paths: RelativePaths, *, include_relocatable: bool
) -> Snapshot:
    snapshot = Snapshot(has_relocatable=include_relocatable)
    records = [record for record in found if record.objects or record.problems]
    moved = moved_code_found(records)
    uses: dict[str, int] = {}
    for record in records:
        facts = _facts(
            record, include_relocatable=include_relocatable, has_moved_code=record.path in moved
        )
        if facts.stored or facts.gaps:
            # A static library may hold several members of one name.
            path = first = paths.of(record.path)
            while path in snapshot.files:
                uses[first] = uses.get(first, 1) + 1
                path = f"{first}#{uses[first]}"
            snapshot.files[path] = facts
    return snapshot


def records_of(nodes: Iterable[Node[Fingerprints]]) -> list[FileRecord]:
    compact = _Compactor()
    return list(file_records(nodes, lambda node: compact(node.kernels, node.probed)))


def of_report(report: Report, *, include_relocatable: bool) -> Snapshot:
    name = NestedPath(report.artifact.path).name
    records = _records_of(report, name)
    snapshot = of_records(records, RelativePaths([name]), include_relocatable=include_relocatable)
    snapshot.lacks = frozenset({"stubs"})
    explained = any(gap.slot is None for file in snapshot.files.values() for gap in file.gaps)
    explained = explained or any(map(_is_foreign, report.objects))
    if report.coverage.discovery == "partial" and not explained:
        gap = Unread(_first_problem(report.limitations) or "partial")
        snapshot.files.setdefault(name, FileFacts()).gaps.add(gap)
    return snapshot


def _records_of(report: Report, name: str) -> Iterator[FileRecord]:
    kernels: dict[str, list[Kernel]] = {}
    for kernel in report.kernels:
        kernels.setdefault(kernel.object_id, []).append(kernel)
    compact = _Compactor()
    records = [
        FileRecord(FileInfo(NestedPath(name), format=report.format, size=report.artifact.file_size))
    ]
    holders: dict[str | None, FileRecord] = {None: records[0]}
    for row in report.objects:
        record = holders[row.parent_id]
        if row.kind in FILE_KINDS:
            path = (
                record.path.member(row.name) if row.kind == "member" and row.name else record.path
            )
            record = FileRecord(FileInfo(path, size=row.decoded_size), problems_in(row.limitations))
            records.append(record)
        else:
            # A report does not give a member's format. A bare one starts with its own kind.
            if record.format is None and not record.objects:
                is_bare = row.found_by == "declaration" and row.kind != "native-section"
                record.info.format = row.kind if is_bare else "elf"
            record.add(row, KernelNames.of(kernels.get(row.id, ())))
            record.kept[row.id] = compact(kernels.get(row.id, ()))
        holders[row.id] = record
    yield from records
