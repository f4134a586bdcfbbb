"""conda's package cache in a tar archive or a layer, which holds copies of what is installed."""

import posixpath
import re

from gpuobj.formats.archives import CONDA_CACHE, CONDA_CACHE_MARKER
from gpuobj.formats.archives.members import clean_path
from gpuobj.formats.archives.tar import Entry
from gpuobj.packages.lists import CONDA_RECORDS

_MARKER = re.compile(rf"(?<![^/])(?:{CONDA_RECORDS}(?:/|\Z)|{CONDA_CACHE}/{CONDA_CACHE_MARKER}\Z)")


class CondaCache:
    def __init__(self, entries: list[Entry]) -> None:
        markers = filter(None, (_MARKER.search(entry.name) for entry in entries))
        bases = {marker.string[: marker.start()] for marker in markers}
        self._folders = tuple(f"{clean_path(base + CONDA_CACHE)}/" for base in bases)
        self._link_targets = {
            clean_path(posixpath.join(posixpath.dirname(path), entry.link))
            for entry in entries
            if self._folders and entry.type == "symlink"
            if not (path := clean_path(entry.name)).startswith(self._folders)
        }

    def holds(self, path: str) -> bool:
        """A file that was installed as a symbolic link to the cache is there only once."""
        return path.startswith(self._folders) and path not in self._link_targets

    def outside(self, names: list[str]) -> list[str]:
        """tar stores the bytes under the first name that it meets, which may be the cache's."""
        return [each for each in names if not (self._folders and self.holds(clean_path(each)))]
