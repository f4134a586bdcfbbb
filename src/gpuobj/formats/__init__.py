"""One module per format, and the list of them all."""

from gpuobj.formats.amd.aks2 import AKS2
from gpuobj.formats.amd.bundle import BUNDLE
from gpuobj.formats.amd.ccob import CCOB
from gpuobj.formats.amd.code_object import AMDGPU
from gpuobj.formats.amd.kpack import KPACK
from gpuobj.formats.amd.offload_binary import OFFLOAD_BINARY
from gpuobj.formats.archives import ARCHIVES, CPIO
from gpuobj.formats.archives.ar import AR
from gpuobj.formats.archives.unopened import UNOPENED_TEXT
from gpuobj.formats.base import Format
from gpuobj.formats.bitcode import BITCODE
from gpuobj.formats.hosts.cupy_cache import CUPY_CACHE
from gpuobj.formats.hosts.elf.reader import ELF
from gpuobj.formats.hosts.pe.reader import COFF, PE
from gpuobj.formats.intel.ocloc import OCLOC
from gpuobj.formats.intel.zebin import ZEBIN
from gpuobj.formats.nvidia.cubin.reader import CUBIN
from gpuobj.formats.nvidia.engine import TENSORRT_ENGINE
from gpuobj.formats.nvidia.fatbin import FATBIN
from gpuobj.formats.nvidia.lto_ir import LTO_IR
from gpuobj.formats.nvidia.ptx import PTX
from gpuobj.formats.nvidia.tile_ir import TILE_IR
from gpuobj.formats.spirv.reader import SPIRV

FORMATS: tuple[Format, ...] = (
    # GPU code that is itself an ELF file comes before the ELF host.
    CUBIN,
    AMDGPU,
    ZEBIN,
    ELF,
    FATBIN,
    BUNDLE,
    CCOB,
    OFFLOAD_BINARY,
    KPACK,
    AKS2,
    BITCODE,
    SPIRV,
    TILE_IR,
    LTO_IR,
    CUPY_CACHE,
    TENSORRT_ENGINE,
    OCLOC,
    *ARCHIVES,
    # These have the weakest signatures.
    PE,
    COFF,
    PTX,
)
"""In the order in which they are tried."""
TEXT_FORMATS: tuple[Format, ...] = (CUPY_CACHE, OCLOC, AR, CPIO, *UNOPENED_TEXT, PTX)
"""Those whose first bytes may all be text."""
