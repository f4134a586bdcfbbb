"""What the names of files and linked libraries tell."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import Maker

_COMPILERS = {name: vendor.maker for vendor in VENDORS.values() for name in vendor.compilers}
_COMPILER = re.compile(rf"(?:lib)?({'|'.join(_COMPILERS)})(?:[-.]so\b|-[\da-f]{{8}}|\d|\.dll)")
_NVRTC_MAJOR = re.compile(r"nvrtc(?:[-\da-f]*\.so\.(\d\d)|64_(\d\d))")
_ASSEMBLER = re.compile(r"ptxas(?:-\w+)?(?:\.exe)?")
_PROFILER = re.compile(
    r"cupti|nvperf|libcheckpoint\b|pcsampling|rocprof|roctracer|profil(?:er|ing)"
)
_BINARY = re.compile(r".*\.(?:so(?:\.\d+)*|dll|pyd|exe|a|lib|whl|conda|deb|cubin|fatbin|hsaco|co)")


class Compiler(NamedTuple):
    """A sign that a package compiles kernels when it runs."""

    name: str
    vendor: Maker | None
    """None for a package that ships the assembler, and so has a code generator of its own."""
    is_linked: bool = False
    cuda_major: int | None = None


def vendor_of_library(name: str) -> Maker | None:
    """None for a library that is no part of CUDA or ROCm."""
    found = (each.maker for each in VENDORS.values() if each.libraries.match(name.lower()))
    return next(found, None)


def compilers_of(records: Iterable[tuple[str, FileRecord]]) -> list[Compiler]:
    """Each record comes with its file's name. A compiler's own files do not count."""
    found = []
    for name, record in records:
        if _ASSEMBLER.fullmatch(name.lower()):
            found.append(Compiler("ptxas", None))
        elif record.linkage and not _COMPILER.match(name.lower()):
            found += filter(None, map(_linked_compiler, record.linkage.needed))
            found += (Compiler(each, _COMPILERS[each]) for each in record.linkage.loaded_compilers)
    return list(dict.fromkeys(found))


def _linked_compiler(library: str) -> Compiler | None:
    if (match := _COMPILER.match(library.lower())) is None:
        return None
    version = _NVRTC_MAJOR.search(library.lower())
    major = int(version[1] or version[2]) if version else None
    return Compiler(match[1], _COMPILERS[match[1]], True, major)


def hip_major(library: str) -> int | None:
    match = re.fullmatch(r"(?:lib)?amdhip64(?:\.so\.|_)(\d{1,2})(?:\.dll)?", library.lower())
    return int(match[1]) if match else None


def is_profiler(name: str) -> bool:
    return _PROFILER.search(name.lower()) is not None


def is_binary_name(name: str) -> bool:
    return _BINARY.fullmatch(name.lower()) is not None
