"""Finds the lists of the packages that are installed in a folder, or above a file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from gpuobj.packages.lists import (
    CONDA_RECORDS,
    DPKG,
    EGG_LISTS,
    LARGEST_LIST,
    RPM_DATABASES,
    TREE_FOLDERS,
    PackageList,
    parse_package_list,
    root_of_list,
)
from gpuobj.packages.names import PackageName
from gpuobj.packages.owners import Owners
from gpuobj.system.files import Roots

_SYSTEM_FOLDERS = ("usr/", "opt/", "lib", "bin/", "sbin/")
_INSTALLATIONS_KEPT = 8


def lists_in(folder: str) -> Iterator[str]:
    """The paths of those of pip, setuptools, conda, Spack and EasyBuild."""
    for name in _listing(folder):
        if name.endswith(".dist-info"):
            yield os.path.join(folder, name, "RECORD")
        elif name.endswith(".egg-info"):
            yield from (os.path.join(folder, name, each) for each in EGG_LISTS)
        elif name == CONDA_RECORDS or name in TREE_FOLDERS:
            yield from _lists_among(os.path.join(folder, name))


def site_packages_of(prefix: str) -> Iterator[str]:
    """Their lists also name what was installed elsewhere below the prefix, as in `bin`."""
    lib = os.path.join(prefix, "lib")
    pythons = (os.path.join(lib, name) for name in _listing(lib) if name.startswith("python"))
    for folder in (*pythons, os.path.join(prefix, "Lib")):
        yield from (os.path.join(folder, name) for name in ("site-packages", "dist-packages"))


class InstalledPackages:
    """Each folder is listed once, and a list is read only when a file below it is asked about."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._above: dict[str, tuple[tuple[str, ...], ...]] = {}
        self._owners = lru_cache(_INSTALLATIONS_KEPT)(self._read_owners)
        self._system_lists = lru_cache(maxsize=1024)(_lists_of_system)

    def owner(self, real_path: str, size: int | None) -> PackageName | None:
        for lists in (*self._lists_above(os.path.dirname(real_path)), *self._of_system(real_path)):
            if found := self._owners(lists).of(_slashed(real_path), size):
                return found
        return None

    def owner_of_link(self, path: str, real_path: str, size: int | None) -> PackageName | None:
        """A package's file or folder may have been moved away, with a link left in its place."""
        if found := self.owner(real_path, size):
            return found
        return None if (own := os.path.abspath(path)) == real_path else self.owner(own, size)

    def _lists_above(self, folder: str) -> tuple[tuple[str, ...], ...]:
        """Those of each installation, the nearest first."""
        passed = []
        while folder not in self._above and self._roots.allow(folder):
            passed.append(folder)
            if (parent := os.path.dirname(folder)) == folder:
                break
            folder = parent
        found = self._above.get(folder, ())
        for each in reversed(passed):
            places = (each, *site_packages_of(each)) if _is_prefix(each) else (each,)
            found = (*filter(None, (tuple(lists_in(place)) for place in places)), *found)
            self._above[each] = found
        return found

    def _of_system(self, real_path: str) -> Iterator[tuple[str, ...]]:
        """Reading all of a system's lists takes a while, and cannot help with a file elsewhere."""
        folder = real_path
        while folder != (folder := os.path.dirname(folder)) and self._roots.allow(folder):
            below = _slashed(real_path[len(os.path.join(folder, "")) :])
            is_system = below.startswith(_SYSTEM_FOLDERS) and not below.startswith("usr/local/")
            if is_system and (lists := self._system_lists(folder)):
                yield lists

    def _read_owners(self, paths: tuple[str, ...]) -> Owners:
        return Owners(filter(None, map(self._read, paths)))

    def _read(self, path: str) -> PackageList | None:
        """Nothing for a list that cannot be read, whose files then belong to no package."""
        with suppress(OSError):
            if os.path.isfile(path) and self._roots.allow(os.path.realpath(path)):
                with open(path, "rb") as file:
                    data = file.read(min(os.path.getsize(path), LARGEST_LIST))
                return parse_package_list(_slashed(path), data)
        return None


def _is_prefix(folder: str) -> bool:
    """Not the root, or the system's lists would be read for every file on the computer."""
    markers = ("pyvenv.cfg", CONDA_RECORDS, "bin", "Scripts")
    is_root = os.path.dirname(folder) == folder
    return not is_root and any(os.path.exists(os.path.join(folder, name)) for name in markers)


def _lists_of_system(root: str) -> tuple[str, ...]:
    folder = os.path.join(root, DPKG)
    of_rpm = filter(os.path.isfile, (os.path.join(root, each) for each in RPM_DATABASES))
    return (*_lists_among(folder), *_lists_among(os.path.join(folder, "info")), *of_rpm)


def _lists_among(folder: str) -> Iterator[str]:
    paths = (os.path.join(folder, name) for name in _listing(folder))
    return (path for path in paths if root_of_list(_slashed(path)) is not None)


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
