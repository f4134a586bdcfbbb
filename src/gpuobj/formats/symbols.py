"""The functions and variables that a code object defines."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Literal

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.kernel import Location
from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits

SymbolKind = Literal["kernel", "function", "global", "constant", "managed"]
NO_LINE = "[no line]"
"""Stands for the source of code that has no line information."""
NO_LINES = limitation(
    "not-recorded",
    "code without line information has no source lines; build with -lineinfo (nvcc) or"
    " -gline-tables-only (clang)",
)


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
    number: int | None = None
    """Its index in a cubin's symbol table, by which NVIDIA's tools know it."""

    @property
    def is_code(self) -> bool:
        return self.kind in ("kernel", "function")


def read_symbols(kind: str, region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    """Those of a decoded code object, in its own order. A fault keeps what came before it."""
    if not (reader := KINDS[kind].symbols):
        raise UnsupportedError(f"{kind} is listed; its symbols cannot be read")
    symbols: Iterator[DeviceSymbol] = resolve_name(reader)(region, limits)
    return symbols


def source_name(name: str) -> str:
    """The name that the compiler's front end gave a symbol, which is the one to demangle.

    ptxas gives each kernel its own copy of a function that it calls, named `$KERNEL$FUNCTION`.
    """
    caller, separator, callee = name[1:].partition("$")
    is_copy = name.startswith("$") and caller and separator and callee and not callee.isdigit()
    return callee if is_copy else name
