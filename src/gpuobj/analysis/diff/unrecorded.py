"""Comparisons with a snapshot that lacks some facts.

What it lacks is no change that could be listed, but neither does a gate pass on it.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from gpuobj.analysis.diff.answer import GpuChanges, Violation
from gpuobj.analysis.diff.losses import Asked, gpu_changes
from gpuobj.analysis.diff.pairing import Sides
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.snapshot import FileFacts, Recordable, Snapshot
from gpuobj.gpus.unrecorded import Fact
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.system.demangle import Demangler

_FORMAT_1 = limitation(
    "not-recorded",
    "a baseline of format 1 lacks the minimum ROCm, address sizes, device links and dynamic stacks,"
    " so changes in them are unknown; save the baseline again",
)
_WITHOUT_STUBS = limitation(
    "not-recorded",
    "a report, or a baseline made from one, does not tell which kernels are empty or what features"
    " they use; compare the binary or its baseline",
)
_FORMAT_2 = limitation(
    "not-recorded",
    "a baseline of format 1 or 2 lacks empty kernels, features and cluster shapes, so those were"
    " not compared; save the baseline again",
)
_DEFAULTS: dict[Recordable, dict[str, Any]] = {
    "dynamic stacks": {"dynamic_stack": False},
    "stubs": {"stub": False, "spill_bytes": None},
    "clusters": {"block": None, "cluster": None},
}
NO_CODE = "a baseline of format 1 does not record it; save the baseline again"
_CAUSE = "which a baseline of format 1 cannot tell; save it again"
_IMAGE_NEEDS: tuple[Fact, ...] = ("address size", "bundle version", "code object version")


def notes(lacking: Collection[Recordable], *, is_gated: bool) -> Iterator[Limitation]:
    """Without a gate, a changed digest tells of what format 2 lacks."""
    if "code" in lacking:
        yield _FORMAT_1
    if is_gated and "stubs" in lacking:
        yield _FORMAT_2 if "clusters" in lacking else _WITHOUT_STUBS


def forget(facts: Collection[Recordable], *snapshots: Snapshot) -> None:
    """Against a side that lacks them, each would look new."""
    defaults = {key: value for fact in facts for key, value in _DEFAULTS.get(fact, {}).items()}
    plain = cache(lambda build: replace(build, **defaults))
    files = (file for snapshot in snapshots for file in snapshot.files.values() if defaults)
    for kernel in (each for file in files for each in file.kernels.values()):
        for slot, build in [key for key in kernel.builds if key[1] != plain(key[1])]:
            copies, key = kernel.builds.pop((slot, build)), (slot, plain(build))
            kernel.builds[key] = kernel.builds.get(key, 0) + copies


def stack_doubts(new: Snapshot, scope: Scope, demangler: Demangler) -> Iterator[Violation]:
    """For a comparison in which just one side lacks the dynamic stacks."""
    if "dynamic stacks" in new.lacks:
        yield Violation("private", f"a stack may have become dynamic, {_CAUSE}")
        return
    message = f"it has a dynamic stack that may be new, {_CAUSE}"
    for path, file in scope.narrow(new).items():
        dynamic = (
            name
            for name, kernel in file.kernels.items()
            if any(build.dynamic_stack for _, build in kernel.builds)
        )
        names = sorted(scope.matching(dynamic, demangler))
        for name, demangled in zip(names, demangler.demangle(names), strict=True):
            yield Violation("private", message, name, demangled, None, path)


def gpu_doubts(
    new: Snapshot, sides: Sides, renames: Mapping[str, str], asked: Asked, known: GpuChanges
) -> Iterator[Violation]:
    """The GPUs that are lost if the needs that one side lacks are as bad as they can be."""
    if "image needs" in new.lacks:
        sides = Sides(sides.old, {path: _marked(file) for path, file in sides.new.items()})
    at_worst = gpu_changes(
        sides, renames, asked._replace(left_out=asked.left_out - {"image needs"})
    )
    if doubtful := [gpu for gpu in at_worst.lost if gpu not in known.lost]:
        yield Violation("gpu-lost", f"it may have lost {', '.join(doubtful)}, {_CAUSE}")


def _marked(file: FileFacts) -> FileFacts:
    units = [
        replace(unit, images=tuple(each._replace(unrecorded=_IMAGE_NEEDS) for each in unit.images))
        for unit in file.units
    ]
    return replace(file, units=units)
