"""Formats that could hide GPU code and that gpuobj does not open.

Recognising them keeps "could not read" from passing for "nothing there".
"""

from collections.abc import Iterator

from msgspec import Struct

from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, FileFormat, Observation, Sniffer
from gpuobj.model.errors import UnsupportedError

_MACH_O_MAGICS = (
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xfe\xed\xfa\xcf",
    b"\xfe\xed\xfa\xce",
)


class Refusal(Struct, frozen=True):
    """A reader that only says why there is no reading."""

    message: str

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        raise UnsupportedError(self.message)


class Signature(Struct, frozen=True):
    """Bytes at offsets, all of which must match."""

    parts: dict[int, tuple[bytes, ...]]

    def __call__(self, region: Region) -> bool:
        head = region.head
        return all(map(head.startswith, self.parts.values(), self.parts))


def _is_mach_o(region: Region) -> bool:
    head = region.head
    # A Java class starts like a universal binary, with a version of 45 or more for the count.
    is_universal = head.startswith(b"\xca\xfe\xba") and b"\0\0\0\1" <= head[4:8] < b"\0\0\0\x20"
    return is_universal or head.startswith(_MACH_O_MAGICS)


def _packed(
    name: str, what: str, tool: str, sign: dict[int, tuple[bytes, ...]] | Sniffer
) -> FileFormat:
    message = f"this is {what}, which gpuobj does not open; unpack it with `{tool}` first"
    sniff = Signature(sign) if isinstance(sign, dict) else sign
    return FileFormat(name, sniff, Refusal(message), is_archive=True)


UNOPENED_TEXT = (
    FileFormat(
        "git-lfs-pointer",
        Signature({0: (b"version https://git-lfs.github.com/spec/v1",)}),
        Refusal("this is a Git LFS pointer, not the file itself; run `git lfs pull` to fetch it"),
        is_archive=True,
    ),
)
UNOPENED = (
    _packed("7z", "a 7z archive", "7z x", {0: (b"7z\xbc\xaf\x27\x1c",)}),
    _packed("rar", "a RAR archive", "unrar x", {0: (b"Rar!\x1a\x07",)}),
    _packed("cab", "a Windows cabinet (CAB)", "cabextract", {0: (b"MSCF\0\0\0\0",)}),
    _packed("lz4", "an LZ4 frame", "lz4 -d", {0: (b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18")}),
    _packed("lzip", "an lzip file", "lzip -d", {0: (b"LZIP\1",)}),
    _packed("lzop", "an lzop file", "lzop -d", {0: (b"\x89LZO\0\r\n",)}),
    _packed(
        "lzma",
        "an LZMA file",
        "unlzma",
        {0: (b"]\0\0",), 4: tuple(bytes([n]) + b"\xff" * 8 for n in (0, 1, 2, 4))},
    ),
    _packed("compress", "a compressed .Z file", "gzip -d", {0: (b"\x1f\x9d\x90",)}),
    _packed("xar", "a XAR archive or macOS package", "bsdtar -xf", {0: (b"xar!\0\x1c",)}),
    _packed("wim", "a Windows image (WIM)", "7z x", {0: (b"MSWIM\0\0\0",)}),
    _packed("qcow", "a QCOW disk image", "7z x", {0: (b"QFI\xfb",)}),
    _packed("nsis", "an NSIS installer", "7z x", {4: (b"\xef\xbe\xad\xdeNullsoft",)}),
    _packed(
        "inno-setup", "an Inno Setup installer", "innoextract", {0: (b"zlb\x1a", b"idska32\x1a")}
    ),
    FileFormat("mach-o", _is_mach_o, Refusal("this is a Mach-O file for macOS, which is not read")),
    *UNOPENED_TEXT,
)
