"""The functions and variables that a code object defines."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.kernel import Location
from gpuobj.model.limits import Limits

SymbolKind = Literal["kernel", "function", "global", "constant", "managed"]


class DeviceSymbol(Struct, gc=False):
    name: str
    kind: SymbolKind
    size: int | None
    """Bytes of machine code or of device memory. None for code in PTX, or if not recorded."""
    location: Location | None
    """Its instructions or initial value; in PTX, its text. None if it starts out as zeros."""
    section_index: int | None = None
    """With `value`, what the ELF symbol says, for following a reference to it."""
    value: int | None = None

    @property
    def is_code(self) -> bool:
        return self.kind in ("kernel", "function")


def read_symbols(kind: str, region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    """Those of a decoded code object, in its own order. A fault keeps what came before it."""
    match kind:
        case "cubin":
            from gpuobj.formats.nvidia.cubin_symbols import cubin_symbols

            return cubin_symbols(ElfFile(region, limits))
        case "amdgpu":
            from gpuobj.formats.amd.symbols import amdgpu_symbols

            return amdgpu_symbols(ElfFile(region, limits))
        case "ptx":
            from gpuobj.formats.nvidia.ptx.symbols import ptx_symbols

            return ptx_symbols(region, limits)
    raise UnsupportedError(f"{kind} is listed; its symbols cannot be read")


def source_name(name: str) -> str:
    """The name that the compiler's front end gave a symbol, which is the one to demangle.

    ptxas gives each kernel its own copy of a function that it calls, named `$KERNEL$FUNCTION`.
    """
    caller, separator, callee = name[1:].partition("$")
    is_copy = name.startswith("$") and caller and separator and callee and not callee.isdigit()
    return callee if is_copy else name
