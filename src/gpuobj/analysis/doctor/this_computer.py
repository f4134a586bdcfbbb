"""What `doctor` takes from the computer that it runs on."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpuobj.formats.hosts.linkage import ARM
from gpuobj.model.errors import RequestError

_CPUS = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": ARM, "arm64": ARM}


def active_environment() -> str:
    """A virtual environment may be activated on top of a conda one, and not the other way round."""
    own = sys.prefix if sys.prefix != sys.base_prefix else None
    if found := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or own:
        return found
    raise RequestError("no virtual or conda environment is active; name a folder, wheel or image")


def cpu() -> str | None:
    return _CPUS.get(platform.machine().lower())


def has_library(name: str) -> bool:
    """Whether the loader would find it outside the environment."""
    variable = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
    folders = filter(None, os.environ.get(variable, "").split(os.pathsep))
    is_listed = f"/{name}\0".encode() in _loader_cache()
    return is_listed or any(os.path.isfile(os.path.join(folder, name)) for folder in folders)


@cache
def _loader_cache() -> bytes:
    with suppress(OSError):
        return Path("/etc/ld.so.cache").read_bytes()
    return b""
