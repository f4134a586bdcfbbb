"""A kernel, and the locations that its facts came from."""

from typing import Literal

from msgspec import Struct

from gpuobj.model.limitations import Limitations

Representation = Literal[
    "ptx-declarations",
    "cuda-elf-metadata",
    "amdgpu-metadata",
    "zebin-metadata",
    "spirv-declarations",
]

FEATURES = (
    "tensor",
    "fp64",
    "atomics",
    "tma",
    "async-copy",
    "local-memory",
    "texture",
    "printf",
    "assert",
    "malloc",
    "hostcall",
)
"""What a kernel can use, in the order of its `uses`."""

# These records hold no cycles and exist in millions, so `gc=False` keeps the collector off them.


class Location(Struct, frozen=True, gc=False):
    """A range in the decoded bytes of the object `container_id`, or in the file if that is null."""

    container_id: str | None
    """The object in whose decoded bytes it lies."""
    offset: int
    """Where it starts."""
    size: int
    """In bytes."""
    section_index: int | None = None
    """That of the ELF section, if it lies in one."""
    section_name: str | None = None
    """Likewise its name."""


class Parameter(Struct, frozen=True, gc=False):
    """One kernel argument."""

    ordinal: int
    """Its position, from 0."""
    name: str | None = None
    offset: int | None = None
    """Where it starts in the argument area."""
    size: int | None = None
    """In bytes."""
    type: str | None = None
    """From the demangled name, or as the code declares it."""
    hidden: bool = False
    """Whether the runtime adds it."""
    kind: str | None = None
    """AMD's value kind."""
    padding_after: int | None = None
    """Unused bytes up to the next argument or the end of the argument area."""


class VirtualRegisters(Struct, frozen=True, gc=False):
    """One PTX `.reg` declaration."""

    type: str
    count: int | None


class Registers(Struct, frozen=True, gc=False):
    """Registers per thread. On gfx90a and later, `vgpr` already includes `agpr`."""

    physical: int | None = None
    """A cubin's or a zebin's."""
    sgpr: int | None = None
    """AMD's scalar registers."""
    vgpr: int | None = None
    """AMD's vector registers."""
    agpr: int | None = None
    """AMD's accumulation registers."""
    virtual: list[VirtualRegisters] | None = None
    """The declarations in PTX."""

    @property
    def per_thread(self) -> int | None:
        """One figure for every vendor: CUDA's registers, or AMD's VGPRs."""
        return self.physical if self.vgpr is None else self.vgpr


class Sources(Struct, frozen=True, gc=False):
    """Where each group of a kernel's facts is declared."""

    parameters: Location | None = None
    registers: Location | None = None
    shared: Location | None = None
    private: Location | None = None


class ConstantBank(Struct, frozen=True, gc=False):
    """The size of one of a cubin kernel's constant banks."""

    bank: int
    size: int


class KernelDescriptor(Struct, frozen=True, gc=False):
    """The 64 bytes from which an AMD GPU launches a kernel."""

    location: Location
    group_segment_bytes: int
    """Static shared memory."""
    private_segment_bytes: int
    """Fixed scratch per thread."""
    kernarg_bytes: int
    """The size of the argument area. Some assemblers leave this 0."""
    allocated_vgprs: int
    """What the hardware sets aside, which can exceed the VGPRs used."""
    workgroup_processor_mode: bool | None
    """Whether a block may span a workgroup processor. Null before gfx10."""
    kernarg_preload_length: int
    """How many words of the arguments are loaded into registers beforehand."""
    rsrc1: int
    """The raw `COMPUTE_PGM_RSRC1`."""
    rsrc2: int
    """The raw `COMPUTE_PGM_RSRC2`."""
    rsrc3: int
    """The raw `COMPUTE_PGM_RSRC3`."""
    properties: int
    """The raw kernel code properties."""


class Launch(Struct, frozen=True, gc=False):
    """What a kernel declares about its launch. Null means that it declares nothing."""

    max_threads: int | None = None
    """The largest block, in threads."""
    required_block: tuple[int, int, int] | None = None
    """The only block shape allowed."""
    min_blocks: int | None = None
    """How many blocks should fit on one multiprocessor."""
    max_registers: int | None = None
    """The cap on registers per thread."""
    cluster_shape: tuple[int, int, int] | None = None
    """The blocks in a cluster, in three dimensions."""
    max_cluster_blocks: int | None = None
    barriers: int | None = None
    wavefront_size: int | None = None
    """AMD's 32 or 64. On Intel's GPUs, the SIMD width."""
    dynamic_stack: bool | None = None
    """True when the stack can grow past `private_bytes`."""
    dynamic_shared: bool | None = None
    """True when it is known to use shared memory whose size the launch gives."""


class Kernel(Struct, gc=False):
    """One entry point in one code object. Null is unknown, never zero."""

    id: str
    """Its code object's id with a position, such as `o0.3.1:k7`."""
    object_id: str
    target: str | None
    representation: Representation
    """The kind of metadata that it was read from."""
    name: str
    symbol: str | None
    """The symbol by which it is launched."""
    location: Location
    registers: Registers
    """Of each sort. In Python, `per_thread` is one figure for every vendor."""
    shared_bytes: int | None = None
    """Shared memory as compiled, with what the GPU reserves."""
    static_shared_bytes: int | None = None
    """`shared_bytes` without the 1,024 bytes that sm_90 and later reserve."""
    private_bytes: int | None = None
    """Stack or fixed scratch per thread."""
    code_bytes: int | None = None
    """The size of its machine code."""
    demangled_name: str | None = None
    parameter_count: int | None = None
    """How many arguments it takes, with those that AMD's runtime adds."""
    parameter_bytes: int | None = None
    """The size of its argument area."""
    parameter_align: int | None = None
    """The argument area's alignment."""
    parameters: list[Parameter] = []
    """Its arguments, in order."""
    spills: int | None = None
    """Spill instructions in a cubin; spilled registers in AMD code; bytes in a zebin."""
    vgpr_spills: int | None = None
    """AMD's spilled vector registers."""
    sgpr_spills: int | None = None
    """AMD's spilled scalar registers."""
    constant_banks: list[ConstantBank] | None = None
    """A cubin's banks of constant memory."""
    launch: Launch = Launch()
    """What it declares about its launch."""
    descriptor: KernelDescriptor | None = None
    """What an AMD GPU launches it from."""
    sources: Sources = Sources()
    """Where each group of these facts is declared."""
    limitations: Limitations = []
    code_location: Location | None = None
    """The range of its instructions; in PTX, of its body."""
    code_sha256: str | None = None
    """Of its instructions and those of the functions it calls, without addresses."""
    instructions: int | None = None
    """How many it has."""
    uses: list[str] | None = None
    """Its features, such as `tensor`, with those of the functions it calls."""
    stub: bool | None = None
    """True if it only exits or traps."""
    instruction_mix: dict[str, int] | None = None
    """How often each mnemonic occurs, the commonest first. `unknown` counts the rest."""
    spill_store_bytes: int | None = None
    """The bytes that it spills, as ptxas counts them."""
    spill_load_bytes: int | None = None
    """The bytes that it reloads, as ptxas counts them."""
