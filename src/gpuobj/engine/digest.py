"""The SHA-256 by which a caller says which exact file a request is about."""

import re
from collections.abc import Callable

from gpuobj.binary.region import Region
from gpuobj.engine.walk.decoding import sha256_of
from gpuobj.model.errors import ChangedError, RequestError
from gpuobj.model.limits import MIB


def check_spelling(expected_sha256: str | None) -> None:
    if expected_sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", expected_sha256):
        raise RequestError("expected_sha256 must be 64 hexadecimal digits")


class GradualDigest:
    """Of a file that workers are reading, so that they do not stand idle while it is hashed."""

    def __init__(self, contents: Region) -> None:
        import hashlib

        self._chunks, self._sha256 = contents.chunks(MIB), hashlib.sha256()

    def advance(self) -> None:
        self._sha256.update(next(self._chunks, b""))

    def finish(self, tick: Callable[[], None]) -> str:
        for chunk in self._chunks:
            tick()
            self._sha256.update(chunk)
        return self._sha256.hexdigest()


def verified_digest(contents: Region, expected_sha256: str, tick: Callable[[], None]) -> str:
    digest = sha256_of(contents, tick)
    if digest != expected_sha256.lower():
        raise ChangedError(f"the file has changed: its SHA-256 is {digest}, not the one expected")
    return digest
