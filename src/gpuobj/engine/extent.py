"""What belongs to a folder that is given as an input: all but conda's cache and other environments.

The environments of a base that lies deeper in the input do belong, as any environment there does.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from gpuobj.formats.archives import CONDA_CACHE, CONDA_CACHE_MARKER
from gpuobj.packages.lists import CONDA_RECORDS
from gpuobj.system.files import is_inside

_CONDA_ENVIRONMENTS = "envs"


def is_left_out(folder: str, name: str, root: str) -> bool:
    """For an entry of a folder in the input `root`. All paths here are real ones."""
    if name == CONDA_CACHE and os.path.isfile(os.path.join(folder, name, CONDA_CACHE_MARKER)):
        return True
    is_apart = name == CONDA_CACHE or (name == _CONDA_ENVIRONMENTS and folder == root)
    return is_apart and os.path.isdir(os.path.join(folder, CONDA_RECORDS))


def belongs(path: str, root: str) -> bool:
    if not is_inside(path, root):
        return False
    while len(path) > len(root):
        path, name = os.path.split(path)
        if is_left_out(path, name, root):
            return False
    return True


def files_below(root: str) -> Iterator[str]:
    """The paths of all but folders. A link is among them, and is not followed."""
    for folder, inner, files in os.walk(root):
        inner[:] = (name for name in inner if not is_left_out(folder, name, root))
        links = (name for name in inner if os.path.islink(os.path.join(folder, name)))
        yield from (os.path.join(folder, name) for name in sorted([*files, *links]))


def hard_links_below(root: str) -> dict[tuple[int, int], list[str]]:
    """By device and inode, the paths of each file that has several names anywhere."""
    names: dict[tuple[int, int], list[str]] = {}
    for path in files_below(root):
        # Another run's drafts come and go.
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            if status.st_nlink > 1 and status.st_ino:
                names.setdefault((status.st_dev, status.st_ino), []).append(path)
    return names
