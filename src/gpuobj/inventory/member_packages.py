"""The packages of an installation inside an archive or an image.

Its lists of files may come anywhere in the archive, so the owners are known only at its end.
"""

import posixpath
from collections.abc import Iterable
from typing import cast

from gpuobj.binary.codecs import Codec, Encoding
from gpuobj.binary.lazy import decoded_lazily
from gpuobj.binary.region import text_of
from gpuobj.engine.request import Visit
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.formats.cut_record import LARGEST_RECORD, list_place
from gpuobj.packages.lists import (
    LARGEST_LIST,
    Owners,
    PackageList,
    is_package_list,
    parse_package_list,
)


def package_list_of(visit: Visit) -> PackageList | None:
    """For a probe."""
    row = visit.object
    if row is None or row.kind != "member" or not is_package_list(name := _normal(row.name or "")):
        return None
    with ReaderOutput():
        return parse_package_list(name, start_of_member(visit, LARGEST_LIST))
    return None


def cut_list_of(visit: Visit) -> str | None:
    """For a probe: the text of a package's list of cuts, which is empty if it cannot be decoded."""
    if not list_place(visit.path):
        return None
    with ReaderOutput():
        if visit.object is None:
            return text_of(visit.stored.peek(0, LARGEST_RECORD))
        return text_of(start_of_member(visit, LARGEST_RECORD))
    return ""


def start_of_member(visit: Visit, size: int) -> bytes:
    """The walk does not decode a member in which it expects no code."""
    row = visit.object
    assert row is not None
    encoding = Encoding(cast(Codec, row.compression), decoded_size=row.decoded_size)
    return (visit.decoded or decoded_lazily(encoding, visit.stored)).peek(0, size)


def _normal(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


class MemberPackages:
    def __init__(self, lists: Iterable[tuple[str | None, PackageList]]) -> None:
        """Each list comes with the path of the member that holds it."""
        by_root: dict[tuple[str, str], list[PackageList]] = {}
        for path, each in lists:
            by_root.setdefault(((path or "").rpartition("!")[0], each.root), []).append(each)
        self._owners = {root: Owners(found) for root, found in by_root.items()}

    def owner(self, path: str | None) -> str | None:
        """That of the innermost member on the path that a package lists."""
        while self._owners and path and "!" in path:
            path, _, name = path.rpartition("!")
            name = _normal(name)
            for cut in reversed([0, *(at + 1 for at, mark in enumerate(name) if mark == "/")]):
                owners = self._owners.get((path, name[:cut]))
                if owners and (found := owners.of(name[cut:])):
                    return found
        return None
