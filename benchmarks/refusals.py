"""Inputs just past a default limit, each with a tenth of itself, which is read in full."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tarfile import USTAR_FORMAT, TarInfo

from gpuobj import Limits
from tests.builders import nvidia as nv


def fatbin(count: int) -> bytes:
    return bytes(nv.fatbin(nv.cubin_entry(b"") * count))


def ptx(count: int) -> bytes:
    return bytes(nv.ptx("".join(f".entry k{n} {{ ret; }}\n" for n in range(count))))


def tar(count: int) -> bytes:
    return b"".join(TarInfo(str(n)).tobuf(USTAR_FORMAT) for n in range(count)) + bytes(1024)


CASES: list[tuple[str, str, Callable[[int], bytes], int]] = [
    ("a fatbin past `entries`", "targets", fatbin, Limits().entries),
    ("a tar past `entries`", "targets", tar, Limits().entries),
    ("PTX past `records`", "kernels", ptx, Limits().records),
    ("PTX past `records`", "symbols", ptx, Limits().records),
]


def inputs(folder: Path) -> Iterator[tuple[str, str, Path, Path]]:
    past, tenth = folder / "past", folder / "tenth"
    for what, command, make, limit in CASES:
        past.write_bytes(make(limit + 1))
        tenth.write_bytes(make(limit // 10))
        yield what, command, past, tenth
