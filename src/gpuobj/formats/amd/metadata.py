"""The MessagePack notes of code objects v3 and later, and the kernels that they describe."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Raw, Struct, defstruct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from gpuobj.formats.amd.messages import Count, bounded, decode, refuse_extensions
from gpuobj.formats.parameters import layout_fault, with_padding
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.kernel import Kernel, Launch, Location, Parameter, Registers
from gpuobj.model.limitations import Limitations, failure, limitation
from gpuobj.model.limits import Limits, RecordBudget

_KERNELS_KEY = "amdhsa.kernels"
_NOTE = "a metadata note"
_LARGEST_SHARED_LIST = 1 << 14

_NO_ARGUMENTS = limitation("not-recorded", "the metadata does not list the arguments")
_NO_SPILLS = limitation("spills-unknown", "the metadata does not record both spill counts")
_DYNAMIC_STACK = limitation("stack-unbounded", "the stack is dynamic, so its size is a lower bound")


class KernelRecord(Struct, gc=False, rename=".{}".format):
    """The arguments stay encoded: they are most of a note, and often unwanted or repeated."""

    name: str
    symbol: str | None = None
    args: Raw = Raw()
    kernarg_segment_size: Count | None = None
    kernarg_segment_align: Count | None = None
    group_segment_fixed_size: Count | None = None
    private_segment_fixed_size: Count | None = None
    sgpr_count: Count | None = None
    vgpr_count: Count | None = None
    agpr_count: Count | None = None
    sgpr_spill_count: Count | None = None
    vgpr_spill_count: Count | None = None
    wavefront_size: Count | None = None
    max_flat_workgroup_size: Count | None = None
    reqd_workgroup_size: tuple[Count, Count, Count] | None = None
    cluster_dims: tuple[Count, Count, Count] | None = None
    uses_dynamic_stack: bool | int | None = None


class Argument(Struct, gc=False, rename=".{}".format):
    offset: Count | None = None
    size: Count | None = None
    value_kind: str | None = None
    name: str | None = None
    type_name: str | None = None


class Document(NamedTuple):
    """One note. Its kernels stay encoded, so that each has a location and fails alone."""

    target: str | None
    kernels: list[Raw]
    kernels_offset: int


class ArgumentLayout(NamedTuple):
    parameters: list[Parameter]
    limitations: Limitations


_RECORD_DECODER = Decoder(KernelRecord)
_REQUIRED_KEYS = (
    "sgpr_count",
    "vgpr_count",
    "group_segment_fixed_size",
    "private_segment_fixed_size",
    "kernarg_segment_size",
)


@lru_cache(maxsize=8)
def _document_decoder(limits: Limits) -> "Decoder[Any]":
    fields: list[Any] = [
        ("kernels", bounded(list[Raw], limits), field(name=_KERNELS_KEY)),
        ("target", str | None, field(name="amdhsa.target", default=None)),
    ]
    return Decoder(defstruct("Note", fields))


@lru_cache(maxsize=8)
def _arguments_decoder(limits: Limits) -> "Decoder[list[Argument]]":
    return Decoder(bounded(list[Argument], limits))


def read_document(data: bytes, budget: RecordBudget) -> Document:
    note = decode(_document_decoder(budget.limits), data, _NOTE, budget)
    budget.spend(len(note.kernels))
    if note.target is not None:
        budget.limits.check("bundle_id_bytes", len(note.target), "characters of a target")
    start = data.find(note.kernels[0], data.find(_KERNELS_KEY.encode())) if note.kernels else 0
    return Document(note.target or None, note.kernels, start)


def check_other_keys(data: bytes, document: Document, budget: RecordBudget) -> None:
    """Decoding skips the keys beside the kernels unseen, whatever they hold."""
    end = document.kernels_offset + sum(map(len, document.kernels))
    refuse_extensions(data[: document.kernels_offset] + data[end:], _NOTE, budget)


def read_record(encoded: Raw, budget: RecordBudget) -> KernelRecord:
    return decode(_RECORD_DECODER, encoded, "a kernel's metadata", budget)


def kernel_from(record: KernelRecord, location: Location) -> Kernel:
    """The kernel without its parameters and launch facts."""
    sgpr_spills, vgpr_spills = record.sgpr_spill_count, record.vgpr_spill_count
    shared, private = record.group_segment_fixed_size, record.private_segment_fixed_size
    sgpr, vgpr, area = record.sgpr_count, record.vgpr_count, record.kernarg_segment_size
    registers = Registers(None, sgpr, vgpr, record.agpr_count)
    kernel = Kernel(
        "", "", None, "amdgpu-metadata", record.name, record.symbol, location, registers
    )
    kernel.shared_bytes = kernel.static_shared_bytes = shared
    kernel.private_bytes = private
    kernel.parameter_bytes, kernel.parameter_align = area, record.kernarg_segment_align
    kernel.sgpr_spills, kernel.vgpr_spills = sgpr_spills, vgpr_spills
    if sgpr_spills is None or vgpr_spills is None:
        kernel.limitations.append(_NO_SPILLS)
    else:
        kernel.spills = sgpr_spills + vgpr_spills
        if not kernel.spills:
            kernel.spill_store_bytes = kernel.spill_load_bytes = 0
    if sgpr is None or vgpr is None or shared is None or private is None or area is None:
        missing = ", ".join(f".{key}" for key in _REQUIRED_KEYS if getattr(record, key) is None)
        kernel.limitations.append(limitation("metadata-missing", f"the kernel has no {missing}"))
    if record.uses_dynamic_stack:
        kernel.limitations.append(_DYNAMIC_STACK)
    return kernel


def launch_from(record: KernelRecord) -> Launch:
    """A shape of zeros is how the metadata declares none."""
    block, cluster = record.reqd_workgroup_size, record.cluster_dims
    dynamic_stack = record.uses_dynamic_stack
    return Launch(
        max_threads=record.max_flat_workgroup_size,
        required_block=block if block and any(block) else None,
        cluster_shape=cluster if cluster and any(cluster) else None,
        wavefront_size=record.wavefront_size,
        dynamic_stack=None if dynamic_stack is None else bool(dynamic_stack),
    )


def add_arguments(kernel: Kernel, record: KernelRecord, budget: RecordBudget) -> None:
    encoded, area = bytes(record.args), record.kernarg_segment_size
    if not encoded:
        if area == 0:
            kernel.parameter_count = 0
        else:
            kernel.limitations.append(_NO_ARGUMENTS)
        return
    try:
        if len(encoded) <= _LARGEST_SHARED_LIST:
            layout = _shared_layout(encoded, area, budget.limits)
        else:
            layout = _decode_layout(encoded, area, budget)
    except (MalformedError, UnsupportedError) as error:
        kernel.limitations.append(failure(error))
        return
    budget.spend(len(layout.parameters))
    set_arguments(kernel, layout)
    if b"hidden_dynamic_lds_size" in encoded:
        kernel.launch = replace(kernel.launch, dynamic_shared=True)


def set_arguments(kernel: Kernel, layout: ArgumentLayout) -> None:
    kernel.parameters = layout.parameters.copy()
    kernel.parameter_count = len(layout.parameters)
    kernel.limitations += layout.limitations


@lru_cache(maxsize=1024)
def _shared_layout(encoded: bytes, area: int | None, limits: Limits) -> ArgumentLayout:
    """A template's instances, and each kernel's copies for other targets, repeat one list."""
    return _decode_layout(encoded, area, RecordBudget(limits))


def _decode_layout(encoded: bytes, area: int | None, budget: RecordBudget) -> ArgumentLayout:
    decoder = _arguments_decoder(budget.limits)
    return lay_out(decode(decoder, encoded, "the list of arguments", budget), area)


def lay_out(arguments: list[Argument], area: int | None) -> ArgumentLayout:
    parameters = list(_parameters(arguments))
    limitations = []
    if any(each.offset is None or each.size is None for each in arguments):
        limitations.append(limitation("parameters-unknown", "an argument has no offset or size"))
    if fault := layout_fault(parameters, area):
        limitations.append(limitation("metadata-conflict", fault))
    return ArgumentLayout(with_padding(parameters, area), limitations)


def _parameters(arguments: list[Argument]) -> Iterator[Parameter]:
    for ordinal, each in enumerate(arguments):
        kind = each.value_kind
        hidden = kind is not None and kind.startswith("hidden_")
        yield Parameter(ordinal, each.name, each.offset, each.size, each.type_name, hidden, kind)
