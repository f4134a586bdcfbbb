"""A SPIR-V module's entry points, as kernels, as symbols, and with their bytes."""

import re
from collections.abc import Iterator
from hashlib import sha256

from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, Identity, Observation
from gpuobj.formats.digests import Digests, Only
from gpuobj.formats.spirv.declarations import Declarations, read_declarations
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.formats.usage import CODE, OVERHEAD, Usage
from gpuobj.model.kernel import Kernel, Launch, Location, Registers
from gpuobj.model.limits import Limits
from gpuobj.model.report import Producer

_FUNCTION = re.compile(rb"\x36\x00\x05\x00.{4}(.{4})", re.DOTALL)
_MATRICES = frozenset({"CooperativeMatrixKHR", "SubgroupMatrixMultiplyAccumulateINTEL", "6118"})
"""The last is Intel's joint matrix."""


def read_spirv(region: Region, context: Context) -> Iterator[Observation]:
    declared, needs = read_declarations(region, context.limits), context.needs
    yield Identity(
        None,
        Producer(capabilities=declared.capabilities, sub_group_size=declared.narrowest_sub_group),
    )
    if context.identity_only:
        return
    places = _code_of(region, declared) if needs.details or needs.sources else {}
    for entry in declared.entry_points:
        location, name = region.location(entry.offset, entry.size), entry.name
        kernel = Kernel("", "", None, "spirv-declarations", name, name, location, Registers())
        kernel.launch = Launch(
            required_block=declared.block_of(entry),
            wavefront_size=declared.sub_group_size_of(entry),
        )
        if place := places.get(name):
            kernel.code_location, kernel.code_bytes = place, place.size
        if needs.features:
            kernel.uses = [] if _MATRICES.isdisjoint(declared.capabilities) else ["tensor"]
        yield kernel


def _code_of(region: Region, declared: Declarations) -> dict[str, Location]:
    """The only entry point has the whole module. Of several, each has its own function."""
    entries = declared.entry_points
    if len(entries) < 2:
        return {each.name: region.location(0, region.size) for each in entries}
    starts = [each for each in _FUNCTION.finditer(region.read_all()) if not each.start() % 4]
    ends = [*(each.start() for each in starts[1:]), region.size]
    functions = {
        int.from_bytes(each[1], "little"): region.location(each.start(), end - each.start())
        for each, end in zip(starts, ends, strict=False)
    }
    return {each.name: functions[each.function] for each in entries if each.function in functions}


def spirv_symbols(region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    declared = read_declarations(region, limits)
    places = _code_of(region, declared)
    for name in (each.name for each in declared.entry_points):
        place = places.get(name)
        yield DeviceSymbol(name, "kernel", place.size if place else None, place)


def spirv_usage(region: Region, limits: Limits) -> Usage:
    """Shaders are all called `main`, so their names tell no bytes apart."""
    declared, usage = read_declarations(region, limits), Usage(region.size)
    kernels = {each.name for each in declared.entry_points if each.is_kernel}
    for name, place in _code_of(region, declared).items():
        if name in kernels:
            usage.move(place.size, OVERHEAD, usage.of(name), CODE)
    usage.move(region.size, OVERHEAD, usage.shared, CODE)
    return usage


def spirv_digests(region: Region, limits: Limits, only: Only) -> Digests:
    """Ids are numbered through the module, so its kernels change together."""
    digest = sha256(region.read_all()).hexdigest()
    entries = read_declarations(region, limits).entry_points
    return Digests({each.name: digest for each in entries}, {}, {})
