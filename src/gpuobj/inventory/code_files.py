"""From records to what gets a verdict: a file with its units, or a folder of loose code."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from gpuobj.binary.dynamic import symbol_key
from gpuobj.formats.cut_record import RecordedCut
from gpuobj.formats.hosts.linkage import ARM, Linkage
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.path_targets import TARGET_AS_WORD, TARGET_IN_NAME
from gpuobj.gpus.targets import selector_for
from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.alternatives import HOLDS, Member, Sorted, sort_code
from gpuobj.inventory.answers import FileStatus
from gpuobj.inventory.cuts import Deletion, RecordedCuts, how_pruned
from gpuobj.inventory.device_link import left_out_of_link, with_their_link
from gpuobj.inventory.moved_code import Archives
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.serving import portions
from gpuobj.inventory.units import (
    KernelGroup,
    Unit,
    container_unit,
    container_units,
    images_of,
    merged,
    pools,
)
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import Limitations, problems_in
from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName

MOVED_OUT = "external-code"
_KPACK = "kpack"
LOOSE_FORMATS = CODE_KINDS | HOLDS.keys()
HOST_FORMATS = ("elf", "pe", "coff")
_MOST_PROBLEMS = 5


class CodeFile(Struct):
    path: NestedPath
    """A folder, where several files of loose code make up one pool."""
    units: list[Unit]
    problems: Limitations = []
    """What could not be read."""
    targets: set[str] = set()
    """The selectors of all its code that names a GPU."""
    linkage: Linkage | None = None
    has_moved_code: bool = False
    """Its units are those of the kpack archives that it refers to."""
    is_folder: bool = False
    knows_stubs: bool = False
    knows_registrations: bool = False
    cuts: list[RecordedCut] = []
    package: PackageName | None = None
    exported: dict[str, tuple[Image, ...]] = {}
    """The kernels whose names its host exports, with the images that hold each."""

    @property
    def images(self) -> Iterator[Image]:
        return (image for unit in self.units for image in unit.images)

    @property
    def lacks_device_link(self) -> bool:
        return self.linkage is not None and self.linkage.lacks_device_link

    @property
    def is_link_only(self) -> bool:
        others = [image for image in self.images if not _is_linker_input(image)]
        is_mixed = any(map(_is_linker_input, self.images))
        return all(is_mixed and image.code_kind.joins_linker_input for image in others)

    def concerns(self, gpu: Gpu) -> bool:
        return any(unit.concerns(gpu) for unit in self.units)

    def pruning_against(self, gpu: Gpu) -> str | None:
        """Such as `pruned for the RTX 3090`, if that cost this GPU kernels."""
        found = portions(self.units, gpu) if self.cuts else []
        return how_pruned(self.cuts, gpu, lacks_kernels=any(p.fit.verdict == "no" for p in found))


def _is_linker_input(image: Image) -> bool:
    return image.relocatable or image.code_kind.is_linker_input


class CondensedRecord(FileRecord):
    """With `code`, its `objects` are only a sample: one of each sort, and all with limitations."""

    code: CodeFile | None = None
    declared: int = 0

    def declared_images(self) -> int:
        return self.declared


def condensed_record(record: FileRecord) -> CondensedRecord:
    """Only a host whose code is all its own can be judged without the files around it."""
    whole = CondensedRecord(**asdict(record), declared=record.declared_images())
    is_joined = (record.linkage and record.linkage.moved_code) or static_library_of(record.path)
    if record.format not in HOST_FORMATS or is_joined or not record.objects:
        return whole
    code = replace(code_file(JoinedCode([record], sort_code(record))), linkage=None)
    sorts = {
        (
            row.kind,
            row.target,
            row.inspection,
            row.id if problems_in(row.limitations) else None,
            *row.limitations,
        ): row
        for row in record.objects
    }
    return replace(whole, objects=list(sorts.values()), kernels={}, code=code)


def wrong_cpu(linkage: Linkage | None, gpu: Gpu) -> str | None:
    """The host's CPU, if no system with this GPU has one like it."""
    cpu = linkage.cpu if linkage else None
    return cpu if cpu not in (None, ARM, "arm") and gpu.needs_arm_cpu else None


def is_never_loaded(path: NestedPath) -> bool:
    """An object file, alone or in a static library."""
    return path.name.endswith((".o", ".obj")) or any(map(_is_static_library, path.archives))


