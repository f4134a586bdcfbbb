"""What the name of a library or a tool says of its part in GPU software."""

import re
from functools import lru_cache

from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.kinds import Maker

_COMPILERS = {name: vendor.maker for vendor in VENDORS.values() for name in vendor.compilers}
_COMPILER = re.compile(rf"(?:lib)?({'|'.join(_COMPILERS)})(?:[-.]so\b|-[\da-f]{{8}}|\d|\.dll)")
_ASSEMBLER = re.compile(r"ptxas(?:-\w+)?(?:\.exe)?")
_PROFILER = re.compile(
    r"cupti|nvperf|libcheckpoint\b|pcsampling|rocprof|roctracer|profil(?:er|ing)"
)
_PORTABLE = {"vulkan": "Vulkan", "opencl": "OpenCL"}
_PORTABLE_LOADER = re.compile(r"(?:lib)?(vulkan|opencl)(?:-1|-[\da-f]{8})?\.(?:so|dll)")
_FOR_A_GPU = re.compile(r"cuda|rocm|(?<![a-z])(?:lib)?(?:hip|gpu)")
_MAJOR = re.compile(r"(.+?)(?:\.so\.(\d+)[.\d]*|64_(\d+)[_\d]*\.dll)")


@lru_cache(maxsize=4096)
def vendor_of_library(name: str) -> Maker | None:
    """None for a library that is no part of a vendor's platform."""
    found = (each.maker for each in VENDORS.values() if each.libraries.match(name.lower()))
    return next(found, None)


@lru_cache(maxsize=4096)
def vendor_of_driver(name: str) -> Maker | None:
    """Such a library comes with the driver, and so is in no environment."""
    found = (each.maker for each in VENDORS.values() if each.driver_libraries.match(name.lower()))
    return next(found, None)


def portable_api(name: str) -> str | None:
    """`Vulkan` or `OpenCL`, for the library that leads to any vendor's driver."""
    match = _PORTABLE_LOADER.match(name.lower())
    return _PORTABLE[match[1]] if match else None


def is_gpu_library(name: str) -> bool:
    return bool(vendor_of_library(name) or vendor_of_driver(name) or portable_api(name))


def names_a_gpu(name: str) -> bool:
    """As `libfoo_cuda.so` does, whoever made it."""
    return bool(vendor_of_library(name) or _FOR_A_GPU.search(name.lower()))


def compiler_library(name: str) -> tuple[str, Maker] | None:
    match = _COMPILER.match(name.lower())
    return (match[1], _COMPILERS[match[1]]) if match else None


def is_assembler(name: str) -> bool:
    return _ASSEMBLER.fullmatch(name.lower()) is not None


def is_compiler(name: str) -> bool:
    return is_assembler(name) or compiler_library(name) is not None


def is_profiler(name: str) -> bool:
    return _PROFILER.search(name.lower()) is not None


def stem_and_major(name: str) -> tuple[str, int | None]:
    """`libcublas` and 12 for `libcublas.so.12`; `cublas` and 12 for `cublas64_12.dll`."""
    if match := _MAJOR.fullmatch(name.lower()):
        return match[1], int((match[2] or match[3])[:9])
    return name.lower().removesuffix(".so"), None


def hip_major(library: str) -> int | None:
    match = re.fullmatch(r"(?:lib)?amdhip64(?:\.so\.|_)(\d{1,2})(?:\.dll)?", library.lower())
    return int(match[1]) if match else None


def is_vendors_package(name: str) -> bool:
    """Whether a package of this name would hold a part of some vendor's platform."""
    return any(each.packages.match(name) for each in VENDORS.values())
