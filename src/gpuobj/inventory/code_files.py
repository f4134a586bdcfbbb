"""From records to what gets a verdict: a file with its units, or a folder of loose code."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.formats.hosts.linkage import ARM, Linkage
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import selector_for
from gpuobj.inventory.alternatives import HOLDS, Member, Sorted, sort_code
from gpuobj.inventory.answers import FileStatus
from gpuobj.inventory.moved_code import Archives
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.units import KernelGroup, Unit, container_unit, container_units, merged, pools
from gpuobj.model.kinds import CODE_KINDS, KINDS
from gpuobj.model.limitations import code_of, is_problem

MOVED_OUT = "external-code"
_KPACK = "kpack"
_LOOSE_FORMATS = CODE_KINDS | HOLDS.keys()
HOST_FORMATS = ("elf", "pe", "coff")
_LAST_NAME = re.compile(r"[/\\!]?(?<![^/\\!])[^/\\!]*\Z")
_TARGET_IN_NAME = re.compile(
    r"(?<![a-zA-Z\d])(?:gfx\d[\da-fx]{1,3}|sm_?\d{2,3}[af]?)(?![a-zA-Z\d])"
)
_MOST_PROBLEMS = 5


class CodeFile(Struct):
    path: str | None
    """A folder, where several files of loose code make up one pool."""
    package: str | None
    units: list[Unit]
    problems: list[str] = []
    """What could not be read."""
    targets: set[str] = set()
    """The selectors of all its code for NVIDIA's and AMD's GPUs."""
    linkage: Linkage | None = None
    has_moved_code: bool = False
    """Its units are those of the kpack archives that it refers to."""
    is_folder: bool = False
    knows_stubs: bool = False
    knows_registrations: bool = False

    @property
    def images(self) -> Iterator[Image]:
        return (image for unit in self.units for image in unit.images)

    @property
    def is_link_only(self) -> bool:
        return all(
            image.relocatable or (image.kind in KINDS and KINDS[image.kind].is_linker_input)
            for image in self.images
        )

    def concerns(self, gpu: Gpu) -> bool:
        return any(unit.concerns(gpu) for unit in self.units)


def wrong_cpu(linkage: Linkage | None, gpu: Gpu) -> str | None:
    """The host's CPU, if no system with this GPU has one like it."""
    cpu = linkage.cpu if linkage else None
    return cpu if cpu not in (None, ARM, "arm") and gpu.needs_arm_cpu else None


def counted_for(files: Iterable[CodeFile], gpu: Gpu) -> list[CodeFile]:
    """Input to a linker proves nothing either way, so it counts only for want of anything else.

    Bitcode without a target may not even be for a GPU.
    """
    ours = [file for file in files if file.concerns(gpu)]
    return [file for file in ours if not file.is_link_only] or [
        file for file in ours if any(image.target for image in file.images)
    ]


def code_files(records: Iterable[FileRecord]) -> list[CodeFile]:
    """Files without kernels or problems are left out."""
    files, archives = [], Archives()
    moved: list[FileRecord] = []
    folders: dict[str | None, list[tuple[FileRecord, list[Member]]]] = {}
    for record in records:
        if not record.objects and not record.problems:
            continue
        if record.linkage and record.linkage.moved_code:
            moved.append(record)
            continue
        code = sort_code(record)
        if is_loose(record) and code.loose:
            folders.setdefault(pool_key(record.path), []).append((record, code.loose))
            archives.add(record.path, code.loose if record.format == _KPACK else [])
            code = code._replace(loose=[])
        files.append(_code_file(record, code))
    files += (_with_moved_code(record, archives) for record in moved)
    for key, members in folders.items():
        left = [
            (record, [m for m in loose if not archives.is_claimed(m)]) for record, loose in members
        ]
        files.append(_pooled(key, [each for each in left if each[1]]))
    return [file for file in files if file.units]


def moved_code_found(records: Sequence[FileRecord]) -> set[str | None]:
    """The paths of the libraries whose kpack archives are among the records."""
    hosts = [record for record in records if record.linkage and record.linkage.moved_code]
    archives = [record for record in records if hosts and record.format == _KPACK]
    return {file.path for file in code_files(hosts + archives) if file.has_moved_code}


