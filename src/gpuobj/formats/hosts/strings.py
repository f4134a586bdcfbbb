"""What a host's constants tell: the GPU libraries that it opens, and a compiler's version."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuobj.binary.region import Region
from gpuobj.binary.search import CHUNK, occurrences
from gpuobj.gpus.libraries import is_compiler, is_gpu_library, vendor_of_library
from gpuobj.model.limits import MIB

_LONGEST_NAME = 128
_MOST_NAMES = 256
_START = 16 * MIB
"""How far a vendor's own library is searched. The rest of its constants is GPU code."""
# A name ends a string, as the argument of `dlopen` does, or goes on in a format such as `%d`.
_ENDING = re.compile(rb"(?:\.so[\d.%dsu]*|\.dll)\0")
_STEM = re.compile(rb"[\w%+-]+\Z")
_COMPILER = re.compile(r"(nvrtc|nvvm|hiprtc)(?:\.so|[\d_%dsu]*\.dll)")
_RELEASE = b"Cuda compilation tools, release "
_VERSION = re.compile(re.escape(_RELEASE) + rb"(\d{1,2}\.\d{1,2})")


class Strings(NamedTuple):
    libraries: list[str] = []
    compilers: list[str] = []
    compiler_version: str | None = None


def read_strings(constants: Sequence[Region], file_name: str) -> Strings:
    most = _START if vendor_of_library(file_name) else None
    names = {name for section in constants for name in _library_names(section, most)}
    libraries = sorted(name for name in names if is_gpu_library(name) and "%" not in name)
    compilers = sorted({match[1] for match in map(_COMPILER.search, names) if match})
    version = None
    if is_compiler(file_name):
        found = (
            _VERSION.match(data, at) for each in constants for data, at in _hits(each, [_RELEASE])
        )
        version = next((match[1].decode() for match in found if match), None)
    return Strings(libraries[:_MOST_NAMES], compilers, version)


def _library_names(section: Region, most: int | None) -> Iterator[str]:
    start = section.sub(0, min(section.size, most or section.size), "constants")
    for data, at in _hits(start, [b".so", b".dll"]):
        if ending := _ENDING.match(data, at):
            stem = _STEM.search(data, max(0, at - _LONGEST_NAME), at)
            if stem:
                yield (stem[0] + ending[0][:-1]).decode()


def _hits(section: Region, needles: list[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each with the bytes around it."""
    for start in range(0, section.size, CHUNK):
        before = min(start, _LONGEST_NAME)
        data = section.peek(start - before, before + CHUNK + _LONGEST_NAME)
        yield from ((data, at) for at in occurrences(data, needles) if 0 <= at - before < CHUNK)
