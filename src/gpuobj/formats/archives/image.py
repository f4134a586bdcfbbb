"""Container images, saved by `docker save` or laid out as OCI says, as their final file system."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.region import Region
from gpuobj.formats.archives import IMAGE_MARKERS
from gpuobj.formats.archives.conda_cache import CondaCache
from gpuobj.formats.archives.layers import layer_readers
from gpuobj.formats.archives.manifests import LARGEST_DOCUMENT, Images, ReadFile
from gpuobj.formats.archives.members import clean_path
from gpuobj.formats.archives.streams import stream_encoding
from gpuobj.formats.archives.tar import Entry, is_tar
from gpuobj.formats.archives.unopened import Refusal
from gpuobj.formats.base import Observation, Reader
from gpuobj.formats.placeholders import promises_code
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.paths import MEMBER_MARK

_MOST_LINKS = 8


def plan_layers(
    read_file: ReadFile, resolve: Callable[[str], str | None]
) -> list[tuple[str, Reader]]:
    """The blobs of an image, each with the reader of its decoded bytes.

    `resolve` follows a path's links, and gives None if there is no such file. The readers share
    state: run them in this order, in one process. No path leaves the image's root.
    Blobs that are absent, manifests too, are listed all the same, for the caller to report.
    Raises `MalformedError` or `CapacityError` if the index cannot be used.
    """
    images = Images(read_file, lambda path: resolve(path) is not None)
    platforms: dict[str | None, list[list[str]]] = {}
    for platform, layers in images.stacks:
        platforms.setdefault(platform, []).append([resolve(path) or path for path in layers])
    plan = []
    for platform, stacks in platforms.items():
        plan += layer_readers(
            stacks, (platform or "unknown") + MEMBER_MARK if len(platforms) > 1 else ""
        )
    planned = {path for path, _ in plan}
    refused = {resolve(path) or path: reason for path, reason in images.unreadable.items()}
    return plan + [(path, Refusal(why)) for path, why in refused.items() if path not in planned]


def layer_encoding(region: Region) -> Encoding | None:
    """How a layer is compressed. Its bytes decide, as media types are often wrong or absent."""
    return None if is_tar(region) else stream_encoding(region)


def read_image_or_files(region: Region, entries: list[Entry]) -> Iterator[Observation]:
    """The layers of the image in a tar archive, if it has one, and the files that lie beside it."""
    layout = _Layout(region, entries)
    try:
        plan = plan_layers(layout.read_file, layout.resolve)
    except (MalformedError, CapacityError) as error:
        plan = []
        fallback = "its layers are read as plain archives, deleted files included"
        yield limitation(error.code, f"{error.message}; {fallback}")
    for path, reader in plan:
        yield layout.layer(path, reader)
    layers = {layout.file(path) for path, _ in plan}
    cache, links = CondaCache(entries), dict[str, list[str]]()
    for entry in (each for each in entries if each.type == "hardlink"):
        links.setdefault(clean_path(entry.link), []).append(entry.name)
    for entry in entries:
        # Other blobs are manifests, configurations, or left over from images that are gone.
        is_file = entry.has_content and entry not in layers and not (plan and layout.is_blob(entry))
        others = links.get(clean_path(entry.name), ()) if links else ()
        if is_file and (names := cache.outside([entry.name, *others])):
            yield entry.as_member(region, *names)
    yield from _dangling_links(entries)


def _dangling_links(entries: list[Entry]) -> Iterator[Limitation]:
    """Links may lead through other links, so one counts only if no other entry has that name."""
    names = Counter(posixpath.basename(entry.name) for entry in entries)
    for entry in entries:
        if entry.type != "symlink":
            continue
        name, target = posixpath.basename(entry.name), posixpath.basename(entry.link)
        is_lost = names[target] == (name == target)
        if is_lost and promises_code(name):
            message = f"{entry.name!r} is a link to {entry.link!r}, which is not in the archive"
            yield limitation("external-code", message)


class _Layout:
    """The entries of a tar archive, by their paths from the root of the image that it may hold."""

    def __init__(self, region: Region, entries: list[Entry]) -> None:
        self._region = region
        paths = {clean_path(entry.name): entry for entry in entries}
        # `tar cf image.tar folder` puts the layout one level down.
        self._root = ""
        for marker in IMAGE_MARKERS:
            if found := [path for path in paths if posixpath.basename(path) == marker]:
                self._root = found[0].removesuffix(marker) if len(found) == 1 else ""
                break
        self._entries = {
            path.removeprefix(self._root): entry
            for path, entry in paths.items()
            if path.startswith(self._root)
        }

    def resolve(self, path: str) -> str | None:
        """Follow links, by which older Docker stores a layer's second copy."""
        for _ in range(_MOST_LINKS):
            entry = self._entries.get(path)
            if entry is None or entry.type not in ("symlink", "hardlink"):
                break
            if entry.type == "symlink":
                path = clean_path(posixpath.join(posixpath.dirname(path), entry.link))
            else:
                path = clean_path(entry.link).removeprefix(self._root)
        return path if self.file(path) else None

    def file(self, path: str) -> Entry | None:
        entry = self._entries.get(path)
        return entry if entry and entry.type == "file" else None

    def is_blob(self, entry: Entry) -> bool:
        return clean_path(entry.name).startswith(self._root + "blobs/")

    def read_file(self, path: str) -> bytes | None:
        entry = self.file(self.resolve(path) or "")
        if entry is None:
            return None
        return self._region.peek(entry.offset, min(entry.size, LARGEST_DOCUMENT + 1))

    def layer(self, path: str, reader: Reader) -> Observation:
        entry = self.file(path)
        if entry is None:
            return limitation(
                "truncated",
                f"the image's blob {path!r} is not in the archive; pull and save the image again",
            )
        layer = entry.as_member(self._region, path)
        layer.kind, layer.reader, layer.in_order = "layer", reader, True
        layer.encoding = layer_encoding(self._region.sub(layer.offset, layer.size, "the layer"))
        return layer
