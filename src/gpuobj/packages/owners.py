"""Which package a file belongs to, by the lists of an installation."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from gpuobj.packages.lists import PackageList
from gpuobj.packages.names import PackageName


class _Claim(NamedTuple):
    package: PackageName
    size: int | None
    root: str


class Owners:
    """The lists' roots and the paths that it is asked about count from the same place."""

    def __init__(self, lists: Iterable[PackageList]) -> None:
        lists = [part for each in lists for part in (each, *each.parts)]
        versions = {name: version for each in lists for name, version in each.versions.items()}
        self._files: dict[str, list[_Claim]] = {}
        self._folders: dict[str, PackageName] = {}
        for each in lists:
            name = each.package.name
            package = PackageName(name, each.package.version or versions.get(name))
            for path, size in each.files.items():
                claims = self._files.setdefault(posixpath.normpath(each.root + path), [])
                claims.append(_Claim(package, size, each.root))
            self._folders |= {(each.root + folder).rstrip("/"): package for folder in each.folders}

    def of(self, path: str, size: int | None) -> PackageName | None:
        # Where /lib is a link to /usr/lib, a package may list either.
        merged = f"/{path}".replace("/usr/", "/", 1)[1:]
        if claims := self._files.get(path) or self._files.get(merged):
            return _likeliest(claims, size)
        while self._folders and path != (path := posixpath.dirname(path)):
            if path in self._folders:
                return self._folders[path]
        return None


def _likeliest(claims: list[_Claim], size: int | None) -> PackageName:
    """An upgrade can leave the old list behind, and two packages can ship one path."""

    def rank(claim: _Claim) -> tuple[bool, int]:
        return claim.size in (None, size), len(claim.root)

    best = max(map(rank, claims))
    first, *others = (claim.package for claim in claims if rank(claim) == best)
    releases = (each for each in (first, *others) if each.name == first.name)
    return max(releases, key=lambda each: each.order) if others else first
