"""Sorts the records into packages, and the packages into environments."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gpuobj.analysis.doctor.builds import back_end_folders
from gpuobj.analysis.doctor.homes import Home, Homes
from gpuobj.analysis.doctor.package import Package
from gpuobj.analysis.doctor.presence import Presence
from gpuobj.formats.cut_record import package_of_list
from gpuobj.gpus.libraries import is_assembler
from gpuobj.inventory.code_files import HOST_FORMATS, code_files
from gpuobj.inventory.records import FileRecord
from gpuobj.model.paths import NestedPath
from gpuobj.packages.distributions import Distribution, distributions
from gpuobj.packages.integrity import without_leftovers
from gpuobj.packages.library_search import Library
from gpuobj.packages.names import PackageName
from gpuobj.packages.notes import CONDA, PackageNote, is_shared_library

_BINARY = re.compile(r"(?i)\.(?:exe|a|lib|whl|conda|deb|cubin|fatbin|hsaco|co)\Z")
_UNLOADABLE = ("truncated", "malformed")


class Installation:
    """`depth` says how many folders below a root make up the name for files of no package."""

    def __init__(
        self,
        records: Iterable[FileRecord],
        homes: Homes,
        presence: Presence,
        roots: Sequence[str],
        depth: int | None,
    ) -> None:
        self.homes, self.presence = homes, presence
        self._roots, self._depth = {each.rstrip("/\\") for each in roots}, depth
        self._packages: dict[tuple[object, str], Package] = {}
        self._notes: list[tuple[NestedPath, PackageNote]] = []
        self._binaries: list[FileRecord] = []
        self.files, deletions = code_files(filter(_may_hold_gpu_code, self._worth_keeping(records)))
        self._shadowed = self._enter_distributions()
        loose = (each.path.folder for each in self._binaries if not each.info.package)
        self._back_ends = back_end_folders(loose)
        for file in self.files:
            self._package(file.package, file.path, is_folder=file.is_folder).code.append(file)
        for deletion in deletions:
            self._package(deletion.package, deletion.path).deletions.append(deletion)
        for record in self._binaries:
            package = self._package(record.info.package, record.path)
            package.binaries.append(record)
            if record.linkage or is_shared_library(record.path.name):
                package.libraries[record.path] = _library_of(record)

    @property
    def packages(self) -> list[Package]:
        return list(dict.fromkeys(self._packages.values()))

    def _worth_keeping(self, records: Iterable[FileRecord]) -> Iterator[FileRecord]:
        """Each as soon as its package is known. An archive may list a member's only at its end."""
        waiting = []
        for record in records:
            self.homes.note(record)
            self.presence.note(record)
            if record.info.package_note:
                self._notes.append((record.path, record.info.package_note))
            if record.info.cut_list is None:
                is_binary = record.linkage or is_assembler(record.path.name)
                if not (record.objects or record.problems or is_binary):
                    continue
                self._binaries.append(record)
            record.info.package = self.homes.editable_owner(record.path) or record.info.package
            if record.info.package:
                yield record
            else:
                waiting.append(record)
        yield from waiting

    def _enter_distributions(self) -> set[tuple[NestedPath, str]]:
        """Gives the folder and the name of each that another of that name hides from Python."""
        installed = without_leftovers(distributions(self._notes), self.presence.look)
        ranks = {root: self.homes.import_rank(root) for root in {each.root for each in installed}}
        imported, shadowed = set[tuple[Home, str]](), set[tuple[NestedPath, str]]()
        of_conda: dict[tuple[Home, str | None], list[Package]] = {}
        for each in sorted(installed, key=lambda each: (not each.is_conda, ranks[each.root] or 0)):
            home = self.homes.home_of(each.metadata)
            if ranks[each.root] is not None and not each.is_conda:
                if (home, each.name) in imported:
                    shadowed.add((each.root, each.name))
                    continue
                imported.add((home, each.name))
            alike = of_conda.setdefault((home, each.package.version), [])
            package = _conda_twin(each, alike) or Package(
                each.name, each.package.version, home=home
            )
            package = self._packages.setdefault(_key(home, each.package), package)
            package.distributions.append(each)
            if each.is_conda:
                alike.append(package)
        return shadowed

    def _package(
        self, owner: PackageName | None, path: NestedPath, *, is_folder: bool = False
    ) -> Package:
        home = self.homes.home_of(path)
        if owner is None:
            folder = str(self._group_of(path if is_folder else path.folder))
            return self._packages.setdefault((folder, "/"), Package(folder, None, True, home))
        package = Package(owner.canonical, owner.version, home=home)
        if self._shadowed and any((at, package.name) in self._shadowed for at in path.lineage):
            return package
        # A package may bring the metadata of others along, in the midst of its own files.
        for each in (self._packages.get(_key(at, owner)) for at in self.homes.around(path)):
            if each and each.distributions:
                return each
        return self._packages.setdefault(_key(home, owner), package)

    def _group_of(self, folder: NestedPath) -> NestedPath:
        if self._depth is None:
            return folder.folder if folder in self._back_ends else folder
        lineage = list(folder.lineage)
        roots = (at for at, each in enumerate(lineage) if str(each) in self._roots)
        return lineage[max(0, next(roots, len(lineage) - 1) - self._depth)]


def _key(home: Home, name: PackageName) -> tuple[Home, str]:
    return home, f"{name.canonical} {name.version}"


def _conda_twin(python: Distribution, of_that_version: Sequence[Package]) -> Package | None:
    """conda may have another name for it, as `pytorch` for `torch`."""
    if python.is_conda or python.installer != CONDA:
        return None
    alike = (each for each in of_that_version if python.name in each.name.replace("_", "-"))
    return min(alike, key=lambda each: (each.name[:3] == "lib", len(each.name)), default=None)


def _library_of(record: FileRecord) -> Library:
    is_broken = not record.linkage and any(each.code in _UNLOADABLE for each in record.problems)
    dynamic = record.linkage.dynamic if record.linkage else None
    return Library(record.path, dynamic, record.size, is_broken)


def _may_hold_gpu_code(record: FileRecord) -> bool:
    """A broken archive among a package's test data is no reason to doubt the package."""
    name = record.path.name
    is_binary = record.format in HOST_FORMATS or is_shared_library(name) or _BINARY.search(name)
    is_cut_list = package_of_list(record.path) is not None
    return bool(record.objects or is_binary) or is_cut_list or record.info.package is None
