"""The work that needs an object's bytes, and so runs where they are."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.size.contents import Contents, Detail, contents_of
from gpuobj.analysis.size.packing import BY_SECTION, ROUGH, THOROUGH, Packing, estimate_packing
from gpuobj.analysis.size.tally import Span
from gpuobj.binary.region import Region
from gpuobj.engine.request import Visit
from gpuobj.formats import FORMATS
from gpuobj.formats.base import Child, FileFormat, recognise
from gpuobj.formats.hosts.usage import SectionRange, section_ranges
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limitations import FAILURES
from gpuobj.model.limits import Limits

_NOTHING: Span = (0, 0)


class Layout(NamedTuple):
    """The decoded bytes of a file or container, cut so that no byte is in two spans."""

    size: int
    payloads: list[Span]
    headers: list[Span]
    outer_headers: list[int]
    """The size of each child's header, where that is part of the container's own header."""
    packing: Packing | None = None
    """Only a file has one."""
    sections: Sequence[SectionRange] = ()
    """A host's, if they were asked for."""
    exports: frozenset[str] | None = None
    """The names that a host with GPU code exports, if they were asked for."""


class Measured(NamedTuple):
    layout: Layout | None = None
    """Of a file or a container."""
    contents: Contents | None = None
    """Of a code object that was decoded."""


NOT_MEASURED = Measured()


class SizeProbe(Struct, frozen=True):
    limits: Limits
    detail: Detail
    sections: bool = False
    exports: bool = False
    threads: int = 1

    def __call__(self, visit: Visit) -> Measured | None:
        row = visit.object
        if row is None or row.kind not in CODE_KINDS:
            return Measured(self._layout(visit))
        if not visit.selected or row.inspection in FAILURES or visit.decoded is None:
            return None
        return Measured(contents=contents_of(row.kind, visit.decoded, self.limits, self.detail))

    def _layout(self, visit: Visit) -> Layout:
        row, layout = visit.object, _layout(visit)
        if row and row.kind not in FILE_KINDS:
            return layout
        layout = layout._replace(packing=_packing(visit, layout.size, self.threads))
        if (self.sections or self.exports) and visit.decoded:
            found = recognise(visit.decoded, FORMATS)
            if isinstance(found, FileFormat) and not found.is_archive:
                return self._with_host_facts(layout, found.name, visit.decoded)
        return layout

    def _with_host_facts(self, layout: Layout, format_name: str, host: Region) -> Layout:
        if self.exports and layout.payloads:
            layout = layout._replace(exports=_exports(format_name, host, self.limits))
        if self.sections and (listed := section_ranges(format_name, host, self.limits)):
            spans = _disjoint([(each.start, each.end) for each in listed], layout.size)
            named = [SectionRange(each.name, *at) for each, at in zip(listed, spans, strict=True)]
            layout = layout._replace(sections=named)
            if layout.packing and not layout.payloads:
                # Only its total was estimated, which must be the same under every grouping.
                finer = estimate_packing(host, BY_SECTION, layout.packing.total)
                layout = layout._replace(packing=finer)
        return layout


def _exports(format_name: str, host: Region, limits: Limits) -> frozenset[str]:
    """Only ELF's dynamic linker lets one library's export stand in for another's."""
    from gpuobj.formats.hosts.elf.linked import exported_names

    return (exported_names(host, limits) if format_name == "elf" else None) or frozenset()


def _layout(visit: Visit) -> Layout:
    row, children = visit.object, visit.children
    if visit.decoded:
        size = visit.decoded.size
    else:
        assert row is not None
        size = row.encoded_size if row.decoded_size is None else row.decoded_size
    space = row.id if row else None
    uses = Counter(child.header for child in children)
    headers, outer = [], []
    for child in children:
        header = child.header if uses[child.header] == 1 and _owns_header(child) else None
        here = header is not None and header.container_id == space
        headers.append(
            (header.offset, header.offset + header.size) if header and here else _NOTHING
        )
        outer.append(header.size if header and not here else 0)
    spans = _disjoint([*((child.offset, child.end) for child in children), *headers], size)
    return Layout(size, spans[: len(children)], spans[len(children) :], outer)


def _owns_header(child: Child) -> bool:
    """The headers of sections, fatbins and plain bundles stay with what holds them."""
    return child.kind in CODE_KINDS or child.kind == "cuda-group"


def _disjoint(spans: list[Span], size: int) -> list[Span]:
    """Where spans overlap, the one that starts first keeps the bytes."""
    covered = 0
    for index in sorted(range(len(spans)), key=lambda index: spans[index][0]):
        start, end = max(spans[index][0], covered), min(spans[index][1], size)
        if start < end:
            spans[index], covered = (start, end), end
        else:
            spans[index] = _NOTHING
    return spans


def _packing(visit: Visit, size: int, threads: int) -> Packing:
    row, region = visit.object, visit.decoded
    if region is None:
        # It holds nothing worth decoding, so its compressed size stands in, whatever the codec.
        return Packing.even(size, visit.stored.size if size else 0)
    total = row.encoded_size if row and row.compression == "deflate" and size else None
    found = recognise(region, FORMATS) if visit.children else None
    is_package = isinstance(found, FileFormat) and found.is_archive and found.name != "ar"
    if is_package or any(child.kind == "layer" for child in visit.children):
        return Packing.even(size, size)  # Its members count in its place.
    has_code = any(child.kind not in FILE_KINDS for child in visit.children)
    return estimate_packing(region, THOROUGH if has_code else ROUGH, total, threads)
