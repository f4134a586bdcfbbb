"""The RECORD file, in which a Python package lists the hash and size of each of its files."""

import csv
import hashlib
import io
import posixpath
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable
from typing import NamedTuple

_MOST_DIGITS = 20
_MOVED_BY_INSTALLER = re.compile(r"\A[^/]+\.data/(?:platlib|purelib)/")
_BOM = "\ufeff"
HASH_ALGORITHMS = {name for name in hashlib.algorithms_guaranteed if not name.startswith("shake")}


class Stamp(NamedTuple):
    """A file's hash, in hexadecimal, and its size."""

    digest: str
    size: int


Stamper = Callable[[str], Stamp]
"""Gives a file's stamp for the name of an algorithm."""


def stamp_of(chunks: Iterable[bytes], algorithm: str = "sha256") -> Stamp:
    digest, size = hashlib.new(algorithm, usedforsecurity=False), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return Stamp(digest.hexdigest(), size)


def claim_fits(claim: str, stamper: Stamper) -> bool:
    algorithm, _, stated = claim.partition("=")
    if not stated or algorithm not in HASH_ALGORITHMS:
        return not stated
    digest = stamper(algorithm).digest
    # Some builders write hexadecimal, or leave the padding.
    return stated.rstrip("=") in (digest, _base64(digest))


def listed_path(path: str) -> str:
    """Tools on Windows write backslashes."""
    return posixpath.normpath(path.replace("\\", "/"))


class WheelRecord:
    """Each line is read by itself, so a broken one costs no other. Only changed lines change."""

    def __init__(self, data: bytes) -> None:
        text = data.decode("utf-8", "surrogateescape")
        self._start = _BOM if text.startswith(_BOM) else ""
        self._lines = io.StringIO(text.removeprefix(_BOM), newline="").readlines()
        self._numbers: dict[str, list[int]] = {}
        for number, line in enumerate(self._lines):
            if path := _fields(line)[0]:
                self._numbers.setdefault(listed_path(path), []).append(number)

    def paths(self) -> Iterable[str]:
        return self._numbers.keys()

    def sizes(self) -> dict[str, int | None]:
        stated = ((path, _fields(self._lines[at[-1]])[2]) for path, at in self._numbers.items())
        return {path: _size(text.strip()) for path, text in stated}

    def claim(self, path: str) -> str:
        """The hash that is stated for a path; empty if there is none."""
        numbers = self._numbers.get(listed_path(path))
        return _fields(self._lines[numbers[-1]])[1].strip() if numbers else ""

    def fits(self, path: str, stamper: Stamper) -> bool:
        return claim_fits(self.claim(path), stamper)

    def enter(self, path: str) -> None:
        """Gives the path a line, if it has none."""
        if listed_path(path) in self._numbers:
            return
        ending = "\r\n" if self._lines and self._lines[0].endswith("\r\n") else "\n"
        if self._lines and not self._lines[-1].endswith(("\r", "\n")):
            self._lines[-1] += ending
        text = io.StringIO()
        csv.writer(text, lineterminator=ending).writerow([path, "", ""])
        self._numbers[listed_path(path)] = [len(self._lines)]
        self._lines.append(text.getvalue())

    def restamp(self, path: str, stamp: Stamp | None) -> None:
        """None removes the path's line."""
        for number in self._numbers.get(listed_path(path), ()):
            line, text = self._lines[number], io.StringIO()
            if stamp:
                writer = csv.writer(text, lineterminator=line[len(line.rstrip("\r\n")) :])
                writer.writerow([_fields(line)[0], f"sha256={_base64(stamp.digest)}", stamp.size])
            self._lines[number] = text.getvalue()
        if stamp is None:
            self._numbers.pop(listed_path(path), None)

    def encoded(self) -> bytes:
        return (self._start + "".join(self._lines)).encode("utf-8", "surrogateescape")


def _fields(line: str) -> list[str]:
    """At least the path, the hash and the size, which may be empty."""
    if '"' not in line:
        return [*line.rstrip("\r\n").split(","), "", ""]
    try:
        return [*next(csv.reader([line])), "", "", ""]
    except csv.Error:
        return ["", "", ""]


def _size(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < _MOST_DIGITS else None


def _base64(digest: str) -> str:
    return urlsafe_b64encode(bytes.fromhex(digest)).rstrip(b"=").decode()


def installed_path(member: str) -> str:
    """Where a wheel's member lands, counted from site-packages."""
    return _MOVED_BY_INSTALLER.sub("", member)
