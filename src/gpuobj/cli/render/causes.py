"""Spills and launches in words."""

from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.rows.kernels import KernelRow
from gpuobj.model.kinds import KINDS

LAUNCHES = {"fails": "Cannot launch", "needs-opt-in": "Needs the opt-in"}
CAPS = {
    "launch-bounds": "the launch bounds cap its registers; bounds for fewer threads or blocks"
    " allow more",
    "flag": "-maxrregcount or __maxnreg__ caps its registers",
    "hardware": "it has all the registers that a thread can have",
}


def spilled(kernel: KernelRow | KernelDetail) -> str:
    """With the unit, which depends on what the code records."""
    if kernel.spill_store_bytes is not None:
        return f"{kernel.spill_store_bytes:,}+{kernel.spill_load_bytes:,} B"
    return f"{kernel.spills:,} {KINDS[kernel.kind].spill_unit}"
