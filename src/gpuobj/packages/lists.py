"""The lists in which pip, conda and dpkg record the files of an installed package."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from gpuobj.binary.region import text_of
from gpuobj.model.errors import encodable
from gpuobj.packages.wheel_record import WheelRecord
from gpuobj.system.files import shown_path

_LOOKUPS_BY_SEARCH = 4
LARGEST_LIST = 64 << 20
DPKG_STATUS = "var/lib/dpkg/status"
# For each, what comes before the match is the folder from which its paths count.
_RECORD = re.compile(r"(?:\A|(?<=/))([^/-]+)-([^/]+)\.dist-info/RECORD\Z")
_CONDA = re.compile(r"(?:\A|(?<=/))conda-meta/[^/]+\.json\Z")
_DPKG = re.compile(r"(?:\A|(?<=/))var/lib/dpkg/(?:info/([^/:]+)(?::[^/]+)?\.list|status)\Z")
_DPKG_FIELD = re.compile(r"^(Package|Version): (.*)", re.MULTILINE)


class PackageList(Struct, frozen=True):
    root: str
    """The folder that `files` count from: empty, or with a closing slash."""
    name: str = ""
    version: str | None = None
    files: list[str] = []
    versions: dict[str, str] = {}
    """By name. dpkg keeps them apart from its lists."""


class _CondaRecord(Struct):
    name: str
    version: str
    files: list[str] = []


def is_package_list(path: str) -> bool:
    return path.endswith(("RECORD", ".json", ".list", "status")) and any(
        pattern.search(path) for pattern in (_RECORD, _CONDA, _DPKG)
    )


def parse_package_list(path: str, data: bytes) -> PackageList | None:
    """None for one that is damaged: its files then belong to no package."""
    try:
        if match := _RECORD.search(path):
            files = list(map(shown_path, WheelRecord(data).paths()))
            return PackageList(path[: match.start()], match[1].replace("_", "-"), match[2], files)
        if match := _CONDA.search(path):
            record = msgspec.json.decode(data.removeprefix(BOM_UTF8), type=_CondaRecord)
            files = [each.replace("\\", "/") for each in record.files]
            return PackageList(path[: match.start()], record.name, record.version, files)
    except (ValueError, RecursionError):
        return None
    if (match := _DPKG.search(path)) is None:
        return None
    if match[1] is None:
        return PackageList(path[: match.start()], versions=_dpkg_versions(text_of(data)))
    files = [line.removeprefix("/") for line in text_of(data).splitlines()]
    return PackageList(path[: match.start()], match[1], None, files)


def _dpkg_versions(status: str) -> dict[str, str]:
    stanzas = (dict(_DPKG_FIELD.findall(stanza)) for stanza in status.split("\n\n"))
    return {each["Package"]: each["Version"] for each in stanzas if len(each) == 2}


def requirement(name: str, version: str | None) -> str:
    return encodable(name if version is None else f"{name}=={version}")


class Owners:
    """Answers `name==version` for the files under one root. The first list to claim one has it."""

    def __init__(self, lists: Iterable[PackageList]) -> None:
        lists = list(lists)
        versions = {name: version for each in lists for name, version in each.versions.items()}
        self._owners: dict[str, str] = {}
        for each in reversed(lists):
            owner = requirement(each.name, each.version or versions.get(each.name))
            self._owners.update(dict.fromkeys(each.files, owner))

    def of(self, path: str) -> str | None:
        # Where /lib is a link to /usr/lib, a package may list either.
        return self._owners.get(path) or self._owners.get(path.removeprefix("usr/"))


class UnparsedLists:
    """The first few lookups parse only the lists that name the file, as one file needs no more."""

    def __init__(self, by_path: dict[str, bytes]) -> None:
        self._by_path = by_path
        self._lookups = 0

    def owner(self, path: str) -> str | None:
        self._lookups += 1
        name = path.rpartition("/")[2]
        # The lists escape other characters, each in its own way.
        if self._lookups > _LOOKUPS_BY_SEARCH or not re.fullmatch(r"[\w.+-]+", name, re.ASCII):
            return self._all.of(path)
        lists, needle = self._by_path.items(), name.encode()
        return self._parsed(at for at, data in lists if at == DPKG_STATUS or needle in data).of(
            path
        )

    @cached_property
    def _all(self) -> Owners:
        return self._parsed(self._by_path)

    def _parsed(self, paths: Iterable[str]) -> Owners:
        return Owners(filter(None, (parse_package_list(at, self._by_path[at]) for at in paths)))
