"""The launch that Triton records beside each kernel in its cache."""

import os
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gpuobj.engine.files import Roots

_LARGEST_FILE = 1 << 20


class TritonLaunch(Struct, frozen=True):
    """All of a Triton kernel's shared memory is dynamic, so its code object records none."""

    name: str
    shared: Annotated[int, Meta(ge=0)]
    num_warps: Annotated[int, Meta(ge=1, le=32)]


def launch_beside(path: str, roots: Roots) -> TritonLaunch | None:
    """From `NAME.json` beside `NAME.cubin`; None if there is no such file, or it is another's."""
    record = os.path.realpath(os.path.splitext(path)[0] + ".json")
    if not (roots.allow(record) and os.path.isfile(path) and os.path.isfile(record)):
        return None
    try:
        with open(record, "rb") as file:
            return msgspec.json.decode(file.read(_LARGEST_FILE), type=TritonLaunch)
    except (OSError, ValueError, RecursionError):
        return None
