"""The launch that Triton records beside each kernel in its cache."""

import json
import os
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from gpuobj.engine.files import Roots
from gpuobj.engine.sources import shown_path
from gpuobj.model.limitations import limitation

_LARGEST_FILE = 1 << 20
_TRITONS_OWN_KEYS = frozenset({"num_warps", "num_stages", "num_ctas", "triton_version"})


class TritonLaunch(Struct, frozen=True):
    """All of a Triton kernel's shared memory is dynamic, so its code object records none."""

    name: str
    shared: Annotated[int, Meta(ge=0)]
    num_warps: Annotated[int, Meta(ge=1, le=32)]


def launch_beside(path: str, roots: Roots) -> TritonLaunch | str | None:
    """From `NAME.json` beside `NAME.cubin`, or a limitation if that cannot be read.

    None if there is no such file, or it is another program's.
    """
    record = os.path.splitext(path)[0] + ".json"
    may_look = os.path.isfile(path) and roots.allow(os.path.realpath(os.path.dirname(record)))
    if not may_look or not os.path.lexists(record) or os.path.isdir(record):
        return None
    try:
        return _launch_in(os.path.realpath(record), roots)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        message = f"{shown_path(record)} may hold Triton's launch, and cannot be read: {why}"
        return limitation("metadata-missing", message)


def _launch_in(real_path: str, roots: Roots) -> TritonLaunch | None:
    if not roots.allow(real_path):
        raise ValueError("it is a link to outside the folders that may be read")
    if not os.path.isfile(real_path):
        raise ValueError("it is a dangling link, or not a regular file")
    with open(real_path, "rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
    record = json.loads(data)
    if not isinstance(record, dict) or _TRITONS_OWN_KEYS.isdisjoint(record):
        return None
    return msgspec.convert(record, TritonLaunch, strict=False)
