"""Tells the environments in one input apart, since each may hold its own build of a package."""

import re

from gpuobj.model.paths import NestedPath
from gpuobj.packages.lists import root_of_list
from gpuobj.packages.names import package_archive

_SITE_PACKAGES = re.compile(r"(?<![^/])(?i:lib(?:64)?)/(?:python[^/]*/)?(?:site|dist)-packages/\Z")


class Environments:
    """A file's home is the folder of its environment, or its package's archive."""

    def __init__(self) -> None:
        self._folders: set[NestedPath] = set()

    def note(self, path: NestedPath) -> None:
        own = path.innermost
        root = own.removesuffix(path.name) if path.name == "pyvenv.cfg" else root_of_list(own)
        if root is None or package_archive(path):
            return
        below = own.removeprefix(_SITE_PACKAGES.sub("", root))
        self._folders.add(list(path.lineage)[below.count("/") + 1])

    def __bool__(self) -> bool:
        return bool(self._folders)

    def home_of(self, path: NestedPath) -> NestedPath | None:
        if archive := package_archive(path):
            return archive[0]
        return next((each for each in path.lineage if each in self._folders), None)

    def are_apart(self, one: NestedPath | None, other: NestedPath | None) -> bool:
        """Two environments, of which neither lies in the other."""
        if one is None or other is None or not {one, other} <= self._folders:
            return False
        return one not in other.lineage and other not in one.lineage
