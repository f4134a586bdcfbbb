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
        self._hard_links: dict[str, str] = {}
        self._link_targets: set[str] = set()
        if not self._folders:
            return
        for entry in entries:
            path = clean_path(entry.name)
            if path.startswith(self._folders):
                continue
            if entry.type == "hardlink":
                self._hard_links.setdefault(clean_path(entry.link), entry.name)
            elif entry.type == "symlink":
                target = posixpath.join(posixpath.dirname(path), entry.link)
                self._link_targets.add(clean_path(target))

    def holds(self, path: str) -> bool:
        """A file that was installed as a symbolic link to the cache is there only once."""
        return path.startswith(self._folders) and path not in self._link_targets

    def name_outside(self, entry: Entry) -> str | None:
        """tar stores the bytes under the first name that it meets, which may be the cache's."""
        if self._folders and self.holds(path := clean_path(entry.name)):
            return self._hard_links.get(path)
        return entry.name
