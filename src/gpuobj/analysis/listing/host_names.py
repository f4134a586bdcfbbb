"""From what the host calls a kernel, an address or a stub's name, to the kernel's own name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.rows.symbols import NO_HOST_ADDRESSES, ContainerOffsets
from gpuobj.binary.elf import ElfFile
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
    from gpuobj.formats.hosts.elf.registration import Registration, Registrations

_Containers = list[int | None]
"""Their offsets in the host; None for one that is not known. Empty if none can be picked."""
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

    def __call__(self, visit: Visit) -> dict[str, _Containers] | None:
        """By raw name, the containers that are meant. None if registrations cannot be told."""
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
        if meant := _registered_where(registrations, lambda at: at in wanted):
            return meant
        address, by_name = min(wanted), registrations.by_name
        if names := kernels_around(region, self.limits, address, registrations):
            return {name: self._around(region, address, by_name[name]) for name in names}
        # Where nothing tells how long a function is, its start is still known.
        pointer_at = _pointers_of(region, self.limits)
        return _registered_where(registrations, lambda at: pointer_at(at) in wanted)

    def _around(self, region: Region, address: int, found: "list[Registration]") -> _Containers:
        from gpuobj.formats.hosts.elf.registration import Registrations
        from gpuobj.formats.hosts.elf.stubs import kernels_around

        if len({each.address for each in found}) == 1:
            return [each.container_offset for each in found]
        # Under names that no symbol has, each registration is judged by its address alone.
        apart = {f"copy {number}": [each] for number, each in enumerate(found)}
        near = kernels_around(region, self.limits, address, Registrations(apart, None))
        return [apart[each][0].container_offset for each in near]


def _registered_where(
    registrations: "Registrations", is_meant: Callable[[int], bool]
) -> dict[str, _Containers]:
    return {
        name: containers
        for name, found in registrations.by_name.items()
        if (containers := [each.container_offset for each in found if is_meant(each.address)])
    }


def _pointers_of(region: Region, limits: Limits) -> Callable[[int], int | None]:
    """HIP registers a kernel under the address of a pointer to its stub."""
    from gpuobj.formats.hosts.elf.linked import AddressSpace

    return AddressSpace(ElfFile(region, limits), limits).pointer_at


def _host_of(visit: Visit) -> Region | None:
    is_file = visit.object is None or visit.object.kind in FILE_KINDS
    return visit.decoded if is_file and visit.children else None


class _Stub(NamedTuple):
    address: int
    container_offset: int | None


class _StubProbe(Struct, frozen=True):
    names: frozenset[str]
    limits: Limits

    def __call__(self, visit: Visit) -> dict[str, list[_Stub]] | None:
        from gpuobj.formats.hosts.elf.registration import read_registrations
        from gpuobj.formats.hosts.elf.stubs import stubs_of

        region = _host_of(visit)
        if not region or not (stubs := stubs_of(region, self.limits, self.names)):
            return None
        found = {name: [_Stub(at, None) for at in each] for name, each in stubs.items()}
        # Only a reading of all registrations tells their containers, and that takes longer.
        several = [name for name in self.names if len(stubs.get(name, ())) > 1]
        registrations = read_registrations(region, self.limits) if several else None
        if registrations:
            pointer_at = _pointers_of(region, self.limits)
            for name in several:
                for each in registrations.by_name.get(name, ()):
                    at = each.address if each.address in stubs[name] else pointer_at(each.address)
                    found[name].append(_Stub(at or each.address, each.container_offset))
        return found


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
        for name, meant in by_name.items():
            found.kernels.add((path, name))
            if not meant:
                found.limitations[:] = [_COPY_UNKNOWN]
            # Where a registration's container is not known, any copy may be the one.
            elif set(offsets.values()).issuperset(meant):
                found.others.update((path, at, name) for at in offsets if offsets[at] not in meant)
    return found
