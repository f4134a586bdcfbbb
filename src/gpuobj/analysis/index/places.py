"""The paths that an index was made of, and where they are on disk."""

import os
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from msgspec.structs import replace

from gpuobj.analysis.index.database import opened
from gpuobj.analysis.index.layout import Manifest, Origin
from gpuobj.system.files import shown_path


class Places(NamedTuple):
    paths: list[str]
    """As they were typed, which is how the rows spell them."""
    base: str
    """The folder in which the relative ones start."""

    @classmethod
    def of(cls, folder: str, manifest: Manifest) -> "Places":
        """An index without an `origin` has only its rows to tell, and the current folder."""
        if origin := manifest.origin:
            return cls([_unquoted(path) for path in origin.paths], base_of(manifest))
        anchors = manifest.anchors
        paths = [a for at, a in enumerate(anchors) if not is_within(a, anchors[:at])]
        if manifest.parts:
            # The order is not needed, and a run must be able to mend it.
            with opened(folder, replace(manifest, order=None)) as database:
                named = "SELECT path FROM files WHERE depth = 0 AND opening.named ORDER BY path"
                paths += [path for (path,) in database.execute(named).fetchall()]
        return cls(paths, "").anchored()

    @property
    def origin(self) -> Origin:
        return Origin([_quoted(path) for path in self.paths], _quoted(self.base))

    @property
    def has_relative(self) -> bool:
        return not all(map(os.path.isabs, self.paths))

    def anchored(self) -> "Places":
        return self._replace(base=(self.base or os.getcwd()) if self.has_relative else "")

    def located(self, path: str) -> str:
        return os.path.join(self.base, path)

    def adding(self, named: Iterable[str]) -> "Places":
        """One spelling must not stand for two files, so all relative paths keep one base."""
        paths = {os.path.normpath(self.located(path)): path for path in self.paths}
        for path in named:
            if not os.path.isabs(path) and self.has_relative and self.base != os.getcwd():
                paths.setdefault(os.path.abspath(path), os.path.join(os.getcwd(), path))
            else:
                paths.setdefault(os.path.abspath(path), path)
        return self._replace(paths=list(paths.values())).anchored()

    def is_deleted_file(self, path: str, manifest: Manifest) -> bool:
        """A folder that is missing may only be unmounted, and so may a file without neighbours."""
        located = self.located(path)
        if shown_path(path) in manifest.anchors or os.path.exists(located):
            return False
        if is_guessed(path, manifest):
            return False
        try:
            names = os.listdir(os.path.dirname(located))
        except OSError:
            return False
        return bool(names) and os.path.basename(located) not in names


def base_of(manifest: Manifest) -> str:
    """Empty if the index has no relative path, or does not record where they start."""
    return _unquoted(manifest.origin.base) if manifest.origin else ""


def is_guessed(path: str, manifest: Manifest) -> bool:
    """Whether the path may start in another folder than it did when the index was made."""
    return manifest.origin is None and not os.path.isabs(path)


def is_within(path: str, places: Iterable[str]) -> bool:
    """By their spelling alone."""
    return any(path == each or path.startswith(os.path.join(each, "")) for each in places)


def _quoted(path: str) -> str:
    """A path need not be text, which JSON must be."""
    return quote(os.fsencode(path), "/\\: +")


def _unquoted(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
