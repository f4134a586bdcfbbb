"""Sorts the records into packages, and notes which libraries the whole provides."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gpuobj.analysis.doctor.homes import Homes
from gpuobj.analysis.doctor.libraries import is_binary_name, vendor_of_library
from gpuobj.formats.cut_record import list_place
from gpuobj.gpus.catalogue import Vendor
from gpuobj.inventory.code_files import HOST_FORMATS, CodeFile, code_files, folder_of
from gpuobj.inventory.cuts import Deletion
from gpuobj.inventory.member_packages import MemberPackages
from gpuobj.inventory.records import FileRecord
from gpuobj.packages.lists import PackageList
from gpuobj.system.files import last_name

Version = tuple[int, int | None]
_RUNTIMES: dict[Vendor, re.Pattern[str]] = {
    "nvidia": re.compile(r"(?:lib)?cudart(?:[-.][\da-f]{8})?(?:\.so\.|64_)(\d\d)(?:\.(\d+))?"),
    "amd": re.compile(r"(?:lib)?amdhip64(?:-[\da-f]{8})?(?:\.so\.|_)(\d+)(?:\.(\d+))?"),
}


@dataclass
class Package:
    name: str
    version: str | None
    is_folder: bool = False
    home: str = ""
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
        return last_name(self.code[0].path or "-") if len(self.code) == 1 else "this code"


class Installation:
    """`depth` says how many folders below a root make up the name for files of no package."""

    def __init__(
        self, records: Iterable[FileRecord], roots: Sequence[str], depth: int | None
    ) -> None:
        self._roots, self._depth = sorted(roots, key=len, reverse=True), depth
        self._packages: dict[tuple[str, str], Package] = {}
        self._homes = Homes()
        self.is_environment = False
        """Whether it should hold all that its packages link, as a wheel or a folder need not."""
        self._providers: dict[str, list[Package]] = {}
        self._runtimes: list[tuple[Vendor, Version, Package]] = []
        kept: list[FileRecord] = []
        self.files, deletions = code_files(
            filter(_may_hold_gpu_code, self._worth_keeping(records, kept))
        )
        for file in self.files:
            self._package(file.package, file.path, is_folder=file.is_folder).code.append(file)
        for deletion in deletions:
            self._package(deletion.package, deletion.path).deletions.append(deletion)
        for record in kept:
            package = self._package(record.package, record.path)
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

    def runtimes(self, vendor: Vendor, user: Package) -> set[Version]:
        return {
            version
            for maker, version, owner in self._runtimes
            if maker == vendor and not self._homes.are_apart(owner.home, user.home)
        }

    def _worth_keeping(
        self, records: Iterable[FileRecord], kept: list[FileRecord]
    ) -> Iterator[FileRecord]:
        """Each as soon as its package is known. An archive may list a member's only at its end."""
        waiting, lists = [], list[tuple[str | None, PackageList]]()
        for record in records:
            name = last_name(record.path or "-")
            self._homes.note(record.path or "-")
            if record.format == "layer" or self._homes.has_environment:
                self.is_environment = True
            if record.package_list:
                lists.append((record.path, record.package_list))
            if record.cut_list is None:
                if not (record.objects or record.problems or record.linkage or _is_tool(name)):
                    continue
                kept.append(record)
            if record.package:
                yield record
            else:
                waiting.append(record)
        members = MemberPackages(lists)
        for record in waiting:
            record.package = members.owner(record.path)
            yield record

    def _package(self, owner: str | None, path: str | None, *, is_folder: bool = False) -> Package:
        home = self._homes.of(path or "-")
        if owner is None:
            folder = self._group_of((path or "-") if is_folder else folder_of(path or "-"))
            return self._packages.setdefault((folder, "/"), Package(folder, None, True, home))
        name, _, version = owner.partition("==")
        name = (
            re.sub(r"[-_.]+", "-", name).lower() if "+" not in name and not _is_dpkg(name) else name
        )
        package = Package(name, version or None, home=home)
        return self._packages.setdefault((home, f"{name}=={version}"), package)

    def _group_of(self, folder: str) -> str:
        if self._depth is None:
            return folder
        inside = (root.rstrip("/\\") for root in self._roots)
        root = next((r for r in inside if re.match(rf"{re.escape(r)}(?:[/\\!]|\Z)", folder)), None)
        below = re.match(rf"(?:[/\\!]*[^/\\!]+){{0,{self._depth}}}", folder[len(root or "") :])
        return ((root or "") + (below[0] if below else "")) or folder

    def _note_library(self, package: Package, record: FileRecord) -> None:
        own = last_name(record.path or "-").lower()
        soname = (record.linkage and record.linkage.soname) or own
        for name in filter(vendor_of_library, dict.fromkeys((own, soname.lower()))):
            self._providers.setdefault(name, []).append(package)
        for vendor, pattern in _RUNTIMES.items():
            if match := pattern.match(own):
                self._runtimes.append((vendor, _runtime_version(match, package), package))


def _is_dpkg(name: str) -> bool:
    """Such a name as `libcudart11.0` keeps its dot."""
    return re.search(r"\d\.\d", name) is not None


def _is_tool(name: str) -> bool:
    return name.startswith("ptxas") or (is_binary_name(name) and bool(vendor_of_library(name)))


def _may_hold_gpu_code(record: FileRecord) -> bool:
    """A broken archive among a package's test data is no reason to doubt the package."""
    is_binary = record.format in HOST_FORMATS or is_binary_name(last_name(record.path or "-"))
    is_cut_list = list_place(record.path) is not None
    return bool(record.objects) or is_binary or is_cut_list or record.package is None


def _runtime_version(name: re.Match[str], package: Package) -> Version:
    """A wheel's library has only the major version in its name, and the rest in the package's."""
    major = int(name[1])
    stated = re.match(rf"{major}\.(\d+)", package.version or "")
    minor = stated[1] if stated else name[2]
    return major, None if minor is None else int(minor)
