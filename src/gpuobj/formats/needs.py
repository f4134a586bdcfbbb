"""Which of the costly facts a reading is asked for."""

from msgspec import Struct


class Needs(Struct, frozen=True):
    """The facts that cost extra. A reader may leave out those that nobody needs."""

    details: bool = True
    """Parameters, spills, launch facts, constant banks, descriptors and AMD code sizes."""
    sources: bool = True
    """Without it, a compiled kernel's `location` may be its whole table too."""
    digests: bool = True
    ptx_text: bool = True
    demangling: bool = True
