"""Which package a file belongs to: by its archive's name, or by the lists of an installation."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from gpuobj.model.errors import encodable
from gpuobj.system.files import Roots

if TYPE_CHECKING:
    from gpuobj.packages.lists import UnparsedLists

_ARCHIVES = (
    (".whl", r"([^-/\\!]+)-(\d[^-/\\!]*)(?:-[^-/\\!]+){3,4}\.whl"),
    (".conda", r"([^/\\!]+)-(\d[^-/\\!]*)-[^-/\\!]+\.conda"),
    (".tar.bz2", r"([^/\\!]+)-(\d[^-/\\!]*)-(?:[^-/\\!]*_)?\d+\.tar\.bz2"),
    (".deb", r"([^_/\\!]+)_(\d[^_/\\!]*)_[^_/\\!]+\.deb"),
)
_DPKG_INFO = "var/lib/dpkg/info"
_DPKG_FOLDERS = ("usr/", "opt/", "lib", "bin/", "sbin/")
_INSTALLATIONS_KEPT = 8

_Installation = tuple[str, tuple[str, ...]]
"""A folder, and those of its entries that hold lists of files."""


def package_of_archive(shown: str | None) -> str | None:
    """For a wheel, a conda package or a .deb, and for whatever is inside one."""
    for ending, pattern in _ARCHIVES if shown else ():
        assert shown is not None
        if ending in shown and (found := re.findall(rf"{pattern}(?=!|\Z)", shown[-1024:])):
            name, version = found[-1]
            name = name.replace("_", "-") if ending == ".whl" else name
            return encodable(f"{name}=={version.replace('%3a', ':')}")
    return None


class Packages:
    """Answers `name==version`."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._around: dict[str, tuple[_Installation, ...]] = {}
        self._lists = lru_cache(_INSTALLATIONS_KEPT)(self._read_lists)

    def owner(self, shown: str | None, real_path: str | None) -> str | None:
        if (found := package_of_archive(shown)) or real_path is None:
            return found
        for folder, entries in self._installations(os.path.dirname(real_path)):
            relative = real_path[len(os.path.join(folder, "")) :].replace(os.sep, "/")
            # Reading all of a system's lists takes a while, and cannot help with a file elsewhere.
            is_system = relative.startswith(_DPKG_FOLDERS) and not relative.startswith("usr/local/")
            entries = tuple(each for each in entries if is_system or each != _DPKG_INFO)
            if entries and (found := self._lists(folder, entries).owner(relative)):
                return found
        return None

    def _installations(self, folder: str) -> tuple[_Installation, ...]:
        """The nearest first. Each folder is listed once, however deep the tree."""
        passed = []
        while folder not in self._around and self._roots.allow(folder):
            passed.append(folder)
            if (parent := os.path.dirname(folder)) == folder:
                break
            folder = parent
        found = self._around.get(folder, ())
        for each in reversed(passed):
            if entries := tuple(_entries_with_lists(each)):
                found = ((each, entries), *found)
            self._around[each] = found
        return found

    def _read_lists(self, folder: str, entries: tuple[str, ...]) -> "UnparsedLists":
        from gpuobj.packages.lists import DPKG_STATUS, UnparsedLists, is_package_list

        paths = [DPKG_STATUS] * (_DPKG_INFO in entries)
        for entry in entries:
            is_wheel = entry.endswith(".dist-info")
            names = ["RECORD"] if is_wheel else _listing(os.path.join(folder, entry))
            paths += (f"{entry}/{name}" for name in names)
        listed = filter(is_package_list, paths)
        return UnparsedLists({path: self._read(os.path.join(folder, path)) for path in listed})

    def _read(self, path: str) -> bytes:
        """Nothing for a list that cannot be read, whose files then belong to no package."""
        from gpuobj.packages.lists import LARGEST_LIST

        with suppress(OSError):
            if os.path.isfile(path) and self._roots.allow(os.path.realpath(path)):
                with open(path, "rb") as file:
                    return file.read(min(os.path.getsize(path), LARGEST_LIST))
        return b""


def _entries_with_lists(folder: str) -> Iterator[str]:
    for name in _listing(folder):
        if name.endswith(".dist-info") or name == "conda-meta":
            yield name
        elif name == "var" and os.path.isdir(os.path.join(folder, _DPKG_INFO)):
            yield _DPKG_INFO


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
