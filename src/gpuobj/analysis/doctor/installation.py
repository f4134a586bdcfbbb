"""Sorts the records into packages, and notes which libraries the whole provides."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gpuobj.analysis.doctor.environments import Environments
from gpuobj.analysis.doctor.libraries import is_binary_name, vendor_of_library
from gpuobj.formats.cut_record import package_of_list
from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.code_files import HOST_FORMATS, CodeFile, code_files
from gpuobj.inventory.cuts import Deletion
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import Maker
from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName

Version = tuple[int, int | None]


@dataclass
class Package:
    name: str
    version: str | None
    is_folder: bool = False
    home: NestedPath | None = None
    code: list[CodeFile] = field(default_factory=list)
    binaries: list[FileRecord] = field(default_factory=list)
    """Its hosts and programs, with GPU code or without."""
    deletions: list[Deletion] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.subject

    @property
    def subject(self) -> str:
        """What to call it in a sentence, where a folder's path would not read well."""
        if not self.is_folder:
            return self.name
        return self.code[0].path.name if len(self.code) == 1 else "this code"


class Installation:
    """`depth` says how many folders below a root make up the name for files of no package."""

    def __init__(
        self, records: Iterable[FileRecord], roots: Sequence[str], depth: int | None
    ) -> None:
        self._roots, self._depth = {each.rstrip("/\\") for each in roots}, depth
        self._packages: dict[tuple[object, str], Package] = {}
        self._homes = Environments()
        self.is_environment = False
        """Whether it should hold all that its packages link, as a wheel or a folder need not."""
        self._providers: dict[str, list[Package]] = {}
        self._runtimes: list[tuple[Maker, Version, Package]] = []
        kept: list[FileRecord] = []
        self.files, deletions = code_files(
            filter(_may_hold_gpu_code, self._worth_keeping(records, kept))
        )
        for file in self.files:
            self._package(file.package, file.path, is_folder=file.is_folder).code.append(file)
        for deletion in deletions:
            self._package(deletion.package, deletion.path).deletions.append(deletion)
        for record in kept:
            package = self._package(record.info.package, record.path)
            package.binaries.append(record)
            self._note_library(package, record)

    @property
    def packages(self) -> list[Package]:
        return list(self._packages.values())

    def providers(self, user: Package) -> dict[str, list[Package]]:
        """By the name in lower case, who has each GPU library that this package can load."""
        within = (
            (name, [each for each in found if not self._homes.are_apart(each.home, user.home)])
            for name, found in self._providers.items()
        )
        return {name: found for name, found in within if found}

    def runtimes(self, vendor: Maker, user: Package) -> set[Version]:
        return {
            version
            for maker, version, owner in self._runtimes
            if maker == vendor and not self._homes.are_apart(owner.home, user.home)
        }

    def _worth_keeping(
        self, records: Iterable[FileRecord], kept: list[FileRecord]
    ) -> Iterator[FileRecord]:
        """Each as soon as its package is known. An archive may list a member's only at its end."""
        waiting = []
        for record in records:
            self._homes.note(record.path)
            if record.format == "layer" or self._homes:
                self.is_environment = True
            if record.info.cut_list is None:
                is_binary = record.linkage or _is_tool(record.path.name)
                if not (record.objects or record.problems or is_binary):
                    continue
                kept.append(record)
            if record.info.package:
                yield record
            else:
                waiting.append(record)
        yield from waiting

    def _package(
        self, owner: PackageName | None, path: NestedPath, *, is_folder: bool = False
    ) -> Package:
        home = self._homes.home_of(path)
        if owner is None:
            folder = str(self._group_of(path if is_folder else path.folder))
            return self._packages.setdefault((folder, "/"), Package(folder, None, True, home))
        package = Package(owner.canonical, owner.version, home=home)
        return self._packages.setdefault((home, str(package)), package)

    def _group_of(self, folder: NestedPath) -> NestedPath:
        if self._depth is None:
            return folder
        lineage = list(folder.lineage)
        roots = (at for at, each in enumerate(lineage) if str(each) in self._roots)
        return lineage[max(0, next(roots, len(lineage) - 1) - self._depth)]

    def _note_library(self, package: Package, record: FileRecord) -> None:
        own = record.path.name.lower()
        soname = (record.linkage and record.linkage.soname) or own
        for name in filter(vendor_of_library, dict.fromkeys((own, soname.lower()))):
            self._providers.setdefault(name, []).append(package)
        for vendor in VENDORS.values():
            if match := vendor.runtime.match(own):
                self._runtimes.append((vendor.maker, _runtime_version(match, package), package))


def _is_tool(name: str) -> bool:
    return name.startswith("ptxas") or (is_binary_name(name) and bool(vendor_of_library(name)))


def _may_hold_gpu_code(record: FileRecord) -> bool:
    """A broken archive among a package's test data is no reason to doubt the package."""
    is_binary = record.format in HOST_FORMATS or is_binary_name(record.path.name)
    is_cut_list = package_of_list(record.path) is not None
    return bool(record.objects) or is_binary or is_cut_list or record.info.package is None


def _runtime_version(name: re.Match[str], package: Package) -> Version:
    """A wheel's library has only the major version in its name, and the rest in the package's."""
    major = int(name[1])
    stated = re.match(rf"{major}\.(\d+)", package.version or "")
    minor = stated[1] if stated else name[2]
    return major, None if minor is None else int(minor)
