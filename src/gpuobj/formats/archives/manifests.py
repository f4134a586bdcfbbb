"""Which layers make up each image, by `docker save`'s manifest.json and by an OCI index."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limits import MIB

ReadFile = Callable[[str], bytes | None]
"""The bytes of a file of the image, by its path from the image's root; None if it is absent."""
_Document = TypeVar("_Document")

LARGEST_DOCUMENT = 4 * MIB
"""What registries accept for a manifest."""
_MOST_DOCUMENT_BYTES = 64 * MIB
_MOST_REFERENCES = 4096
_MOST_PLATFORMS = 32
_PLATFORM = re.compile(r"[\w.-]{1,32}(/[\w.-]{1,32}){1,2}", re.ASCII)
_DIGEST = re.compile(r"[a-z0-9]{1,32}:[A-Za-z0-9_=-]{1,256}")
# These paths may be opened in a folder, so nothing in one may lead out of it on any system.
_PLAIN_PATH = re.compile(r"\w[\w.-]{0,254}(/\w[\w.-]{0,254}){0,8}", re.ASCII)


class _SavedImage(Struct, rename="pascal"):
    config: str
    layers: list[str] | None


class _Platform(Struct):
    """As an index gives it, and as an image's configuration does."""

    os: str | None = None
    architecture: str | None = None
    variant: str | None = None

    @property
    def name(self) -> str | None:
        name = "/".join(filter(None, (self.os, self.architecture, self.variant)))
        # The only variant of arm64 in use is often left out.
        return name.replace("arm64/v8", "arm64") if _PLATFORM.fullmatch(name) else None


class _Descriptor(Struct, rename="camel"):
    digest: str
    media_type: str = ""
    platform: _Platform | None = None

    @property
    def path(self) -> str:
        if not _DIGEST.fullmatch(self.digest):
            raise MalformedError(f"the image names a blob by the bad digest {self.digest[:80]!r}")
        return "blobs/" + self.digest.replace(":", "/")


class _Manifest(Struct):
    """An index has manifests, and an image's manifest has layers."""

    manifests: list[_Descriptor] | None = None
    layers: list[_Descriptor] | None = None
    config: _Descriptor | None = None


class Stack(NamedTuple):
    """One image."""

    platform: str | None
    layers: tuple[str, ...]
    """Their paths, from the bottom up."""


class Images:
    """What the manifests of one archive or folder declare."""

    def __init__(self, read_file: ReadFile, has_file: Callable[[str], bool]) -> None:
        self.unreadable: dict[str, str] = {}
        """Blobs that are neither a readable manifest nor a file system layer, and why."""
        self._read_file = read_file
        self._has_file = has_file
        self._references = 0
        self._document_bytes = 0
        saved, indexed = list(self._saved()), []
        if has_file("oci-layout"):
            indexed = self._indexed(is_only_source=not saved)
        # Docker lists an image in both places, and only the index knows its platform's variant.
        known = {stack.layers for stack in indexed}
        self.stacks = [stack for stack in saved if stack.layers not in known] + indexed
        if len({stack.platform for stack in self.stacks}) > _MOST_PLATFORMS:
            raise CapacityError(f"the image has over {_MOST_PLATFORMS} platforms")

    def _saved(self) -> Iterator[Stack]:
        try:
            saved = self._load("manifest.json", list[_SavedImage]) or []
        except MalformedError:
            # Many things other than images have a file of this name.
            return
        for image in saved:
            self._count(1 + len(image.layers or ()))
            layers = tuple(map(_checked_path, image.layers or ()))
            yield Stack(self._platform_in(image.config), layers)

    def _platform_in(self, configuration: str) -> str | None:
        with suppress(MalformedError):
            if platform := self._load(_checked_path(configuration), _Platform):
                return platform.name
        return None

    def _indexed(self, *, is_only_source: bool) -> list[Stack]:
        index = self._load("index.json", _Manifest)
        if index is None and is_only_source:
            raise MalformedError("the OCI layout has no index.json")
        pending = self._manifests_of(index or _Manifest())
        stacks, absent, seen = [], [], set()
        while pending:
            descriptor = pending.pop()
            if (path := descriptor.path) in seen:
                continue
            seen.add(path)
            try:
                if manifest := self._load(path, _Manifest):
                    pending += self._manifests_of(manifest)
                    stacks.append(self._stack(descriptor, manifest))
                # An index lists every platform, and tools save only those that were pulled.
                elif is_only_source:
                    absent.append(descriptor)
            except MalformedError as error:
                self.unreadable[path] = error.message
        stacks = [stack for stack in stacks if stack.layers]
        for descriptor in absent:
            if not (stacks and descriptor.platform):
                self.unreadable[descriptor.path] = "the image's manifest could not be read"
        return self._pulled(stacks)

    def _manifests_of(self, index: _Manifest) -> list[_Descriptor]:
        self._count(len(index.manifests or ()))
        return (index.manifests or [])[::-1]

    def _stack(self, descriptor: _Descriptor, manifest: _Manifest) -> Stack:
        self._count(len(manifest.layers or ()))
        layers = []
        for layer in manifest.layers or ():
            media_type = layer.media_type
            if not media_type or ("tar" in media_type and "encrypted" not in media_type):
                layers.append(layer.path)
            # Attestations and signatures are JSON, and no part of any file system.
            elif not media_type.endswith("json"):
                self.unreadable[layer.path] = (
                    f"its type {media_type[:200]!r} is not a file system layer;"
                    " inspect the blob itself"
                )
        platform = descriptor.platform.name if descriptor.platform else None
        if layers and not platform and manifest.config:
            platform = self._platform_in(manifest.config.path)
        return Stack(platform, tuple(layers))

    def _pulled(self, stacks: list[Stack]) -> list[Stack]:
        """Without the platforms that have a manifest here, and no layer of their own."""
        whole = [stack for stack in stacks if all(map(self._has_file, stack.layers))]
        platforms = {stack.platform for stack in whole}
        shared = {path for stack in whole for path in stack.layers}
        return [
            stack
            for stack in stacks
            if not whole
            or stack.platform in (None, *platforms)
            or any(path not in shared and self._has_file(path) for path in stack.layers)
        ]

    def _count(self, references: int) -> None:
        self._references += references
        if self._references > _MOST_REFERENCES:
            raise CapacityError(f"the image lists over {_MOST_REFERENCES:,} manifests and layers")

    def _load(self, path: str, shape: type[_Document]) -> _Document | None:
        data = self._read_file(path)
        if data is None:
            return None
        if len(data) > LARGEST_DOCUMENT:
            raise MalformedError(f"{path} is too large for an image's manifest")
        self._document_bytes += len(data)
        if self._document_bytes > _MOST_DOCUMENT_BYTES:
            raise CapacityError(f"the image's manifests exceed {_MOST_DOCUMENT_BYTES:,} bytes")
        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise MalformedError(f"{path} is not an image's manifest ({error})") from error


def _checked_path(path: str) -> str:
    normal = posixpath.normpath(path)
    if not _PLAIN_PATH.fullmatch(normal):
        raise MalformedError(f"the image names a layer by the bad path {path[:80]!r}")
    return normal
