"""What `prune` returns."""

from typing import Literal

from msgspec import Struct

from gpuobj.model.limitations import Limitations, PrintedLimitation

SkipCode = Literal["damaged", "licence", "signed", "unsupported"]


class PrunedFile(Struct):
    """A file with fatbins or bundles, or one that was deleted or could not be read."""

    path: str | None
    """Such as `outer.whl!path/inside.so`."""
    before_bytes: int | None
    """A member's size is that before the archive compresses it."""
    after_bytes: int | None
    """The same of the result."""
    removed_objects: int = 0
    """How many code objects went."""
    skipped: PrintedLimitation | None = None
    """Why it was left: `damaged`, `licence`, `signed` or `unsupported`, a colon and a sentence."""
    zeroed_bytes: int = 0
    """Freed, and still in the file as zeros."""
    notes: list[str] = []
    """What is worth knowing of the result."""
    deleted: bool = False
    """Whether the whole file went."""


class Remainder(Struct):
    """The stored bytes of code that stays, although it was not asked for."""

    last_images: int = 0
    """Images without which their fatbin or bundle would be empty."""
    outside_sections: int = 0
    """In a host, but not in the sections that are rewritten."""
    loose_files: int = 0
    """Files that a program may open by name."""
    deletable_files: int = 0
    """What `loose` would free: some of those files, and the data beside them."""


class PruneAnswer(Struct):
    """What was cut, and what that saved and cost."""

    before_bytes: int
    """The size of the input: a file's or a wheel's own, or that of all files in a folder."""
    after_bytes: int
    """The same of the result."""
    gpus_lost: list[str]
    """GPUs that lose kernels."""
    gpus_jit: list[str]
    """GPUs that keep their kernels, and now compile some at load."""
    files: list[PrunedFile]
    """What was done to each."""
    output: str | None
    """What was written or changed; None for a dry run, and for an input that is refused."""
    min_driver: int | None
    """What the code that was compressed now needs; None if no NVIDIA code was."""
    min_rocm: str | None
    """The same for AMD code."""
    left_bytes: Remainder
    """Code that stays although it was not asked for, by cause."""
    limitations: Limitations
