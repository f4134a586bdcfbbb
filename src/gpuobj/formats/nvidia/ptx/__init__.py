"""PTX text: its target, and what each kernel declares."""

from collections.abc import Iterator, Sequence

from gpuobj.binary.region import Region
from gpuobj.formats.base import CodeFormat, Context, Identity, Observation
from gpuobj.formats.nvidia.ptx.header import read_header, sniff
from gpuobj.model.limits import Limits


def read(region: Region, context: Context) -> Iterator[Observation]:
    identity, limitations = read_header(region)
    yield identity
    yield from limitations
    if context.identity_only:
        return

    from gpuobj.formats.nvidia.ptx.module import read_module

    yield from read_module(region, context, identity)


def _locate(region: Region, offset: int, limits: Limits) -> tuple[int, int]:
    from gpuobj.formats.nvidia.ptx.embedded import locate

    return locate(region, offset, limits)


def _names(pieces: Iterator[bytes], declared: Identity) -> Sequence[str] | None:
    from gpuobj.formats.nvidia.ptx.names import kernel_names

    return kernel_names(pieces, declared.target)


PTX = CodeFormat("ptx", sniff, read, signature=b".version", locate=_locate, names=_names)
