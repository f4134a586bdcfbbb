"""What each kind of code is. A new kind is a module under `formats` and a row here."""

from typing import Final, Literal

from msgspec import Struct

Maker = Literal["nvidia", "amd", "intel", "other"]
"""Whose GPUs some code is for. `other` is any that Vulkan or OpenCL drives."""


def is_foreign(maker: Maker | None) -> bool:
    """Its code names no GPU, and gets no verdict."""
    return maker == "other"


class CodeKind(Struct, frozen=True):
    vendor: Maker | None
    """For code whose target does not say. None where it could be anybody's."""
    extension: str = "bin"
    is_machine_code: bool = False
    attribution: str | None = None
    """`module:function` that shares its bytes out among its kernels, imported on first use.

    Only the kinds whose kernels are read have one.
    """
    disassembler: Literal["nvdisasm", "llvm-objdump", "text"] | None = None
    no_proof: str | None = None
    """Why such code does not show that a GPU is served; None if a driver loads it as it is."""
    is_linker_input: bool = False
    joins_linker_input: bool = False
    """Where it lies beside a linker's input, it belongs to that device library."""
    versioned_by: Literal["toolkit", "code object"] | None = None
    """Which version decides how old a driver or runtime may be that loads it."""
    features_in_arguments: bool = False
    """Some of its kernels' features show only in their hidden arguments."""
    debug_hides_stubs: bool = False
    """With full debug information, even an empty kernel sets up a frame."""
    digests: str | None = None
    """`module:function` that gives the digests of its code and data."""
    symbols: str | None = None
    """`module:function` that gives its functions and variables."""
    references: str | None = None
    """`module:class` that tells what each of those refers to."""
    spill_places: str | None = None
    """`module:function` that finds a kernel's spill instructions. Such code may have DWARF."""
    declared_features: tuple[str, ...] = ()
    """Where its instructions are not read, the features that are known all the same."""
    spill_unit: str = "instr"
    has_vgprs: bool = False
    """Its kernels count vector, scalar and accumulator registers apart."""


KINDS: Final = {
    "cubin": CodeKind(
        "nvidia",
        "cubin",
        True,
        "gpuobj.formats.nvidia.cubin.usage:cubin_usage",
        "nvdisasm",
        digests="gpuobj.formats.nvidia.cubin.digests:cubin_digests",
        symbols="gpuobj.formats.nvidia.cubin.symbols:read",
        references="gpuobj.formats.nvidia.cubin.references:CubinReferences",
        spill_places="gpuobj.formats.nvidia.cubin.kernels:spill_places",
        versioned_by="toolkit",
        debug_hides_stubs=True,
    ),
    "ptx": CodeKind(
        "nvidia",
        "ptx",
        False,
        "gpuobj.formats.nvidia.ptx.usage:ptx_usage",
        "text",
        digests="gpuobj.formats.nvidia.ptx.digests:ptx_digests",
        symbols="gpuobj.formats.nvidia.ptx.symbols:ptx_symbols",
        references="gpuobj.formats.nvidia.ptx.references:PtxReferences",
        debug_hides_stubs=True,
    ),
    "amdgpu": CodeKind(
        "amd",
        "hsaco",
        True,
        "gpuobj.formats.amd.usage:amdgpu_usage",
        "llvm-objdump",
        digests="gpuobj.formats.amd.digests:amdgpu_digests",
        symbols="gpuobj.formats.amd.symbols:read",
        references="gpuobj.formats.amd.references:AmdReferences",
        spill_places="gpuobj.formats.amd.accesses:spill_places",
        versioned_by="code object",
        features_in_arguments=True,
        spill_unit="regs",
        has_vgprs=True,
    ),
    "lto-ir": CodeKind(
        "nvidia", no_proof="LTO-IR runs only if the program links it", is_linker_input=True
    ),
    "tile-ir": CodeKind(
        "nvidia", "tileir", no_proof="Tile IR proves no support", joins_linker_input=True
    ),
    "bitcode": CodeKind(
        None, "bc", no_proof="bitcode runs only if the program compiles it", is_linker_input=True
    ),
    # SPIR-V is a vendor's only under the target that a HIP bundle or a SYCL program gives it.
    "spirv": CodeKind(
        "other",
        "spv",
        False,
        "gpuobj.formats.spirv.contents:spirv_usage",
        digests="gpuobj.formats.spirv.contents:spirv_digests",
        symbols="gpuobj.formats.spirv.contents:spirv_symbols",
        declared_features=("tensor", "fp64"),
    ),
    "zebin": CodeKind(
        "intel",
        "zebin",
        True,
        "gpuobj.formats.intel.contents:zebin_usage",
        digests="gpuobj.formats.intel.contents:zebin_digests",
        symbols="gpuobj.formats.intel.contents:zebin_symbols",
        declared_features=("tensor", "fp64"),
        spill_unit="B",
    ),
    "unknown": CodeKind(None, no_proof="the kind of code is not known"),
}
CODE_KINDS: Final = frozenset(KINDS)
KERNEL_KINDS: Final = tuple(name for name, kind in KINDS.items() if kind.attribution)
"""The code whose kernels gpuobj reads."""
MACHINE_CODE_KINDS: Final = frozenset(name for name, kind in KINDS.items() if kind.is_machine_code)
LOADABLE_KINDS: Final = frozenset(name for name, kind in KINDS.items() if not kind.no_proof)
FILE_KINDS: Final = frozenset({"member", "layer"})
"""Objects that are files in their own right."""
