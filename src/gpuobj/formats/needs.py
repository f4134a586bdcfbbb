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
    kernel_names: frozenset[str] | None = None
    """If given, only these kernels need `stubs`, `features`, `mix` and `code_digests`."""
    resources: bool = True
    """Registers, shared memory and stack. Without it, a kernel may have only a name and a place."""
    name_part: str = ""
    """A code object in which no kernel's raw name holds this text may yield no kernels."""
    lists: bool = True
    """Without it, `details` may leave `parameters` empty and `constant_banks` unknown."""
    any_feature: frozenset[str] = frozenset()
    """With `features`: a kernel that is known to have none of these may be left out."""
    dynamic_shared: bool = False
    """With `details`, whether a kernel uses shared memory of which it declares none."""
    whole_search: bool = False
    """Search all of a file in no known format, and not only its start."""

    @property
    def reads_instructions(self) -> bool:
        return self.stubs or self.features or self.mix

    def covers(self, name: str) -> bool:
        return self.kernel_names is None or name in self.kernel_names
