"""The lists in which installers record the files of a package."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec import Struct

from gpuobj.binary.region import text_of
from gpuobj.model.errors import MalformedError
from gpuobj.packages.conda_record import CondaRecord
from gpuobj.packages.names import PackageName
from gpuobj.packages.wheel_record import WheelRecord, listed_path

LARGEST_LIST = 256 << 20
CONDA_RECORDS = "conda-meta"
DPKG = "var/lib/dpkg"
RPM_DATABASES = ("var/lib/rpm/rpmdb.sqlite", "usr/lib/sysimage/rpm/rpmdb.sqlite")
TREE_FOLDERS = (".spack", "easybuild")
"""Each marks the folder around it as one package."""
EGG_LISTS = ("installed-files.txt", "top_level.txt")
# For each, what comes before the match is the folder from which its paths count.
_LIST = re.compile(
    r"(?:\A|(?<=/))(?:"
    r"(?P<wheel>[^/-]+)-(?P<version>[^/]+)\.dist-info/RECORD"
    r"|(?P<egg>[^/-]+)(?:-(?P<egg_version>[^/-]+)[^/]*)?\.egg-info/(?:installed-files|top_level)\.txt"
    r"|(?P<conda>conda-meta)/[^/]+\.json"
    r"|var/lib/dpkg/(?:info/(?P<dpkg>[^/:]+)(?::[^/]+)?\.list|status)"
    rf"|(?P<rpm>{'|'.join(RPM_DATABASES)})"
    r"|(?P<spack>\.spack)/spec\.json"
    r"|(?P<easybuild>easybuild)/(?:easybuild-[^/]+\.log|[^/]+\.eb)"
    r")\Z"
)
_ENDINGS = ("RECORD", ".json", ".list", "status", ".sqlite", ".log", ".eb", *EGG_LISTS)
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
    parts: "list[PackageList]" = []
    """rpm keeps all its lists in one file."""


def root_of_list(path: str) -> str | None:
    """None unless the path, which has plain slashes, is that of a list."""
    match = _LIST.search(path) if path.endswith(_ENDINGS) else None
    return path[: match.start()] if match else None


def is_of_a_system(path: str) -> bool:
    """For a list: its root is that of a whole file system."""
    return DPKG in path or path.endswith(RPM_DATABASES)


def is_of_a_tree(path: str) -> bool:
    """For a list: its root is one package among many, which finds the others by its own means."""
    return posixpath.basename(posixpath.dirname(path)) in TREE_FOLDERS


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
    if match["spack"] or match["easybuild"]:
        named = _of_spack(data) if match["spack"] else _of_easybuild(root, match[0])
        return PackageList(root, named, folders=[""]) if named else None
    if match["rpm"]:
        return PackageList(root, parts=list(_of_rpm(root, data)))
    if match["dpkg"]:
        files = (line.removeprefix("/") for line in text_of(data).splitlines())
        return PackageList(root, PackageName(match["dpkg"]), dict.fromkeys(files))
    stanzas = (dict(_DPKG_FIELD.findall(each)) for each in text_of(data).split("\n\n"))
    return PackageList(root, versions={s["Package"]: s["Version"] for s in stanzas if len(s) == 2})


def _of_spack(spec: bytes) -> PackageName | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        node = json.loads(spec)["spec"]["nodes"][0]
        return PackageName(str(node["name"]), str(node["version"]))
    return None


def _of_easybuild(root: str, own_path: str) -> PackageName | None:
    """The file's name repeats the two folders above it, and cannot be split without them."""
    *_, name, version, _ = ["", "", *root.split("/")]
    return PackageName(name, version) if name and f"{name}-{version}" in own_path else None


def _of_rpm(root: str, database: bytes) -> Iterator[PackageList]:
    from gpuobj.packages.rpm_header import headers_in

    with suppress(MalformedError):
        for header in headers_in(database):
            yield PackageList(root, header.package, dict.fromkeys(map(text_of, header.paths())))


def _of_egg(root: str, package: PackageName, own_path: str, text: str) -> PackageList:
    lines = list(filter(None, map(str.strip, text.removeprefix("\ufeff").splitlines())))
    if own_path.endswith("top_level.txt"):
        return PackageList(root, package, folders=lines)
    paths = (listed_path(f"{posixpath.dirname(own_path)}/{line}") for line in lines)
    return PackageList(root, package, dict.fromkeys(paths))
