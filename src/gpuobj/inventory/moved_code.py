"""Joins a library whose code was moved out to the kpack archives among the same inputs."""

import posixpath
import re
from collections.abc import Iterator

from gpuobj.formats.hosts.linkage import MovedCode
from gpuobj.gpus.image import Image
from gpuobj.gpus.vendors import maker_of_container
from gpuobj.inventory.alternatives import Member
from gpuobj.model.paths import NestedPath

_TARGET_MARK = "@GFXARCH@"
_MOST_SEARCH_PATHS = 64


class Archives:
    """The entries of kpack archives, by the library that they were taken from."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[NestedPath, str, Member]]] = {}
        self._claimed: set[int] = set()

    def add(self, path: NestedPath, members: list[Member]) -> None:
        for member in members:
            key = (member.row and member.row.name) or ""
            library, _, number = key.rpartition("#") if "#" in key else (key, "", "0")
            self._entries.setdefault(library, []).append((path, number, member))

    def is_claimed(self, member: Member) -> bool:
        return id(member) in self._claimed

    def claim(self, path: NestedPath, moved: MovedCode) -> list[list[Member]] | None:
        """The alternatives of each translation unit; None if no archive has the library."""
        patterns = list(_patterns(path, moved))
        found = [
            (number, member)
            for archive, number, member in self._entries.get(moved.name, ())
            if any(pattern.fullmatch(form) for form in _forms(archive) for pattern in patterns)
        ]
        if not found:
            return None
        units: dict[str, list[Member]] = {str(number): [] for number in moved.translation_units}
        for number, member in found:
            units.setdefault(number, []).append(member)
            self._claimed.add(id(member))
        absent = Member(Image.stand_in("absent", maker_of_container("kpack")))
        return [members or [absent] for members in units.values()]


def _forms(path: NestedPath) -> set[str]:
    """Wheels and layers are unpacked into one tree, so the path within its archive counts too."""
    return {path.unpacked, path.innermost}


def _patterns(path: NestedPath, moved: MovedCode) -> Iterator[re.Pattern[str]]:
    for form in _forms(path):
        for search_path in moved.search_paths[:_MOST_SEARCH_PATHS]:
            joined = posixpath.join(posixpath.dirname(form), search_path.replace("\\", "/"))
            first, *rest = map(re.escape, posixpath.normpath(joined).split(_TARGET_MARK))
            # Every mark stands for the same target.
            yield re.compile(first + ("(?P<t>[^/]+)" + "(?P=t)".join(rest) if rest else ""))
