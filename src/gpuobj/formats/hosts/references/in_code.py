"""Finds the addresses that machine code forms.

What looks like a reference counts as one unless it is shown to be something else, and a constructor
that is not understood proves no registration. So doubt can only keep a container where it is.
"""

from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.formats.hosts.references import aarch64 as aarch64_references
from gpuobj.formats.hosts.references import x86 as x86_references
from gpuobj.formats.hosts.references.code_model import CodeModel

CONSTRUCTOR_START = 160
"""How far into a constructor a compiler hands its wrapper to the runtime."""
_CONTEXT = 256
"""How much code the readers need on each side of an instruction."""


def formed_in(code: Region, address: int, wanted: range, model: CodeModel) -> set[range]:
    """Where within `wanted` some code, which lies at `address`, may point."""
    cpu = aarch64_references if model.is_aarch64 else x86_references
    found: set[range] = set()
    for offset in range(0, code.size, CHUNK):
        start = max(0, offset - _CONTEXT)
        own = range(offset - start, offset - start + CHUNK)
        chunk = code.peek(start, own.stop + _CONTEXT)
        found.update(cpu.formed(chunk, own, address + start, wanted, model))
    return found


def handed_over(start: bytes, address: int, model: CodeModel) -> set[int]:
    """The addresses that a function's start passes as a first argument."""
    cpu = aarch64_references if model.is_aarch64 else x86_references
    return set(cpu.first_arguments(start, address, model))
