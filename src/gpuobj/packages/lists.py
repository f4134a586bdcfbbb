"""The lists in which pip, setuptools, conda and dpkg record the files of an installed package."""

import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct

from gpuobj.binary.region import text_of
from gpuobj.model.errors import MalformedError
from gpuobj.packages.conda_record import CondaRecord
from gpuobj.packages.names import PackageName
from gpuobj.packages.wheel_record import WheelRecord, listed_path

LARGEST_LIST = 64 << 20
CONDA_RECORDS = "conda-meta"
DPKG = "var/lib/dpkg"
EGG_LISTS = ("installed-files.txt", "top_level.txt")
# For each, what comes before the match is the folder from which its paths count.
_LIST = re.compile(
    r"(?:\A|(?<=/))(?:"
    r"(?P<wheel>[^/-]+)-(?P<version>[^/]+)\.dist-info/RECORD"
    r"|(?P<egg>[^/-]+)(?:-(?P<egg_version>[^/-]+)[^/]*)?\.egg-info/(?:installed-files|top_level)\.txt"
    r"|(?P<conda>conda-meta)/[^/]+\.json"
    r"|var/lib/dpkg/(?:info/(?P<dpkg>[^/:]+)(?::[^/]+)?\.list|status)"
    r")\Z"
)
_ENDINGS = ("RECORD", ".json", ".list", "status", *EGG_LISTS)
_DPKG_FIELD = re.compile(r"^(Package|Version): (.*)", re.MULTILINE)


class PackageList(Struct, frozen=True):
    root: str
    """The folder that its paths count from: empty, or with a closing slash."""
    package: PackageName = PackageName("")
    files: Mapping[str, int | None] = {}
    """With the size that is stated for each."""
    folders: list[str] = []
    """Where it does not list its files, those that are wholly its own."""
    versions: dict[str, str] = {}
    """By name. dpkg keeps them apart from its lists."""


def root_of_list(path: str) -> str | None:
    """None unless the path, which has plain slashes, is that of a list."""
    match = _LIST.search(path) if path.endswith(_ENDINGS) else None
    return path[: match.start()] if match else None


def parse_package_list(path: str, data: bytes) -> PackageList | None:
    """None for one that is damaged: its files then belong to no package."""
    if (match := _LIST.search(path)) is None:
        return None
    root = path[: match.start()]
    if match["wheel"]:
        package = PackageName.of_python(match["wheel"], match["version"])
        return PackageList(root, package, WheelRecord(data).sizes())
    if match["conda"]:
        try:
            record = CondaRecord(data)
        except MalformedError:
            return None
        return PackageList(root, record.package, record.sizes()) if record.package else None
    if match["egg"]:
        package = PackageName.of_python(match["egg"], match["egg_version"])
        return _of_egg(root, package, match[0], text_of(data))
    if match["dpkg"]:
        files = (line.removeprefix("/") for line in text_of(data).splitlines())
        return PackageList(root, PackageName(match["dpkg"]), dict.fromkeys(files))
    stanzas = (dict(_DPKG_FIELD.findall(each)) for each in text_of(data).split("\n\n"))
    return PackageList(root, versions={s["Package"]: s["Version"] for s in stanzas if len(s) == 2})


def _of_egg(root: str, package: PackageName, own_path: str, text: str) -> PackageList:
    lines = list(filter(None, map(str.strip, text.removeprefix("\ufeff").splitlines())))
    if own_path.endswith("top_level.txt"):
        return PackageList(root, package, folders=lines)
    paths = (listed_path(f"{posixpath.dirname(own_path)}/{line}") for line in lines)
    return PackageList(root, package, dict.fromkeys(paths))
