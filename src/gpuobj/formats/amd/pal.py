"""PAL metadata, which describes the shaders of a graphics or compute pipeline."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct, defstruct, field
from msgspec.msgpack import Decoder

from gpuobj.formats.amd.messages import Count, bounded, decode
from gpuobj.model.kernel import Kernel, Launch, Location, Registers
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits, RecordBudget

_NO_ARGUMENTS = limitation("not-recorded", "PAL metadata has no list of arguments")


class Stage(Struct, gc=False, rename=".{}".format):
    """One hardware stage, whose entry point counts as a kernel."""

    entry_point: str | None = None
    entry_point_symbol: str | None = None
    sgpr_count: Count | None = None
    vgpr_count: Count | None = None
    lds_size: Count | None = None
    scratch_memory_size: Count | None = None
    wavefront_size: Count | None = None
    threadgroup_dimensions: tuple[Count, Count, Count] | None = None


class _Function(Struct, gc=False):
    pass


class Pipelines(NamedTuple):
    stages: list[tuple[str, Stage]]
    """Each with the name of its entry point."""
    functions: set[str]
    """Those that are only called."""


@lru_cache(maxsize=8)
def _decoder(limits: Limits) -> "Decoder[Any]":
    parts: list[Any] = [
        ("hardware_stages", bounded(dict[str, Stage], limits), {}),
        ("shader_functions", bounded(dict[str, _Function], limits), {}),
    ]
    pipeline: Any = defstruct("Pipeline", parts, rename=".{}".format)
    pipelines: Any = "pipelines", bounded(list[pipeline], limits), field(name="amdpal.pipelines")
    return Decoder(defstruct("Note", [pipelines]))


def read_pipelines(data: bytes, budget: RecordBudget) -> Pipelines:
    found = Pipelines([], set())
    for pipeline in decode(_decoder(budget.limits), data, "a PAL note", budget).pipelines:
        budget.spend(1 + len(pipeline.hardware_stages) + len(pipeline.shader_functions))
        found.stages.extend(_named(pipeline.hardware_stages))
        found.functions.update(pipeline.shader_functions)
    return found


def _named(stages: dict[str, Stage]) -> Iterator[tuple[str, Stage]]:
    for key, stage in stages.items():
        # A stage may only carry settings, for code that another stage has.
        if name := stage.entry_point_symbol or stage.entry_point:
            yield name, stage
        elif stage.vgpr_count is not None:
            yield f"_amdgpu_{key.removeprefix('.')}_main", stage


def kernel_from(name: str, stage: Stage, location: Location) -> Kernel:
    registers = Registers(sgpr=stage.sgpr_count, vgpr=stage.vgpr_count)
    kernel = Kernel("", "", None, "amdgpu-metadata", name, name, location, registers)
    kernel.shared_bytes = kernel.static_shared_bytes = stage.lds_size
    kernel.private_bytes = stage.scratch_memory_size
    block = stage.threadgroup_dimensions
    kernel.launch = Launch(
        required_block=block if block and any(block) else None, wavefront_size=stage.wavefront_size
    )
    kernel.limitations.append(_NO_ARGUMENTS)
    return kernel
