"""What the names of files and linked libraries tell."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuobj.gpus.catalogue import Vendor
from gpuobj.inventory.records import FileRecord

# The drivers' own libraries, such as libcuda, come from the system and so are not among these.
_GPU_LIBRARIES: dict[Vendor, re.Pattern[str]] = {
    "nvidia": re.compile(
        r"(?:lib)?(?:cu(?:dart|blas|fft|rand|solver|sparse|dnn|tensor|pti|file|dss)|nccl|npp[cis]"
        r"|nv(?:rtc|vm|jitlink|fatbin|jpeg|shmem|infer|onnxparser|comp\b|toolsext))"
    ),
    "amd": re.compile(
        r"(?:lib)?(?:(?:hip|roc)(?:blas|fft|rand|solver|sparse|tensor|rtc)|amdhip64|amd_comgr"
        r"|hsa-runtime|miopen|rccl|roctracer|roctx|migraphx)"
    ),
}
_COMPILERS: dict[str, Vendor] = {"nvrtc": "nvidia", "nvvm": "nvidia", "hiprtc": "amd"}
_COMPILER = re.compile(r"(?:lib)?(nvrtc|nvvm|hiprtc)(?:[-.]so\b|-[\da-f]{8}|\d|\.dll)")
_NVRTC_MAJOR = re.compile(r"nvrtc(?:[-\da-f]*\.so\.(\d\d)|64_(\d\d))")
_ASSEMBLER = re.compile(r"ptxas(?:-\w+)?(?:\.exe)?")
_PROFILER = re.compile(
    r"cupti|nvperf|libcheckpoint\b|pcsampling|rocprof|roctracer|profil(?:er|ing)"
)
_BINARY = re.compile(r".*\.(?:so(?:\.\d+)*|dll|pyd|exe|a|lib|whl|conda|deb|cubin|fatbin|hsaco|co)")


class Compiler(NamedTuple):
    """A sign that a package compiles kernels when it runs."""

    name: str
    vendor: Vendor | None
    """None for a package that ships the assembler, and so has a code generator of its own."""
    is_linked: bool = False
    cuda_major: int | None = None


def vendor_of_library(name: str) -> Vendor | None:
    """None for a library that is no part of CUDA or ROCm."""
    found = (vendor for vendor, pattern in _GPU_LIBRARIES.items() if pattern.match(name.lower()))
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
