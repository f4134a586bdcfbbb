"""Finds the vendors' programs, never in the current folder, which may be a package to read."""

import os
import shutil
from collections.abc import Iterable


def search_path() -> list[str]:
    return list(filter(os.path.isabs, os.get_exec_path()))


def find_programs(name: str, folders: Iterable[str]) -> list[str]:
    """Every copy in those of the folders that are absolute."""
    name += ".exe" if os.name == "nt" else ""
    paths = (shutil.which(os.path.join(each, name)) for each in folders if os.path.isabs(each))
    return list(dict.fromkeys(filter(None, paths)))
