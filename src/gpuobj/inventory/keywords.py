"""The options that several commands share."""

from typing import Annotated

from gpuobj.model.amounts import Quantity
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.options import Option, Words

GPU_NAMES = "such as h100, rtx5090, mi300x, b580, sm_90, gfx90a:xnack- or auto"

Targets = Annotated[
    Words, Option("Only these targets, such as sm_90, gfx90a, or compute_90 for PTX alone.", "T")
]
Kinds = Annotated[Words, Option("Only these kinds of code.", "KIND", KERNEL_KINDS)]
KernelPattern = Annotated[
    str | None,
    Option("Only kernels whose raw or demangled name matches this regular expression.", "REGEX"),
]
Relocatable = Annotated[
    bool, Option("Include relocatable copies where a file also holds linked code.")
]
LoadedBy = Annotated[Words, Option(f"Only the code that these GPUs load, {GPU_NAMES}.", "NAME")]
BlockSize = Annotated[
    int | None,
    Option("Threads per block. By default, the launch bounds or the best.", "N"),
]
DynamicShared = Annotated[
    Quantity, Option("Dynamic shared memory per block, such as 48K.", "BYTES")
]
Driver = Annotated[
    int | str | None, Option("The NVIDIA driver, such as 535 or 535.104.05.", "VERSION")
]
Rocm = Annotated[str | None, Option("The ROCm runtime, such as 6.3.", "VERSION")]
ForwardCompat = Annotated[bool, Option("NVIDIA's cuda-compat package is installed.")]
Ignore = Annotated[
    Words, Option("Leave out these files or folders below the input.", "GLOB", splits=False)
]
ExpectedDigest = Annotated[
    str | None, Option("Fail if the file's SHA-256 is another than this.", "HEX")
]
