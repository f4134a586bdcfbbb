"""Which of the costly facts a reading is asked for."""

from msgspec import Struct


class Needs(Struct, frozen=True):
    """The facts that cost extra. A reader may leave out those that nobody needs."""

    details: bool = True
    """Parameters, spills, launch facts, constant banks, descriptors and AMD code sizes."""
    sources: bool = True
    """`sources` and `code_location`. Without it, a compiled kernel's `location` may be its whole
    table too."""
    digests: bool = True
    ptx_text: bool = True
    demangling: bool = True
    stubs: bool = False
    """`stub`. It is cheap, since most kernels show at once that they have a body."""
    features: bool = False
    """`uses` and `instructions`."""
    mix: bool = False
    """`instruction_mix` and `instructions`."""
    code_digests: bool = False
    """`code_sha256`."""
    disassembler: bool = True
    """Whether `features` and `mix` may run llvm-objdump, without which AMD's stay unknown."""

    @property
    def code(self) -> bool:
        """Whether any instruction has to be looked at."""
        return self.stubs or self.features or self.mix or self.code_digests
