"""The file in `conda-meta` in which conda lists a package's licence and its installed files."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from gpuobj.model.errors import MalformedError
from gpuobj.packages.names import PackageName
from gpuobj.packages.wheel_record import Stamp, Stamper, listed_path

_LOGIN = re.compile(r"(?<=//)[^/]*@|/t/[^/]+(?=/)|[?#].*")


def channel_in(record: str) -> str | None:
    """As conda's options take it: without the platform's folder, a login or a token."""
    with suppress(ValueError, RecursionError, AttributeError, LookupError, TypeError):
        document = json.loads(record)
        channel = _LOGIN.sub("", document["channel"]).rstrip("/")
        channel = channel.removesuffix(f"/{document.get('subdir')}")
        # conda writes `<unknown>` for a package that came as a file.
        return channel if channel[0].isalnum() else None
    return None


class CondaRecord:
    """Offers what `WheelRecord` does."""

    def __init__(self, data: bytes) -> None:
        self._deleted: set[str] = set()
        try:
            self._document = json.loads(data)
            self.licence = str(self._document.get("license") or "")
            name, version = self._document.get("name"), self._document.get("version")
            self.package = PackageName(str(name), str(version)) if name and version else None
            self.depends = [str(each) for each in self._document.get("depends") or ()]
            self.build = str(self._document.get("build") or "")
            rows = (self._document.get("paths_data") or {}).get("paths") or ()
            files = self._document.get("files") or ()
            self._rows: dict[str, dict[str, Any]] = {listed_path(path): {} for path in files}
            self._rows |= {listed_path(row["_path"]): row for row in rows}
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError) as error:
            raise MalformedError(f"it is not one of conda's records ({error})") from error

    def paths(self) -> Iterable[str]:
        return self._rows.keys()

    def sizes(self) -> dict[str, int | None]:
        stated = ((path, row.get("size_in_bytes")) for path, row in self._rows.items())
        return {path: size if isinstance(size, int) else None for path, size in stated}

    def claim(self, path: str) -> str:
        row = self._rows.get(path, {})
        if row.get("path_type") == "softlink":
            return ""
        return str(row.get("sha256_in_prefix") or row.get("sha256") or "")

    def fits(self, path: str, stamper: Stamper) -> bool:
        return not self.claim(path) or self.claim(path) == stamper("sha256").digest

    def enter(self, path: str) -> None:
        if path in self._rows:
            return
        hashes = {"sha256": "", "sha256_in_prefix": ""}
        self._rows[path] = {"_path": path, "path_type": "hardlink", **hashes, "size_in_bytes": 0}
        if isinstance(files := self._document.get("files"), list):
            files.append(path)
        if rows := (self._document.get("paths_data") or {}).get("paths"):
            rows.append(self._rows[path])

    def restamp(self, path: str, stamp: Stamp | None) -> None:
        """`sha256` stays where it is not that of the installed file, which had a prefix put in."""
        if stamp is None:
            self._deleted.add(path)
            self._rows.pop(path, None)
            return
        row, claim = self._rows.get(path, {}), self.claim(path)
        for key in ("sha256", "sha256_in_prefix"):
            if row.get(key) == claim:
                row[key] = stamp.digest
        if "size_in_bytes" in row:
            row["size_in_bytes"] = stamp.size

    def encoded(self) -> bytes:
        document, gone = self._document, self._deleted
        if gone and (files := document.get("files")):
            document["files"] = [path for path in files if listed_path(path) not in gone]
        if gone and (rows := (document.get("paths_data") or {}).get("paths")):
            rows[:] = (row for row in rows if listed_path(row["_path"]) not in gone)
        return msgspec.json.format(json.dumps(document).encode()) + b"\n"
