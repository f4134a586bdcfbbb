"""The files of a layer that reach an image's final file system.

Layers are read from the top down, each once however many images share it. Each notes what it hides,
and a file counts if in some image no layer above hides it. A set of layers is an int, one bit each.
"""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.formats.archives.conda_cache import CondaCache
from gpuobj.formats.archives.members import clean_path
from gpuobj.formats.archives.tar import Entry, list_tar
from gpuobj.formats.base import Context, Observation, Reader
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_ROOT = 0


class _Overlay:
    """What the layers read so far hide, as a tree of paths whose nodes are numbers."""

    def __init__(self) -> None:
        self.layers_read = 0
        self.links_down: dict[str, list[str]] = {}
        """The names of hard links whose original is in a lower layer, by that original's path."""
        self._nodes: dict[tuple[int, str], int] = {}
        self._hiding_file = [0]
        self._hiding_contents = [0]

    def add(self, path: str, is_folder: bool, layer: int, limits: Limits) -> None:
        *folders, name = path.split("/")
        node = _ROOT
        for folder in folders:
            node = self._occupy(node, folder, layer)
        if name == _OPAQUE:
            self._hiding_contents[node] |= layer
        else:
            node = self._occupy(node, name.removeprefix(_WHITEOUT), layer)
            # Folders merge; anything else takes the place of a whole tree.
            if name.startswith(_WHITEOUT) or not is_folder:
                self._hiding_contents[node] |= layer
        limits.check("entries", len(self._nodes), "paths in the image")

    def _occupy(self, parent: int, name: str, layer: int) -> int:
        node = self._nodes.setdefault((parent, name), len(self._hiding_file))
        if node == len(self._hiding_file):
            self._hiding_file.append(0)
            self._hiding_contents.append(0)
        self._hiding_file[node] |= layer
        return node

    def layers_hiding(self, path: str) -> int:
        node, layers = _ROOT, 0
        for name in path.split("/"):
            layers |= self._hiding_contents[node]
            child = self._nodes.get((node, name))
            if child is None:
                return layers
            node = child
        return layers | self._hiding_file[node]


class _LayerReader(Struct, frozen=True):
    overlay: _Overlay
    layer: int
    above: frozenset[int]
    """For each image that has this layer, the layers above it."""
    prefix: str
    """Starts each member's name."""

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        if any(layers & ~self.overlay.layers_read for layers in self.above):
            yield limitation(
                "metadata-missing",
                "a layer above this one could not be read first,"
                " so files that it deletes or replaces may be counted",
            )
        entries, problems = list_tar(region, context.limits)
        for entry, names in sorted(self._survivors(entries).items(), key=lambda f: f[0].offset):
            yield entry.as_member(region, *(self.prefix + name for name in names))
        yield from problems
        for entry in entries:
            if path := clean_path(entry.name):
                self.overlay.add(path, entry.type == "folder", self.layer, context.limits)
        if not problems:
            self.overlay.layers_read |= self.layer

    def _survivors(self, entries: list[Entry]) -> dict[Entry, list[str]]:
        """Each file that keeps a name, with those that it keeps."""
        contents: dict[str, Entry] = {}
        for entry in entries:
            original = contents.get(clean_path(entry.link)) if entry.type == "hardlink" else None
            contents[clean_path(entry.name)] = original or entry
        names: dict[Entry, list[str]] = {}
        links_down, cache = dict[str, list[str]](), CondaCache(entries)
        for path, entry in contents.items():
            kept = self.overlay.links_down.pop(path, [])
            if self._is_visible(path) and not cache.holds(path):
                kept.insert(0, path)
            if kept and entry.has_content:
                names.setdefault(entry, []).extend(kept)
            elif kept and entry.type == "hardlink":
                links_down.setdefault(clean_path(entry.link), []).extend(kept)
        for path, kept in links_down.items():
            self.overlay.links_down[path] = kept + self.overlay.links_down.get(path, [])
        return names

    def _is_visible(self, path: str) -> bool:
        if "/" + _WHITEOUT in "/" + path:
            return False
        hiding = self.overlay.layers_hiding(path)
        return any(not hiding & layers for layers in self.above)


def layer_readers(stacks: list[list[str]], prefix: str) -> list[tuple[str, Reader]]:
    """Each layer once, in reading order, from each image's layers listed bottom up."""
    # A layer listed twice adds nothing in its lower place, as it replaces all of that itself.
    top_down = [list(dict.fromkeys(reversed(stack))) for stack in stacks]
    bits = {path: 1 << index for index, path in enumerate(_reading_order(top_down))}
    above: dict[str, set[int]] = {path: set() for path in bits}
    for stack in top_down:
        layers = 0
        for path in stack:
            above[path].add(layers)
            layers |= bits[path]
    overlay = _Overlay()
    return [
        (path, _LayerReader(overlay, bits[path], frozenset(above[path]), prefix)) for path in bits
    ]


def _reading_order(top_down: list[list[str]]) -> list[str]:
    listed: dict[str, list[str]] = {path: [] for stack in top_down for path in stack}
    for stack in top_down:
        for upper, lower in pairwise(stack):
            listed[lower].append(upper)
    try:
        return list(TopologicalSorter(listed).static_order())
    except CycleError:
        # Images stack the same layers in opposite orders; a layer read too early says so.
        return list(listed)
