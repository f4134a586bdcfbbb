"""From records to what gets a verdict: a file with its units, or a folder of loose code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.formats.hosts.linkage import ARM, Linkage
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import selector_for
from gpuobj.inventory.alternatives import HOLDS, Member, Sorted, sort_code
from gpuobj.inventory.answers import FileStatus
from gpuobj.inventory.device_link import lacks_device_link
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
_OBJECT_FILE = re.compile(r"\.(?:a|lib)!|\.(?:o|obj)\Z")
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
    lacks_device_link: bool = False
    """It is a library or a program, and holds kernels that were never device-linked."""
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


def is_never_loaded(path: str | None) -> bool:
    """An object file, alone or in a static library."""
    return _OBJECT_FILE.search(path or "") is not None


def counted_for(files: Iterable[CodeFile], gpu: Gpu) -> list[CodeFile]:
    """Input to a linker proves nothing either way, so it counts only for want of anything else.

    Bitcode without a target may not even be for a GPU.
    """
    ours = [file for file in files if file.concerns(gpu)]
    return [file for file in ours if file.lacks_device_link or not file.is_link_only] or [
        file for file in ours if any(image.target for image in file.images)
    ]


class JoinedCode(NamedTuple):
    """The code that gets one verdict, wherever it lies."""

    records: list[FileRecord]
    """One file, or the files of a pool."""
    code: Sorted
    is_pool: bool = False
    has_moved_code: bool = False


def joined_code(records: Iterable[FileRecord]) -> Iterator[JoinedCode]:
    """Each file at once. Loose code, and libraries whose code was moved out, wait for the end."""
    archives, moved = Archives(), []
    folders: dict[object, list[tuple[FileRecord, list[Member]]]] = {}
    for record in records:
        if not record.objects and not record.problems:
            continue
        if record.linkage and record.linkage.moved_code:
            moved.append(record)
            continue
        code = sort_code(record)
        if is_loose(record) and code.loose:
            key = id(record) if record.named else pool_key(record.path)
            folders.setdefault(key, []).append((record, code.loose))
            archives.add(record.path, code.loose if record.format == _KPACK else [])
            code = code._replace(loose=[])
        yield JoinedCode([record], code)
    yield from (_with_moved_code(record, archives) for record in moved)
    for files in folders.values():
        left = [(r, [m for m in loose if not archives.is_claimed(m)]) for r, loose in files]
        members = [member for _, loose in left for member in loose]
        if members:
            yield JoinedCode([r for r, loose in left if loose], Sorted([], members, []), True)


def _with_moved_code(record: FileRecord, archives: Archives) -> JoinedCode:
    assert record.linkage is not None
    assert record.linkage.moved_code is not None
    found = archives.claim(record.path, record.linkage.moved_code)
    code = sort_code(record, without_external=found is not None)
    code.containers.extend(found or ())
    return JoinedCode([record], code, has_moved_code=found is not None)


def code_files(records: Iterable[FileRecord]) -> list[CodeFile]:
    """Files without kernels or problems are left out."""
    return [file for file in map(code_file, joined_code(records)) if file.units]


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


def code_file(joined: JoinedCode) -> CodeFile:
    records, code = joined.records, joined.code
    members = list(code.members)
    kernels = [member.kernels for member in members if member.kernels]
    packages = {record.package for record in records}
    file = CodeFile(
        _path_of(records),
        packages.pop() if len(packages) == 1 else None,
        units_of(code),
        _problems(records),
        targets_of({member.image for member in members}),
        has_moved_code=joined.has_moved_code,
        is_folder=len(records) > 1,
        knows_stubs=any(each.stubs is not None for each in kernels),
        knows_registrations=any(each.unregistered is not None for each in kernels),
    )
    if joined.is_pool:
        return file
    (record,) = records
    file.linkage = record.linkage
    if record.format in HOST_FORMATS and not is_never_loaded(record.path):
        file.lacks_device_link = lacks_device_link(code)
    if file.lacks_device_link:
        file.units += merged(filter(None, map(container_unit, code.linker_input)))
    if record.problems:
        unlisted = (Image.stand_in("unlisted", None),)
        file.units.append(Unit(unlisted, groups=[KernelGroup(unlisted)], uncounted=1))
    if joined.has_moved_code:
        file.problems = [text for text in file.problems if code_of(text) != MOVED_OUT]
    return file


def _path_of(records: list[FileRecord]) -> str | None:
    if len(records) == 1:
        return records[0].path
    folders = {folder_of(record.path) for record in records if record.path}
    return folders.pop() if len(folders) == 1 else pool_key(records[0].path)


def targets_of(images: Iterable[Image]) -> set[str]:
    """Those of the code for NVIDIA's and AMD's GPUs."""
    ours = (image for image in images if image.target and image.vendor in ("nvidia", "amd"))
    return {selector_for(image.kind, image.built_for) for image in ours}


def _problems(records: list[FileRecord]) -> list[str]:
    own = (text for record in records for text in record.problems)
    rows = (row for record in records for row in record.objects if row.limitations)
    inner = (text for row in rows for text in row.limitations if is_problem(text))
    return list(dict.fromkeys([*own, *inner]))[:_MOST_PROBLEMS]