def with_moved_code_found(statuses: list[FileStatus], files: list[CodeFile]) -> list[FileStatus]:
    """A reading calls moved code missing, since it sees one file at a time."""
    found = {file.path for file in files if file.has_moved_code}
    return [_found(status) if status.path in found else status for status in statuses]


def _found(status: FileStatus) -> FileStatus:
    rest = [text for text in status.limitations if code_of(text) != MOVED_OUT]
    if any(map(is_problem, rest)):
        return replace(status, limitations=rest)
    return replace(
        status, limitations=rest, coverage=replace(status.coverage, discovery="complete")
    )


def is_loose(record: FileRecord) -> bool:
    """Whether a program opens the file by name, so that its neighbours are its alternatives."""
    return record.format in _LOOSE_FORMATS or (
        record.format not in HOST_FORMATS and len(record.objects) == 1
    )


def pool_key(path: str | None) -> str | None:
    """The folder. Those that differ only in a target, such as `gfx942` and `gfx950`, are one."""
    if path is None:
        return None
    return _TARGET_IN_NAME.sub("*", folder_of(path))


def folder_of(path: str) -> str:
    return _LAST_NAME.sub("", path, count=1) or "."


def units_of(code: Sorted) -> list[Unit]:
    return merged([*container_units(code), *pools(code.loose)])


def _code_file(record: FileRecord, code: Sorted) -> CodeFile:
    units = units_of(code)
    if record.problems:
        unlisted = (Image.stand_in("unlisted", None),)
        units.append(Unit(unlisted, groups=[KernelGroup(unlisted)], uncounted=1))
    members = [m for each in (*code.containers, *code.linker_input, code.loose) for m in each]
    file = _of_members(record.path, record.package, units, [record], members)
    file.linkage = record.linkage
    return file


def _of_members(
    path: str | None,
    package: str | None,
    units: list[Unit],
    records: list[FileRecord],
    members: list[Member],
) -> CodeFile:
    kernels = [member.kernels for member in members if member.kernels]
    return CodeFile(
        path,
        package,
        units,
        _problems(records),
        _targets(members),
        knows_stubs=any(each.stubs is not None for each in kernels),
        knows_registrations=any(each.unregistered is not None for each in kernels),
    )


def _with_moved_code(record: FileRecord, archives: Archives) -> CodeFile:
    assert record.linkage is not None
    assert record.linkage.moved_code is not None
    found = archives.claim(record.path, record.linkage.moved_code)
    file = _code_file(record, sort_code(record, without_external=found is not None))
    if found is not None:
        file.units += merged(filter(None, map(container_unit, found)))
        file.targets |= _targets(member for members in found for member in members)
        file.problems = [text for text in file.problems if code_of(text) != MOVED_OUT]
        file.has_moved_code = True
    return file


def _pooled(key: str | None, files: list[tuple[FileRecord, list[Member]]]) -> CodeFile:
    records = [record for record, _ in files]
    members = [member for _, loose in files for member in loose]
    folders = {folder_of(record.path) for record in records if record.path}
    path = records[0].path if len(records) == 1 else folders.pop() if len(folders) == 1 else key
    packages = {record.package for record in records}
    package = packages.pop() if len(packages) == 1 else None
    file = _of_members(path, package, list(pools(members)), records, members)
    file.is_folder = len(records) > 1
    return file


def _targets(members: Iterable[Member]) -> set[str]:
    images = {member.image for member in members}
    ours = (image for image in images if image.target and image.vendor in ("nvidia", "amd"))
    return {selector_for(image.kind, image.target) for image in ours}


def _problems(records: list[FileRecord]) -> list[str]:
    own = (text for record in records for text in record.problems)
    rows = (row for record in records for row in record.objects if row.limitations)
    inner = (text for row in rows for text in row.limitations if is_problem(text))
    return list(dict.fromkeys([*own, *inner]))[:_MOST_PROBLEMS]
