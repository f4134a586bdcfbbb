"""What each tool takes. The input schemas and the validation both come from these types."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from gpuobj.analysis.diff.gates import GATES
from gpuobj.analysis.report.answer import View
from gpuobj.analysis.rows.kernels import KERNEL_FIELDS
from gpuobj.analysis.size.answer import Dimension
from gpuobj.engine.sources import STANDARD_INPUT
from gpuobj.formats.symbols import SymbolKind
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import FEATURES
from gpuobj.model.report import Analysis

_PLACE = "a binary, an archive such as a wheel, or a folder"
_SIDE = f"Absolute path of {_PLACE}; or of a saved report or baseline."
_GPU_NAMES = "Such as h100, rtx5090, mi300x, sm_90 or gfx942."
_PATH_FIELDS = ("path", "paths", "old", "new")

Path = Annotated[str, Meta(description=f"Absolute path of {_PLACE}.")]
Paths = Annotated[list[str], Meta(min_length=1, description=f"Absolute paths, each of {_PLACE}.")]
Targets = Annotated[
    list[str],
    Meta(description="Only these, exactly: sm_90 is not sm_90a. compute_90 is PTX alone."),
]
Kinds = list[Literal["cubin", "ptx", "amdgpu"]]
Relocatable = Annotated[bool, Meta(description="Also the inputs of a device link.")]
Gpus = Annotated[list[str], Meta(description=f"Only the code that these GPUs load. {_GPU_NAMES}")]
Pattern = Annotated[
    str | None, Meta(description="A regular expression, searched in raw and demangled names.")
]
Name = Annotated[
    str,
    Meta(description="A plain, demangled or mangled name; or a kernel's id or host address (0x…)."),
]
BlockSize = Annotated[int | None, Meta(description="Threads per block, for occupancy.")]
Driver = Annotated[int | str | None, Meta(description="NVIDIA's, such as 535 or 535.104.05.")]
Ignore = Annotated[list[str], Meta(description="Globs of files or folders to leave out.")]
Rocm = Annotated[str | None, Meta(description="The ROCm runtime, such as 6.3.")]
ForwardCompat = Annotated[bool, Meta(description="NVIDIA's cuda-compat package is installed.")]


class Arguments(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def paths_by_field(self) -> list[tuple[str, str]]:
        """Every path that the call opens."""
        values = ((field, getattr(self, field, [])) for field in _PATH_FIELDS)
        return [
            (field, path)
            for field, value in values
            for path in ([value] if isinstance(value, str) else value)
        ]


class InspectArguments(Arguments, frozen=True, kw_only=True):
    path: Annotated[str, Meta(description="Absolute path of one file, which may be an archive.")]
    analysis: Annotated[
        Analysis,
        Meta(description="inventory lists objects and targets; kernels also decodes the selected."),
    ] = "inventory"
    expected_sha256: Annotated[
        str | None,
        Meta(description="An earlier reply's artifact.sha256. A different file fails as changed."),
    ] = None
    object_ids: Annotated[
        list[str], Meta(description="Decode only these objects. Needs expected_sha256.")
    ] = []
    targets: Targets = []
    detail: Annotated[
        Literal["summary", "complete"],
        Meta(description="complete is the whole report at once, and suits only small selections."),
    ] = "summary"
    view: Annotated[
        View | None, Meta(description="Adds one page of one collection to the summary.")
    ] = None


class PageRequest(Struct, frozen=True, forbid_unknown_fields=True):
    at: str
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None


class PagedArguments(Arguments, frozen=True, kw_only=True):
    page: Annotated[
        PageRequest | None,
        Meta(description="More of a list that `cut` named `at`. With a limit, rows are uncut."),
    ] = None


class KernelArguments(PagedArguments, frozen=True, kw_only=True):
    path: Path
    name: Name
    targets: Targets = []
    kinds: Kinds = []
    gpus: Gpus = []
    block_size: BlockSize = None
    dynamic_shared: Annotated[int, Meta(ge=0, description="Bytes, for occupancy.")] = 0
    include_relocatable: Relocatable = False


class SearchArguments(PagedArguments, frozen=True, kw_only=True):
    paths: Paths
    name: Pattern = None
    uses: Annotated[list[str], Meta(description=f"Any of {', '.join(FEATURES)}.")] = []
    spills: Annotated[bool, Meta(description="Only kernels that spill registers.")] = False
    targets: Targets = []
    kinds: Kinds = []
    gpus: Gpus = []
    block_size: BlockSize = None
    fields: Annotated[list[str], Meta(description=f"Of {', '.join(KERNEL_FIELDS)}.")] = []
    sort: Annotated[str | None, Meta(description="A field; the largest come first.")] = None
    reverse: bool = False
    limit: Annotated[int, Meta(ge=0)] | None = None
    include_relocatable: Relocatable = False


class SymbolArguments(PagedArguments, frozen=True, kw_only=True):
    paths: Paths
    name: Pattern = None
    targets: Targets = []
    kinds: list[SymbolKind | Literal["cubin", "ptx", "amdgpu"]] = []
    include_relocatable: Relocatable = False


class DisassembleArguments(PagedArguments, frozen=True, kw_only=True):
    path: Path
    name: Name
    targets: Targets = []
    kinds: Kinds = []
    gpus: Gpus = []
    source_lines: Annotated[bool, Meta(description="Add file names and line numbers.")] = False
    include_relocatable: Relocatable = False


class CheckArguments(PagedArguments, frozen=True, kw_only=True):
    paths: Paths
    gpus: Annotated[
        list[str] | None,
        Meta(description=f"{_GPU_NAMES} auto is this computer's. By default, the common GPUs."),
    ] = None
    driver: Driver = None
    ignore: Ignore = []
    require_native: Annotated[bool, Meta(description="The verdict jit does not pass.")] = False
    allow_partial: Annotated[bool, Meta(description="The verdict partial passes.")] = False
    deep: Annotated[
        bool,
        Meta(description="Decode all code; name stubs and unregistered kernels. It takes longer."),
    ] = False
    rocm: Rocm = None
    forward_compat: ForwardCompat = False
    allow_empty: Annotated[bool, Meta(description="Inputs without GPU code pass.")] = False
    min_share: Annotated[
        float | None, Meta(description="partial passes from this percentage of kernels upwards.")
    ] = None
    expect: Annotated[
        list[str] | None,
        Meta(description="Each file must ship exactly these targets, as in 8.0;9.0+PTX or gfx942."),
    ] = None


class DoctorArguments(PagedArguments, frozen=True, kw_only=True):
    paths: Annotated[
        list[str],
        Meta(min_length=1, description="Absolute paths of Python environments, wheels or folders."),
    ]
    gpus: Annotated[
        list[str] | None, Meta(description=f"{_GPU_NAMES} By default, this computer's.")
    ] = None
    driver: Driver = None
    rocm: Rocm = None
    forward_compat: ForwardCompat = False
    ignore: Ignore = []


class SizeArguments(PagedArguments, frozen=True, kw_only=True):
    paths: Paths
    by: Annotated[
        list[Dimension],
        Meta(min_length=1, description="What to group by; a row's key has one value for each."),
    ] = msgspec.field(default_factory=lambda: ["target"])
    drop: Annotated[list[str], Meta(description="Targets, or ptx, whose removal to weigh.")] = []
    duplicates: Annotated[
        bool, Meta(description="Also list kernels and data that are held several times.")
    ] = False
    budget: Annotated[int | None, Meta(description="The most bytes allowed on disk.")] = None


class DiffArguments(PagedArguments, frozen=True, kw_only=True):
    old: Annotated[str, Meta(description=_SIDE)]
    new: Annotated[str, Meta(description=_SIDE)]
    targets: Targets = []
    kinds: Kinds = []
    gpus: Annotated[
        list[str], Meta(description=f"Compare the code that these would load. {_GPU_NAMES}")
    ] = []
    fail_on: Annotated[
        list[str],
        Meta(
            description=f"Gates that fill `violations`: {', '.join(GATES)}. Those on an amount"
            " take a threshold, as in registers:8 or size:10%."
        ),
    ] = []
    include_relocatable: Relocatable = False
    name: Pattern = None
    rocm: Rocm = None


Given = TypeVar("Given", bound=Arguments)


def parsed(given: Mapping[str, Any], kind: type[Given]) -> Given:
    """Refuses a wrong argument by its name."""
    fields = kind.__struct_fields__
    if unknown := given.keys() - fields:
        raise RequestError(f"unknown argument `{min(unknown)}`; use {', '.join(fields)}")
    try:
        # Some clients send null for whatever the model left out.
        arguments = msgspec.convert({k: v for k, v in given.items() if v is not None}, kind)
    except msgspec.ValidationError as error:
        raise RequestError(str(error)) from error
    for field, path in arguments.paths_by_field():
        if path == STANDARD_INPUT:
            raise RequestError(f"`{field}` must be absolute: standard input carries the protocol")
        if not os.path.isabs(path):
            raise RequestError(f"`{field}` must be absolute, and {path!r} is relative")
    return arguments
