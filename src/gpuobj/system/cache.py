"""The user's cache folder. It only saves time, so nothing that goes wrong with it is an error."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from zlib import crc32

from gpuobj.model.limits import MIB

FOLDER_VARIABLE = "GPUOBJ_CACHE_DIR"
MOST_BYTES = 512 * MIB
_OWN_FILE = re.compile(r"[\da-f]{64}(?:\.[\da-f]+)?\.records")


class Cleared(NamedTuple):
    folder: str
    size: int


def cache_folder() -> str:
    if named := os.environ.get(FOLDER_VARIABLE):
        return named
    from platformdirs import user_cache_dir

    return user_cache_dir("gpuobj", appauthor=False)


def cached(key: object) -> memoryview | None:
    with suppress(OSError):
        with open(path := _path_of(key), "rb") as file:
            data = memoryview(file.read(MOST_BYTES))
        with suppress(OSError):
            os.utime(path)
        return data[4:] if _checksum(path, data[4:]) == data[:4] else None
    return None


def keep(key: object, data: bytes) -> None:
    """It appears whole or not at all, and the entries that were used longest ago make room."""
    path = _path_of(key)
    draft = path.replace(".records", f".{os.urandom(8).hex()}.records")
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(draft, "xb") as file:
            file.writelines((_checksum(path, data), data))
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
    _shrink_to(MOST_BYTES)


def clear() -> Cleared:
    return Cleared(cache_folder(), _shrink_to(0))


def _checksum(path: str, data: bytes | memoryview) -> bytes:
    return crc32(data, crc32(os.path.basename(path).encode())).to_bytes(4, "little")


def _path_of(key: object) -> str:
    name = hashlib.sha256(repr((_this_build(), key)).encode()).hexdigest()
    return os.path.join(cache_folder(), f"{name}.records")


@cache
def _this_build() -> list[tuple[int, int]]:
    """A version number does not change with each commit, so the source files stand for it."""
    top = os.path.dirname(os.path.dirname(__file__))
    files = (
        os.stat(os.path.join(folder, name))
        for folder, _, names in os.walk(top)
        for name in names
        if name.endswith((".py", ".toml"))
    )
    return sorted((each.st_size, each.st_mtime_ns) for each in files)


def _shrink_to(most: int) -> int:
    """Gives the bytes that it freed. Other files in the folder are not its own."""
    entries, kept, freed = [], 0, 0
    with suppress(OSError):
        for entry in list(os.scandir(cache_folder())):
            with suppress(OSError):
                if _OWN_FILE.fullmatch(entry.name):
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > most or not most:
            with suppress(OSError):
                os.unlink(path)
                freed += size
    return freed
