"""What the files of a package's metadata say: its needs, its libraries, and who installed it."""

import re
from collections.abc import Iterator

from msgspec import Struct

from gpuobj.binary.region import text_of
from gpuobj.model.errors import MalformedError
from gpuobj.packages.conda_record import CondaRecord
from gpuobj.packages.lists import root_of_list
from gpuobj.packages.names import PackageName
from gpuobj.packages.wheel_record import WheelRecord

CONDA = "conda"
VENV_MARKER = "pyvenv.cfg"
_OF_A_WHEEL = re.compile(
    r"(?:\A|/)([^/-]+)-([^/]+)\.dist-info/(?:METADATA|RECORD|INSTALLER|direct_url\.json)\Z"
)
_OF_CONDA = re.compile(r"(?:\A|/)conda-meta/[^/]+\.json\Z")
_SHARED_LIBRARY = re.compile(r"(?i)\.(?:so(?:\.\d+)*|dll|pyd)\Z")
_SHORTEST_DIGEST = 20


class Claim(Struct, frozen=True):
    """A library that a package has installed."""

    path: str
    size: int | None
    digest: str


class PackageNote(Struct, frozen=True):
    """From one file. Without a `package`, the file only shows that an installation is there."""

    package: PackageName | None = None
    requires: list[str] = []
    libraries: list[Claim] = []
    installer: str | None = None
    build: str | None = None
    """conda's build string."""
    is_direct: bool = False
    """It came from a URL or a folder, and so not from an index."""


def is_shared_library(name: str) -> bool:
    return (".so" in name or "." in name[-4:]) and _SHARED_LIBRARY.search(name) is not None


def is_noted(path: str) -> bool:
    """For a path with plain slashes."""
    is_of_a_wheel = ".dist-info/" in path and _OF_A_WHEEL.search(path) is not None
    return is_of_a_wheel or path.rpartition("/")[2] == VENV_MARKER or root_of_list(path) is not None


def parse_note(path: str, data: bytes) -> PackageNote:
    if _OF_CONDA.search(path):
        return _of_conda(data)
    if (match := _OF_A_WHEEL.search(path)) is None:
        return PackageNote()
    package = PackageName.of_python(match[1], match[2])
    match path.rpartition("/")[2]:
        case "METADATA":
            return PackageNote(package, requires=metadata_values(data, "Requires-Dist"))
        case "RECORD":
            return PackageNote(package, libraries=list(_claims(WheelRecord(data))))
        case "INSTALLER":
            return PackageNote(package, installer=text_of(data[:64]).strip().lower())
    return PackageNote(package, is_direct=True)


def metadata_values(metadata: bytes, *fields: str) -> list[str]:
    from email.parser import HeaderParser

    headers = HeaderParser().parsestr(metadata.decode("utf-8-sig", "replace"))
    return [str(value).strip() for field in fields for value in headers.get_all(field, ())]


def _of_conda(data: bytes) -> PackageNote:
    try:
        record = CondaRecord(data)
    except MalformedError:
        return PackageNote()
    # pip replaces these as it likes, and keeps lists of its own.
    libraries = [each for each in _claims(record) if "site-packages/" not in each.path]
    return PackageNote(record.package, record.depends, libraries, CONDA, record.build)


def _claims(record: WheelRecord | CondaRecord) -> Iterator[Claim]:
    """A line without a true hash is for a link, or was not written by an installer."""
    for path, size in record.sizes().items():
        if is_shared_library(path) and len(digest := record.claim(path)) >= _SHORTEST_DIGEST:
            yield Claim(path, size, digest)
