"""Says of each file that a reading meets which package it belongs to."""

from collections.abc import Iterable
from typing import Protocol

from gpuobj.model.paths import NestedPath
from gpuobj.packages.lists import PackageList
from gpuobj.packages.names import PackageName, nix_package, package_archive
from gpuobj.packages.on_disk import InstalledPackages
from gpuobj.packages.owners import Owners
from gpuobj.system.files import Roots


class Owned(Protocol):
    path: NestedPath
    links: tuple[NestedPath, ...]
    size: int | None
    package: PackageName | None


class Attribution:
    """An archive's lists may come anywhere in it, so its members get their owners at its end."""

    def __init__(self, roots: Roots) -> None:
        self._installed = InstalledPackages(roots)
        self._lists: dict[NestedPath | None, list[PackageList]] = {}
        self._waiting: list[Owned] = []

    def note_list(self, path: NestedPath, listed: PackageList) -> None:
        self._lists.setdefault(path.archive, []).append(listed)

    def attribute(self, file: Owned, real_path: str | None, input_size: int) -> None:
        """`real_path` is that of the input which the file is or lies in."""
        if archive := package_archive(file.path):
            file.package = archive[1]
        elif real_path:
            file.package = self._installed.owner_of_link(
                file.path.input or real_path, real_path, input_size
            )
        if file.package is None and (in_store := nix_package(file.path)):
            file.package = in_store[1]
        if file.package is None and file.path.members:
            self._waiting.append(file)

    def end_input(self) -> None:
        owners = {archive: Owners(lists) for archive, lists in self._lists.items()}
        for file in self._waiting:
            paths = file.path, *file.links, *file.path.archives
            file.package = _first_owner(paths, file.size, owners)
        self._lists, self._waiting = {}, []


def _first_owner(
    paths: Iterable[NestedPath], size: int | None, owners: dict[NestedPath | None, Owners]
) -> PackageName | None:
    listed = (path for path in paths if path.archive in owners)
    found = (owners[path.archive].of(path.innermost.lstrip("/"), size) for path in listed)
    return next(filter(None, found), None)
