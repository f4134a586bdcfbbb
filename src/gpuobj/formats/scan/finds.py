"""Checks whether the structure at a signature is really GPU code, and how long it is."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gpuobj.binary.codecs import (
    GZIP_MAGIC,
    ZSTD_MAGIC,
    Encoding,
    gzip_member_sizes,
    zstd_frame_sizes,
)
from gpuobj.binary.elf import ELF_MAGIC, ElfFile
from gpuobj.binary.lazy import decoded_lazily, decoded_so_far
from gpuobj.binary.region import Region
from gpuobj.formats.base import (
    Child,
    CodeFormat,
    ContainerFormat,
    Context,
    Format,
    Identity,
    recognise,
)
from gpuobj.model.errors import CONTENT_ERRORS, CapacityError
from gpuobj.model.limits import FREE_EXPANSION

_Check = Callable[[Region, int], Child | None]


def _is_scanned(found: Format) -> bool:
    if isinstance(found, CodeFormat):
        return bool(found.measure or found.locate)
    return isinstance(found, ContainerFormat) and found.scanned


class Finder:
    """For one scan of `size` bytes. When `salvaging` a cut file, a cut container counts too."""

    def __init__(self, context: Context, size: int = 0, *, salvaging: bool = False) -> None:
        self._context = context
        self._salvaging = salvaging
        self._formats = tuple(filter(_is_scanned, context.formats))
        self._decodable = FREE_EXPANSION + context.limits.expansion * size
        self._checks: dict[bytes, _Check] = {ZSTD_MAGIC: self._zstd_frame, GZIP_MAGIC: self._gzip}
        for each in self._formats:
            if isinstance(each, ContainerFormat):
                self._checks[each.magic] = partial(self._container, each)
            elif isinstance(each, CodeFormat):
                self._checks[each.signature] = self._bare_code
        self.signatures = tuple(self._checks)

    def at(self, region: Region, offset: int) -> Child | None:
        if self._decodable < 0:
            raise CapacityError("the scan stopped, as the file is full of streams that swell")
        head = region.peek(offset, 32)
        for signature, check in self._checks.items():
            if head.startswith(signature):
                try:
                    return check(region, offset)
                except CONTENT_ERRORS:
                    return None
        return None

    def _container(self, found: ContainerFormat, region: Region, offset: int) -> Child | None:
        child = found.frame(region, offset, self._context)
        if child.limitations and not self._salvaging:
            return None
        stored = region.sub(child.offset, child.size, "a container")
        if found.is_sound and not child.limitations:
            return child if found.is_sound(stored, self._context) else None
        findings = list(found.read(decoded_lazily(child.encoding, stored), self._context))
        entries = sum(isinstance(each, Child) for each in findings)
        # One that the cut goes through ends in a failure, as it must.
        return child if entries and (child.limitations or entries == len(findings)) else None

    def _bare_code(self, region: Region, offset: int) -> Child | None:
        payload, limits = region.rest(offset), self._context.limits
        found = recognise(payload, self._formats)
        if not isinstance(found, CodeFormat):
            return None
        if found.locate:
            start, end = found.locate(region, offset, limits)
            return Child(found.name, start, end - start)
        assert found.measure is not None
        code = payload.sub(0, found.measure(payload, limits), "a code object")
        if code.head.startswith(ELF_MAGIC):
            # Runtimes hold bare ELF headers as templates; a real object has tables as well.
            elf = ElfFile(code, limits)
            if not (elf.section_names or elf.segments):
                return None
        return Child(found.name, offset, code.size)

    def _zstd_frame(self, region: Region, offset: int) -> Child | None:
        size, decoded_size = zstd_frame_sizes(region.rest(offset))
        encoding = Encoding("zstd", decoded_size=decoded_size)
        kind = self._kind_inside(encoding, region.sub(offset, size, "a frame"))
        return Child(kind, offset, size, encoding=encoding) if kind else None

    def _gzip(self, region: Region, offset: int) -> Child | None:
        stored = region.rest(offset)
        if not (kind := self._kind_inside(Encoding("gzip", single=True), stored)):
            return None
        size, decoded_size, is_whole = gzip_member_sizes(stored, self._context.limits)
        self._decodable -= decoded_size
        # If it is not whole, decoding it says why.
        encoding = Encoding("gzip", decoded_size=decoded_size if is_whole else None, single=True)
        return Child(kind, offset, size, encoding=encoding)

    def _kind_inside(self, encoding: Encoding, stored: Region) -> str | None:
        content = decoded_lazily(encoding, stored)
        try:
            return self._kind_of(content)
        finally:
            self._decodable -= decoded_so_far(content)

    def _kind_of(self, content: Region) -> str | None:
        found = recognise(content, self._formats)
        if isinstance(found, ContainerFormat):
            framed = found.frame(content, 0, self._context)
            return None if framed.encoding or framed.limitations else found.kind
        if isinstance(found, CodeFormat) and found.locate and found.read:
            # Text has a weak signature: cuDNN holds tables that start with `.version` too.
            identity = next(found.read(content, replace(self._context, identity_only=True)))
            return found.name if isinstance(identity, Identity) and identity.target else None
        return found.name if found else None
