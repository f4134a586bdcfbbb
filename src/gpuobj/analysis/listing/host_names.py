"""From what the host calls a kernel, an address or a stub's name, to the kernel's own name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.rows.symbols import NO_HOST_ADDRESSES
from gpuobj.binary.region import Region
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Visit
from gpuobj.engine.sources import Source
from gpuobj.model.kinds import FILE_KINDS
from gpuobj.model.limitations import Limitations
from gpuobj.model.limits import Limits
from gpuobj.model.names import family, split_signature
from gpuobj.model.paths import NestedPath
from gpuobj.system.demangle import Demangler

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,16}")
_NVCC_STUB, _NVCC_WRAPPER = "__device_stub_", "__wrapper__device_stub_"
_HIP_STUB = "__device_stub__"


def is_address(typed: str) -> bool:
    return bool(_ADDRESS.fullmatch(typed))


def stub_spellings(typed: str) -> list[str]:
    """What a generated stub's name says of its kernel, so that it serves in a stripped host too."""
    if _NVCC_STUB not in typed:
        return []
    demangler = Demangler()
    stub = demangler.demangle([typed])[0] or typed
    if _NVCC_WRAPPER in stub:
        return [split_signature(stub).name.replace(_NVCC_WRAPPER, "", 1)]
    # nvcc's stub holds the kernel's name mangled, even where the kernel is `extern "C"`.
    mangled = family(stub).partition(_NVCC_STUB)[2]
    [demangled] = demangler.demangle([mangled])
    as_nvcc = [mangled, demangled, family(demangled)] if demangled else []
    return [*as_nvcc, stub.replace(_HIP_STUB, "", 1)]


class Registered(NamedTuple):
    kernels: set[tuple[NestedPath, str]]
    """Each host's path with a kernel's raw name."""
    limitations: Limitations


class _HostProbe(Struct, frozen=True):
    typed: str
    limits: Limits

    def __call__(self, visit: Visit) -> list[str] | None:
        """None for a file whose registrations cannot be told."""
        from gpuobj.formats.hosts.elf.linked import addresses_of
        from gpuobj.formats.hosts.elf.registration import read_registrations
        from gpuobj.formats.hosts.elf.stubs import kernels_around

        if (region := _host_of(visit)) is None:
            return None
        typed = self.typed
        wanted = {int(typed, 16)} if is_address(typed) else addresses_of(region, self.limits, typed)
        registrations = read_registrations(region, self.limits) if wanted else None
        if registrations is None:
            return None
        by_name = registrations.by_name.items()
        names = [name for name, found in by_name if any(each.address in wanted for each in found)]
        return names or kernels_around(region, self.limits, min(wanted), registrations)


def _host_of(visit: Visit) -> Region | None:
    is_file = visit.object is None or visit.object.kind in FILE_KINDS
    return visit.decoded if is_file and visit.children else None


class _StubProbe(Struct, frozen=True):
    names: frozenset[str]
    limits: Limits

    def __call__(self, visit: Visit) -> dict[str, list[int]] | None:
        from gpuobj.formats.hosts.elf.stubs import stubs_of

        region = _host_of(visit)
        return stubs_of(region, self.limits, self.names) if region else None


def holding(sources: list[Source], paths: set[str | None]) -> list[Source]:
    """The inputs in which these files are."""
    return [
        each
        for each in sources
        if any(NestedPath.parse(path, each.shown).input == each.shown for path in paths)
    ]


def add_host_stubs(
    rows: Sequence[KernelDetail], sources: list[Source], options: ReadOptions
) -> None:
    if not rows:
        return
    probe = _StubProbe(frozenset(row.name for row in rows), options.get("limits") or Limits())
    with Reading(Request(probe=probe), options | {"scan": False}) as reading:
        nodes = reading.nodes(holding(sources, {row.path for row in rows}))
        stubs = {node.holder.path.shown: node.probed for node in nodes if node.probed}
    for row in rows:
        row.host_stubs = stubs.get(row.path, {}).get(row.name)


def registered_kernels(sources: list[Source], typed: str, options: ReadOptions) -> Registered:
    """The kernels that are registered at an address, or at that of a symbol of the host."""
    request = Request(probe=_HostProbe(typed, options.get("limits") or Limits()))
    with Reading(request, options) as reading:
        hosts = [node for node in reading.nodes(sources) if node.probed is not None]
    kernels = {(node.holder.path, name) for node in hosts for name in node.probed or ()}
    return Registered(kernels, [] if hosts else [NO_HOST_ADDRESSES])
