"""Tells the environments in one input apart, since each may hold its own build of a package."""

import os
import re

from gpuobj.packages.lists import is_package_list
from gpuobj.packages.on_disk import package_of_archive

_LIST_IN_HOME = re.compile(
    r"(?:(?<![^/!])(?i:lib(?:64)?)/(?:python[^/]*/)?(?:site|dist)-packages/)?"
    r"(?:[^/!]+\.dist-info/RECORD|conda-meta/[^/]+|var/lib/dpkg/(?:info/)?[^/]+|pyvenv\.cfg)\Z"
)
_ARCHIVE = re.compile(r".*\.(?:whl|conda|deb|tar\.bz2)(?=!|\Z)", re.DOTALL)


class Homes:
    """A home is the start of the paths in an environment, or the path of a package's archive."""

    def __init__(self) -> None:
        self._folders: set[str] = set()

    def note(self, path: str) -> None:
        path = path.replace(os.sep, "/")
        is_marker = path.endswith("pyvenv.cfg") or is_package_list(path.rpartition("!")[2])
        if is_marker and not package_of_archive(path) and (match := _LIST_IN_HOME.search(path)):
            self._folders.add(path[: match.start()])

    @property
    def has_environment(self) -> bool:
        return bool(self._folders)

    def of(self, path: str) -> str:
        path = path.replace(os.sep, "/")
        if package_of_archive(path) and (archive := _ARCHIVE.match(path)):
            return archive[0]
        starts = (f"{path}/"[: each.end()] for each in re.finditer("[/!]", f"{path}/"))
        return max(self._folders.intersection(starts), key=len, default="")

    def are_apart(self, one: str, other: str) -> bool:
        """Two environments, of which neither lies in the other."""
        return {one, other} <= self._folders and not (
            one.startswith(other) or other.startswith(one)
        )
