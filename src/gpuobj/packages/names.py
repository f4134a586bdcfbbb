"""The name and version of a package, and how the file name of an archive gives them."""

import re
from typing import Self

from msgspec import Struct

from gpuobj.model.errors import encodable
from gpuobj.model.paths import NestedPath

_WHEEL = re.compile(r"([^-]+)-(\d[^-]*)(?:-[^-]+){3,4}\.whl")
_OTHER_ARCHIVES = (
    re.compile(r"(.+)-(\d[^-]*)-[^-]+\.conda"),
    re.compile(r"(.+)-(\d[^-]*)-(?:[^-]*_)?\d+\.tar\.bz2"),
    re.compile(r"([^_]+)_(\d[^_]*)_[^_]+\.deb"),
    re.compile(r"(.+)-(\d[^-]*-[^-]+)\.\w+\.rpm"),
)
_ENDINGS = (".whl", ".conda", ".tar.bz2", ".deb", ".rpm")
_IN_NIX_STORE = re.compile(r"[0-9a-df-np-sv-z]{32}-(.+?)(?:-(\d.*))?")
_LONGEST_NAME = 1024
_OF_A_SYSTEM = re.compile(r"\+|\d\.\d")
"""As in `libstdc++6` and `libcudart11.0`."""


class PackageName(Struct, frozen=True):
    name: str
    version: str | None = None

    @classmethod
    def of_python(cls, escaped: str, version: str | None) -> Self:
        """From the name of a wheel or of its metadata's folder, where dashes are underscores."""
        return cls(escaped.replace("_", "-"), version)

    @classmethod
    def parse(cls, printed: str) -> Self:
        name, _, version = printed.partition("==")
        return cls(name, version or None)

    def __str__(self) -> str:
        return encodable(self.name if self.version is None else f"{self.name}=={self.version}")

    @property
    def canonical(self) -> str:
        """The same for every spelling of the name."""
        from packaging.utils import canonicalize_name

        return self.name if _OF_A_SYSTEM.search(self.name) else canonicalize_name(self.name)

    @property
    def order(self) -> tuple[int, ...]:
        """A sort key among the releases of one package."""
        return tuple(int(part) for part in re.findall(r"\d{1,18}", self.version or ""))


def package_archive(path: NestedPath) -> tuple[NestedPath, PackageName] | None:
    """The nearest wheel, conda package, .deb or .rpm that the path is or lies in."""
    for each in (path, *path.archives):
        name = each.name
        if not name.endswith(_ENDINGS) or len(name) > _LONGEST_NAME:
            continue
        if match := _WHEEL.fullmatch(name):
            return each, PackageName.of_python(match[1], match[2])
        for match in filter(None, (pattern.fullmatch(name) for pattern in _OTHER_ARCHIVES)):
            return each, PackageName(match[1], match[2].replace("%3a", ":"))
    return None


def nix_package(path: NestedPath) -> tuple[NestedPath, PackageName] | None:
    """The folder of a Nix store that the path lies in."""
    for each in path.lineage if "store/" in path.unpacked else ():
        if (match := _IN_NIX_STORE.fullmatch(each.name)) and each.folder.name == "store":
            return each, PackageName(match[1], match[2])
    return None