def static_library_of(path: NestedPath) -> NestedPath | None:
    return path.archive if path.archive and _is_static_library(path.archive) else None


def _is_static_library(path: NestedPath) -> bool:
    return path.name.endswith((".a", ".lib"))


def counting_files(files: Sequence[CodeFile], named: Container[NestedPath]) -> list[CodeFile]:
    """Input to a linker may be there for others to link, so beside other code it is left out.

    That is unless its path is `named`. Bitcode without a target may not even be for a GPU.
    """
    has_other_code = not all(file.is_link_only for file in files)

    def counts(file: CodeFile) -> bool:
        if file.lacks_device_link or not file.is_link_only:
            return True
        is_named = (static_library_of(file.path) or file.path) in named
        return (is_named or not has_other_code) and any(image.target for image in file.images)

    return list(filter(counts, files))


class JoinedCode(NamedTuple):
    """The code that gets one verdict, wherever it lies."""

    records: list[FileRecord]
    """One file, the files of a pool, or the objects of a static library with their device link."""
    code: Sorted
    is_pool: bool = False
    has_moved_code: bool = False


def joined_code(records: Iterable[FileRecord]) -> Iterator[JoinedCode]:
    """Each file at once. Loose code, and libraries whose code was moved out, wait for the end."""
    archives, moved = Archives(), []
    folders: dict[object, list[tuple[FileRecord, list[Member]]]] = {}
    for joined in _by_file(record for record in records if record.objects or record.problems):
        record, code = joined.records[0], joined.code
        if record.linkage and record.linkage.moved_code:
            moved.append(record)
            continue
        if len(joined.records) == 1 and is_loose(record) and code.loose:
            key = id(record) if record.info.named else pool_key(record.path)
            folders.setdefault(key, []).append((record, code.loose))
            archives.add(record.path, code.loose if record.format == _KPACK else [])
            code = code._replace(loose=[])
        yield joined._replace(code=code)
    yield from (_with_moved_code(record, archives) for record in moved)
    for files in folders.values():
        left = [(r, [m for m in loose if not archives.is_claimed(m)]) for r, loose in files]
        if left := [(record, loose) for record, loose in left if loose]:
            yield _pooled(left)


def _by_file(records: Iterable[FileRecord]) -> Iterator[JoinedCode]:
    for library, group in groupby(records, lambda record: static_library_of(record.path)):
        apart: Iterable[JoinedCode] = (JoinedCode([record], sort_code(record)) for record in group)
        if library:
            apart = list(apart)
            if whole := with_their_link([each.code for each in apart]):
                apart = [JoinedCode([each.records[0] for each in apart], whole)]
        yield from apart


def _pooled(files: list[tuple[FileRecord, list[Member]]]) -> JoinedCode:
    """A program can pick a file for its GPU only by a target in the file's path."""
    members = []
    for record, loose in files:
        is_common = len(files) > 1 and not TARGET_IN_NAME.search(str(record.path))
        members += [replace(each, is_common=True) for each in loose] if is_common else loose
    return JoinedCode([record for record, _ in files], Sorted([], members, []), is_pool=True)


def _with_moved_code(record: FileRecord, archives: Archives) -> JoinedCode:
    assert record.linkage is not None
    assert record.linkage.moved_code is not None
    found = archives.claim(record.path, record.linkage.moved_code)
    code = sort_code(record, without_external=found is not None)
    code.containers.extend(found or ())
    return JoinedCode([record], code, has_moved_code=found is not None)


def code_files(records: Iterable[FileRecord]) -> tuple[list[CodeFile], list[Deletion]]:
    """Files without kernels or problems are left out. A deletion may have left no file at all."""
    cuts = RecordedCuts()
    found = [
        (code_file(joined), [record.info for record in joined.records], joined.is_pool)
        for joined in joined_code(cuts.noting(records))
    ]
    deletions, by_pool = cuts.deletions(), dict[str, list[RecordedCut]]()
    for each in deletions:
        by_pool.setdefault(pool_key(each.path).unpacked, []).extend(each.cuts)
    for file, parts, is_pool in found:
        beside = by_pool.get(pool_key(parts[0].path).unpacked, []) if is_pool else []
        file.cuts = list(dict.fromkeys([*cuts.of(parts), *beside]))
        packages = {each.package for each in parts}
        file.package = packages.pop() if len(packages) == 1 else None
    return [file for file, _, _ in found if file.units], deletions


