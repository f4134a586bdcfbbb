"""Formats that hold files. Their readers only list; the walk decodes and recurses."""

from collections.abc import Iterator

from gpuobj.binary.region import Region
from gpuobj.formats.archives.ar import AR
from gpuobj.formats.archives.cpio import CpioReader, is_cpio
from gpuobj.formats.archives.sif import read_sif
from gpuobj.formats.archives.streams import STREAMS
from gpuobj.formats.archives.tar import is_tar, list_tar
from gpuobj.formats.archives.unopened import UNOPENED, Signature
from gpuobj.formats.archives.zip import ZIP
from gpuobj.formats.base import Context, FileFormat, Observation

IMAGE_MARKERS = ("oci-layout", "manifest.json")
"""The files at the root of an image: as OCI lays it out, and as older Docker did."""


def _read_tar(region: Region, context: Context) -> Iterator[Observation]:
    """A saved image is a tar too, and only its whole listing tells the two apart."""
    from gpuobj.formats.archives.image import read_image_or_files

    entries, problems = list_tar(region, context.limits)
    yield from read_image_or_files(region, entries)
    yield from problems


TAR = FileFormat("tar", is_tar, _read_tar, is_archive=True)


def _read_squashfs(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.archives.squashfs import read_squashfs

    return read_squashfs(region, context)


def _read_rpm(region: Region, context: Context) -> Iterator[Observation]:
    from gpuobj.formats.archives.rpm import read_rpm

    return read_rpm(region, context)


CPIO = FileFormat("cpio", is_cpio, CpioReader(), is_archive=True)
SIF = FileFormat("sif", Signature({32: (b"SIF_MAGIC\0",)}), read_sif, is_archive=True)
_SQUASHFS_START = Signature({0: (b"hsqs",), 28: (b"\4\0", b"\3\0")})
SQUASHFS = FileFormat("squashfs", _SQUASHFS_START, _read_squashfs, is_archive=True)
RPM = FileFormat("rpm", Signature({0: (b"\xed\xab\xee\xdb",)}), _read_rpm, is_archive=True)

# A tar starts with a file's name, which can look like any magic, so its checksum is tried first.
ARCHIVES: tuple[FileFormat, ...] = (TAR, ZIP, AR, CPIO, SIF, SQUASHFS, RPM, *STREAMS, *UNOPENED)

CONDA_CACHE = "pkgs"
"""The folder that marks a conda environment, and the package cache beside it in a base."""
CONDA_CACHE_MARKER = "urls.txt"
"""The file that marks the cache where no environment lies around it, as with micromamba."""
