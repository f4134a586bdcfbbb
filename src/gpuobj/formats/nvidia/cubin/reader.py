"""The cubin: an ELF file of machine code for one NVIDIA target.

Its readers are imported on first use, which an inventory seldom comes to.
"""

from collections.abc import Iterator, Sequence

from gpuobj.binary.elf import EM_CUDA, ElfFile, elf_machine
from gpuobj.binary.region import Region
from gpuobj.formats.base import CodeFormat, Context, Identity, Observation
from gpuobj.model.limits import Limits


def _read(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.nvidia.cubin.kernels import read_cubin

    return read_cubin(region, context)


def _measure(region: Region, limits: Limits) -> int:
    from gpuobj.formats.nvidia.cubin.tables import TYPES_WITHOUT_BYTES

    return ElfFile(region, limits).extent(TYPES_WITHOUT_BYTES)


def _names(pieces: Iterator[bytes], declared: Identity) -> Sequence[str] | None:
    from gpuobj.formats.nvidia.cubin.names import kernel_names

    return kernel_names(pieces, is_relocatable=declared.relocatable)


CUBIN = CodeFormat(
    "cubin", lambda region: elf_machine(region.head) == EM_CUDA, _read, _measure, names=_names
)
