"""Comparisons with a snapshot that lacks some facts.

What it lacks is no change that could be listed, but neither does a gate pass on it.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from gpuobj.analysis.diff.answer import GpuChanges, Violation
from gpuobj.analysis.diff.losses import Asked, gpu_changes
from gpuobj.analysis.diff.pairing import Sides
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.snapshot import FileFacts, Snapshot
from gpuobj.gpus.unrecorded import Fact
from gpuobj.model.limitations import limitation
from gpuobj.system.demangle import Demangler

NOTE = limitation(
    "not-recorded",
    "a baseline of format 1 lacks the minimum ROCm, address sizes, device links and dynamic stacks,"
    " so changes in them are unknown; save the baseline again",
)
NO_CODE = "a baseline of format 1 does not record it; save the baseline again"
_CAUSE = "which a baseline of format 1 cannot tell; save it again"
_IMAGE_NEEDS: tuple[Fact, ...] = ("address size", "bundle version", "code object version")


def forget_dynamic_stacks(*snapshots: Snapshot) -> None:
    """Against a side that lacks them, every one would look new."""
    files = (file for snapshot in snapshots for file in snapshot.files.values())
    for kernel in (each for file in files for each in file.kernels.values()):
        for slot, build in [key for key in kernel.builds if key[1].dynamic_stack]:
            copies = kernel.builds.pop((slot, build))
            key = slot, replace(build, dynamic_stack=False)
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