def moved_code_found(records: Sequence[FileRecord]) -> set[NestedPath]:
    """The paths of the libraries whose kpack archives are among the records."""
    hosts = [record for record in records if record.linkage and record.linkage.moved_code]
    archives = [record for record in records if hosts and record.format == _KPACK]
    files, _ = code_files(hosts + archives)
    return {file.path for file in files if file.has_moved_code}


def with_moved_code_found(statuses: list[FileStatus], files: list[CodeFile]) -> list[FileStatus]:
    """A reading calls moved code missing, since it sees one file at a time."""
    found = {file.path.shown for file in files if file.has_moved_code}
    return [_found(status) if status.path in found else status for status in statuses]


def _found(status: FileStatus) -> FileStatus:
    rest = [text for text in status.limitations if text.code != MOVED_OUT]
    if problems_in(rest):
        return replace(status, limitations=rest)
    return replace(
        status, limitations=rest, coverage=replace(status.coverage, discovery="complete")
    )


def is_loose(record: FileRecord) -> bool:
    """Whether a program opens the file by name, so that its neighbours are its alternatives."""
    return record.format in LOOSE_FORMATS or (
        record.format not in HOST_FORMATS and len(record.objects) == 1
    )


def pool_key(path: NestedPath) -> NestedPath:
    """The folder. Those that differ only in a target, such as `gfx942` and `gfx950`, are one."""
    return path.folder.renamed(partial(TARGET_AS_WORD.sub, "*"))


def units_of(code: Sorted) -> list[Unit]:
    return merged([*container_units(code), *pools(code.loose)])


def code_file(joined: JoinedCode) -> CodeFile:
    records, code = joined.records, joined.code
    if isinstance(records[0], CondensedRecord) and records[0].code:
        return replace(records[0].code, linkage=records[0].linkage)
    members = list(code.members)
    kernels = [member.kernels for member in members if member.kernels]
    file = CodeFile(
        _path_of(joined),
        units_of(code),
        _problems(records),
        targets_of({member.image for member in members}),
        has_moved_code=joined.has_moved_code,
        is_folder=joined.is_pool and len(records) > 1,
        knows_stubs=any(each.stubs is not None for each in kernels),
        knows_registrations=any(each.unregistered is not None for each in kernels),
    )
    if joined.is_pool:
        return file
    file.linkage = records[0].linkage
    if file.linkage and file.linkage.dynamic:
        file.exported = _exported(code, file.linkage.dynamic.exported_keys())
    if file.lacks_device_link:
        file.units += merged(map(_unit_of_input, left_out_of_link(code)))
    if any(record.problems for record in records):
        unlisted = (Image.stand_in("unlisted", None),)
        file.units.append(Unit(unlisted, groups=[KernelGroup(unlisted)], uncounted=1))
    if joined.has_moved_code:
        file.problems = [text for text in file.problems if text.code != MOVED_OUT]
    return file


def _exported(code: Sorted, keys: frozenset[int]) -> dict[str, tuple[Image, ...]]:
    found: dict[str, tuple[Image, ...]] = {}
    for members in code.containers:
        names = max((each.names or () for each in members), key=len)
        # The compiler's launch stubs are C++ functions. Two plain names may be anything.
        if exported := [name for name in names if name[:2] == "_Z" and symbol_key(name) in keys]:
            found |= dict.fromkeys(exported, images_of(members))
    return found


def _unit_of_input(members: list[Member]) -> Unit:
    """Even without kernels, it keeps its library from loading."""
    images = images_of(members)
    return container_unit(members) or Unit(images, groups=[KernelGroup(images)], uncounted=1)


def _path_of(joined: JoinedCode) -> NestedPath:
    records = joined.records
    if len(records) == 1:
        return records[0].path
    if not joined.is_pool:
        return records[0].path.archive or records[0].path
    folders = {record.path.folder for record in records}
    return folders.pop() if len(folders) == 1 else pool_key(records[0].path)


def targets_of(images: Iterable[Image]) -> set[str]:
    """Those of the code that names a GPU."""
    ours = (image for image in images if image.target and image.vendor in VENDORS)
    return {selector_for(image.kind, image.built_for) for image in ours}


def _problems(records: list[FileRecord]) -> Limitations:
    own = (text for record in records for text in record.problems)
    rows = (row for record in records for row in record.objects if row.limitations)
    inner = (text for row in rows for text in row.limitations if text.is_problem)
    return list(dict.fromkeys([*own, *inner]))[:_MOST_PROBLEMS]
