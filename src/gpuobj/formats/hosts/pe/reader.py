"""Windows images and COFF objects."""

from collections.abc import Iterator

from gpuobj.binary.coff import (
    FLAGS_FIELD,
    SECTION,
    CoffSection,
    coff_sections,
    is_coff_object,
    is_pe_image,
)
from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, FileFormat, Observation
from gpuobj.formats.hosts.sections import Host, HostSection, read_host, truncation
from gpuobj.model.kernel import Location
from gpuobj.model.limits import Limits

_NEVER_BLANK = frozenset(
    {".text", ".rdata", ".pdata", ".idata", ".edata", ".rsrc", ".reloc", ".nvFatBi", ".hipFatB"}
)
_OBJECT_PADDING = 64


def _read(region: Region, context: Context) -> Iterator[Observation]:
    table = list(coff_sections(region, context.limits))
    sections = [
        HostSection(index, each.name, each.offset, each.size, each.stored_size > 0)
        for index, each in enumerate(table)
    ]
    damage = truncation(region, _end_of(table)) or _zeroed(region, table)

    def locate_header(index: int) -> Location:
        return region.location(table[index].header_offset, SECTION.size)

    host = Host(sections, locate_header, not is_pe_image(region), damage)
    return read_host(region, context, host)


def _zeroed(region: Region, table: list[CoffSection]) -> str | None:
    """The section table comes first, so it outlives a download that stopped in a file of zeros."""
    start = region.trailing_zeros_start()
    if is_pe_image(region):
        # A section's header ends with its flags, which are never all 0.
        lost = any(
            region.offset + each.header_offset + FLAGS_FIELD >= start
            or (each.size and each.offset >= start and each.name in _NEVER_BLANK)
            for each in table
        )
    else:
        # An object ends with its symbols and their names.
        lost = start < min(region.size - _OBJECT_PADDING, _end_of(table))
    message = f"there are only zeros from byte {start:,} on; the file may be an incomplete download"
    return message if lost else None


def _extent(region: Region, limits: Limits) -> int:
    return _end_of(list(coff_sections(region, limits))) or region.size


def _end_of(table: list[CoffSection]) -> int:
    return max((each.offset + each.stored_size for each in table if each.stored_size), default=0)


PE = FileFormat("pe", is_pe_image, _read, extent=_extent)
COFF = FileFormat("coff", is_coff_object, _read)
