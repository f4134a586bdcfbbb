"""From what the host calls a kernel, an address or a stub's name, to the kernel's own name."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.rows.symbols import NO_HOST_ADDRESSES, ContainerOffsets
from gpuobj.binary.region import Region
from gpuobj.engine.nodes import Node, Probed
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request, Visit
from gpuobj.engine.sources import Source
from gpuobj.model.kinds import FILE_KINDS
from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.limits import Limits
from gpuobj.model.names import family, split_signature
from gpuobj.model.paths import NestedPath
from gpuobj.system.demangle import Demangler

if TYPE_CHECKING:
    from gpuobj.formats.hosts.elf.registration import Registration

_COPY_UNKNOWN = limitation(
    "not-recorded",
    "several kernels have this name, and the address does not tell which is meant; give one of"
    " their host addresses",
)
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
    others: set[tuple[NestedPath, str | None, str]]
    """A host's path, an object's id and such a name, where that object's kernel is another."""
    limitations: Limitations

    def has(self, path: NestedPath, object_id: str, name: str) -> bool:
        return (path, name) in self.kernels and (path, object_id, name) not in self.others


class _HostProbe(Struct, frozen=True):
    typed: str
    limits: Limits

    def __call__(self, visit: Visit) -> "dict[str, list[Registration]] | None":
        """None for a file whose registrations cannot be told."""
        from gpuobj.formats.hosts.elf.linked import addresses_of
        from gpuobj.formats.hosts.elf.registration import read_registrations
        from gpuobj.formats.hosts.elf.stubs import kernels_at

        if (region := _host_of(visit)) is None:
            return None
        typed = self.typed
        wanted = {int(typed, 16)} if is_address(typed) else addresses_of(region, self.limits, typed)
        found = read_registrations(region, self.limits) if wanted else None
        return kernels_at(region, self.limits, wanted, found) if found else None


def _host_of(visit: Visit) -> Region | None:
    is_file = visit.object is None or visit.object.kind in FILE_KINDS
    return visit.decoded if is_file and visit.children else None


class _StubProbe(Struct, frozen=True):
    names: frozenset[str]
    limits: Limits

    def __call__(self, visit: Visit) -> "dict[str, list[Registration]] | None":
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


def _hosts(
    nodes: Iterable[Node[Probed]],
) -> dict[NestedPath, tuple[Probed, ContainerOffsets]]:
    hosts: dict[NestedPath, tuple[Probed, ContainerOffsets]] = {}
    for node in nodes:
        path = node.holder.path
        if node.probed is not None:
            hosts[path] = node.probed, ContainerOffsets()
        if node.object and not node.file and path in hosts:
            hosts[path][1].place(node.object)
    return hosts


def add_host_stubs(
    rows: Sequence[KernelDetail], sources: list[Source], options: ReadOptions
) -> None:
    """Kernels of one name, in two translation units or for two vendors, each get their own."""
    if not rows:
        return
    probe = _StubProbe(frozenset(row.name for row in rows), options.get("limits") or Limits())
    with Reading(Request(probe=probe), options | {"scan": False}) as reading:
        nodes = reading.nodes(holding(sources, {row.path for row in rows}))
        hosts = {path.shown: host for path, host in _hosts(nodes).items()}
    for row in (each for each in rows if each.path in hosts):
        by_name, containers = hosts[row.path]
        stubs, offset = by_name.get(row.name, []), containers.of_objects.get(row.object_id)
        own = [each for each in stubs if each.container_offset == offset]
        row.host_stubs = sorted({each.address for each in own or stubs}) or None


def registered_kernels(sources: list[Source], typed: str, options: ReadOptions) -> Registered:
    """The kernels that are registered at an address, or at that of a symbol of the host."""
    request = Request(probe=_HostProbe(typed, options.get("limits") or Limits()))
    with Reading(request, options) as reading:
        hosts = _hosts(reading.nodes(sources))
    found = Registered(set(), set(), [] if hosts else [NO_HOST_ADDRESSES])
    for path, (by_name, containers) in hosts.items():
        offsets = containers.of_objects
        for name, registrations in by_name.items():
            meant = {each.container_offset for each in registrations}
            found.kernels.add((path, name))
            if not meant:
                found.limitations[:] = [_COPY_UNKNOWN]
            # Where a registration's container is not known, any copy may be the one.
            elif set(offsets.values()).issuperset(meant):
                found.others.update((path, at, name) for at in offsets if offsets[at] not in meant)
    return found
