"""From what the host calls a kernel, an address or a stub's name, to the kernel's own name."""

import re
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.rows.symbols import NO_HOST_ADDRESSES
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
_NVCC_STUB, _NVCC_WRAPPER, _HIP_STUB = (
    "__device_stub_",
    "__wrapper__device_stub_",
    "__device_stub__",
)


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

        region, row = visit.decoded, visit.object
        if region is None or not visit.children or (row and row.kind not in FILE_KINDS):
            return None
        typed = self.typed
        wanted = {int(typed, 16)} if is_address(typed) else addresses_of(region, self.limits, typed)
        registrations = read_registrations(region, self.limits) if wanted else None
        if registrations is None:
            return None
        by_name = registrations.by_name.items()
        return [name for name, found in by_name if any(each.address in wanted for each in found)]


def registered_kernels(sources: list[Source], typed: str, options: ReadOptions) -> Registered:
    """The kernels that are registered at an address, or at that of a symbol of the host."""
    request = Request(probe=_HostProbe(typed, options.get("limits") or Limits()))
    with Reading(request, options) as reading:
        hosts = [node for node in reading.nodes(sources) if node.probed is not None]
    kernels = {(node.holder.path, name) for node in hosts for name in node.probed or ()}
    return Registered(kernels, [] if hosts else [NO_HOST_ADDRESSES])
