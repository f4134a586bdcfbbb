"""The sections in which ELF and PE hosts keep GPU code, and the bytes left for the scan."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.formats.amd.bundle import entry_for
from gpuobj.formats.amd.kpack import describe_reference
from gpuobj.formats.base import Child, Context, Listed, Observation, SectionCount
from gpuobj.formats.scan.search import scan
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError
from gpuobj.model.kernel import Location
from gpuobj.model.limitations import failure, limitation

# A PE image cuts section names to eight bytes.
_LINKED = frozenset({".nv_fatbin", ".nv_fatb", ".hip_fatbin", ".hip_fat"})
_RELOCATABLE = frozenset({"__nv_relfatbin", "__nv_rel"})
_OFFLOADING = frozenset({".llvm.offloading", ".llvm.of"})
HIP_WRAPPERS = frozenset({".hipFatBinSegment", ".hipFatB"})
KPACK_REFERENCE = frozenset({".rocm_kpack_ref", ".kpackrf"})
_BUNDLE_PREFIX = "__CLANG_OFFLOAD_BUNDLE__"
_ONLY_SYCL = (_BUNDLE_PREFIX[:8], "OFFLOAD_DEVICE_CODE")
MOVED_OUT_MAGIC = b"HIPK"
_REMNANT = 512
"""What a DLL keeps of its section when the code is moved out."""
_PYINSTALLER = "pydata"


class HostSection(Struct, frozen=True, gc=False):
    number: int
    name: str | None
    offset: int
    size: int
    has_bytes: bool = True
    is_table: bool = False
    """Symbols, strings, relocations or debug information, in which the scan need not look."""


class Host(Struct, frozen=True):
    sections: list[HostSection]
    locate_header: Callable[[int], Location]
    """By a section's number."""
    is_object: bool
    """Not linked yet."""
    damage: str | None = None
    """Why the file cannot be read whole."""
    is_debug_file: bool = False
    """Split off a library for a debugger. It keeps the sections' names, and is never loaded."""


def read_host(region: Region, context: Context, host: Host) -> Iterator[Observation]:
    """Yield the sections that declare GPU code, then what the scan finds elsewhere."""
    unnamed = sum(section.name is None for section in host.sections)
    yield SectionCount(len(host.sections), unnamed)
    if unnamed:
        message = f"{unnamed:,} of {len(host.sections):,} section names cannot be read"
        yield limitation("section-names-missing", message)
    if not host.sections and not host.damage:
        message = "there is no section table, so only the signature scan can find GPU code"
        yield limitation("section-table-missing", message)
    declared = list(_declared(region, context, host))
    yield from declared
    found = bool(declared)
    if context.scan:
        skipped = [(child.offset, child.end) for child in declared]
        skipped += [(s.offset, s.offset + s.size) for s in host.sections if s.is_table]
        section = None
        for hit in scan(region, context, skipped, salvaging=host.damage is not None):
            found = True
            # Input to a device link has a section of its own; without names, the payload must tell.
            hit.relocatable = False if host.sections and not unnamed else None
            if section := _section_at(hit.offset, host, likely=section):
                hit.section_index, hit.section_name = section.number, section.name
            yield hit
    if any(section.name == _PYINSTALLER and section.has_bytes for section in host.sections):
        message = "this is a PyInstaller program; unpack its libraries with `pyi-archive_viewer`"
        yield limitation("unsupported", message)
    if host.damage and not found:
        raise MalformedError(host.damage)
    if host.damage:
        yield limitation("truncated", host.damage)


def _section_at(offset: int, host: Host, likely: HostSection | None) -> HostSection | None:
    if likely and likely.offset <= offset < likely.offset + likely.size:
        return likely
    # Hosts with very many sections are objects compiled with one section per function.
    loaded = (section for section in host.sections[:256] if section.has_bytes)
    return next((each for each in loaded if each.offset <= offset < each.offset + each.size), None)


def _declared(region: Region, context: Context, host: Host) -> Iterator[Child]:
    seen: set[tuple[int, int]] = set()
    external = host.is_debug_file
    wrappers = next((s for s in host.sections if s.name in HIP_WRAPPERS and s.has_bytes), None)
    moved_out = wrappers is not None and region.peek(wrappers.offset, 4) == MOVED_OUT_MAGIC
    for section in host.sections:
        name = section.name or ""
        is_bundle = name.startswith(_BUNDLE_PREFIX) or name in _ONLY_SYCL
        if not (is_bundle or name in _LINKED or name in _RELOCATABLE or name in _OFFLOADING):
            continue
        is_remnant = moved_out and name.startswith(".hip_fat") and section.size <= _REMNANT
        if is_remnant or not section.has_bytes:
            if not external:
                yield _external(region, section, host)
            external = True
        elif (section.offset, section.size) not in seen:
            seen.add((section.offset, section.size))
            child = _row("native-section", region, section, host)
            child.relocatable = name in _RELOCATABLE or (host.is_object and name not in _LINKED)
            if is_bundle:
                child.reader = Listed(tuple(_bundle_entries(region, child, name, context)))
            yield child
    if wrappers and moved_out and not external:
        yield _external(region, wrappers, host)


def _row(kind: str, region: Region, section: HostSection, host: Host) -> Child:
    offset = min(section.offset, region.size)
    size = 0 if kind == "external" else min(section.size, region.size - offset)
    child = Child(kind, offset, size, host.locate_header(section.number))
    child.section_index, child.section_name = section.number, section.name
    if kind != "external" and size < section.size:
        message = f"{size:,} of the section's {section.size:,} bytes are in the file"
        child.limitations.append(limitation("truncated", message))
    return child


def _bundle_entries(region: Region, section: Child, name: str, context: Context) -> list[Child]:
    """Such a section has no bundle header: its name is the id, and its bytes are the payload."""
    bundle_id = "sycl-spir64" if name in _ONLY_SYCL else name.removeprefix(_BUNDLE_PREFIX)
    if not bundle_id.startswith("sycl"):
        return [entry_for(bundle_id, region.sub(section.offset, section.size, name), 0, context)]
    from gpuobj.formats.hosts.sycl import images_in

    try:
        return images_in(region, section, bundle_id, context)
    except CONTENT_ERRORS as error:
        section.limitations.append(failure(error))
        return []


def _external(region: Region, section: HostSection, host: Host) -> Child:
    where = "it may have been moved to a kpack archive"
    reference = next((s for s in host.sections if s.name in KPACK_REFERENCE), None)
    if reference:
        try:
            where = describe_reference(region.sub(reference.offset, reference.size, "the section"))
        except CONTENT_ERRORS as error:
            where = f"its reference to a kpack archive cannot be read ({error.message})"
    child = _row("external", region, section, host)
    child.limitations.append(limitation("external-code", f"the GPU code is not here: {where}"))
    return child


def truncation(region: Region, end: int) -> str | None:
    """The damage of a host whose tables reach to `end`, if the file does not."""
    if end <= region.size:
        return None
    return f"the file is truncated: it has {region.size:,} bytes, and its tables need {end:,}"
