"""The RECORD file, in which a Python package lists the hash and size of each of its files."""

import csv
import hashlib
import io
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping

from gpuobj.model.errors import MalformedError

Stamp = tuple[str, str]
"""A file's hash and size, as RECORD spells them."""


def stamp_of(chunks: Iterable[bytes]) -> Stamp:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return f"sha256={urlsafe_b64encode(digest.digest()).rstrip(b'=').decode()}", str(size)


def recorded_paths(record: bytes) -> list[str]:
    return [row[0] for _, row in _rows(record) if row]


def unhashed_paths(record: bytes) -> set[str]:
    return {row[0] for _, row in _rows(record) if row and not any(row[1:2])}


def updated_record(record: bytes, stamps: Mapping[str, Stamp | None]) -> bytes:
    """Only the lines of these paths change; None removes one."""
    text = io.StringIO()
    for line, row in _rows(record):
        if not row or row[0] not in stamps:
            text.write(line)
        elif stamp := stamps[row[0]]:
            ending = line[len(line.rstrip("\r\n")) :]
            csv.writer(text, lineterminator=ending).writerow([row[0], *stamp])
    return text.getvalue().encode("utf-8", "surrogateescape")


def _rows(record: bytes) -> Iterator[tuple[str, list[str]]]:
    lines = io.StringIO(record.decode("utf-8", "surrogateescape"), newline="").readlines()
    reader, start = csv.reader(lines), 0
    try:
        for row in reader:
            yield "".join(lines[start : reader.line_num]), row
            start = reader.line_num
    except csv.Error as error:
        raise MalformedError(f"RECORD is not valid CSV ({error})") from error
