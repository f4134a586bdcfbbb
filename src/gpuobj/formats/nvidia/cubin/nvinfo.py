"""The attribute records of a cubin's `.nv.info` and `.nv.compat` sections."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from math import prod
from struct import Struct as Layout
from typing import Any, NamedTuple

from msgspec import Struct

from gpuobj.formats.nvidia.cubin.symbol_values import RECORD_SIZE
from gpuobj.formats.parameters import layout_fault, with_padding
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Launch, Parameter
from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.limits import Limits, RecordBudget

REGISTER_COUNT, MIN_STACK_SIZE = 0x2F, 0x12
_PARAMETER, _PARAMETER_V2, _PARAMETER_BANK, _PARAMETER_BYTES = 0x17, 0x45, 0x0A, 0x19
_MAX_THREADS, _REQUIRED_THREADS, _MAX_REGISTERS, _BARRIERS = 0x05, 0x10, 0x1B, 0x4C
_CLUSTER_SHAPE, _MAX_CLUSTER_RANK, _ANNOTATIONS = 0x3D, 0x3F, 0x55
_LAUNCH_ATTRIBUTES = frozenset(
    {_MAX_THREADS, _REQUIRED_THREADS, _MAX_REGISTERS, _BARRIERS, _CLUSTER_SHAPE, _MAX_CLUSTER_RANK}
)
_PARAMETER_ATTRIBUTES = frozenset({_PARAMETER, _PARAMETER_V2, _PARAMETER_BANK, _PARAMETER_BYTES})
_EXTERNS = 0x0F
_NO_REGISTER_CAP = 255
_SPILL_MARK = 1

_HAS_BYTE, _HAS_SHORT, _HAS_PAYLOAD = 2, 3, 4
_HEAD_SIZE = 4
_USUAL_TABLE_BYTES = 1 << 13
_LONGEST_RUN = 1 << 16
_SYMBOL_RECORDS = re.compile(rb"(?:\x04.\x08\x00.{8})*+", re.DOTALL)
_PARAMETER_RECORD = Layout("<4xIHHI")
_BANK_RECORD = Layout("<10xH")
_BANK_START = bytes([_HAS_PAYLOAD, _PARAMETER_BANK, 8, 0, 0, 0, 0, 0])
_TRIPLE = Layout("<4xIII")
_WORD = Layout("<4xI")
_INDEX = Layout("<I")
_MARK = Layout("<II")


def _record_end(data: bytes, offset: int) -> int:
    form, end = data[offset], offset + _HEAD_SIZE
    if not 1 <= form <= _HAS_PAYLOAD:
        raise MalformedError(f"a metadata record has the unknown format {form}")
    if form == _HAS_PAYLOAD and end <= len(data):
        end += data[offset + 2] | data[offset + 3] << 8
    if end > len(data):
        raise MalformedError("a metadata record runs past the end of its section")
    return end


def split_records(data: bytes, budget: RecordBudget) -> list[bytes]:
    """Each record with its four-byte head: format, attribute, and a value or a length."""
    records: list[bytes] = []
    match_run, find_all = _usual_records()
    offset = 0
    while offset < len(data):
        # Runs are bounded, so that a hostile table is refused before it is all in a list.
        end = match_run(data, offset, offset + _LONGEST_RUN).end()
        run = find_all(data, offset, end) or [data[offset : (end := _record_end(data, offset))]]
        budget.spend(len(run))
        records += run
        offset = end
    return records


@cache
def _usual_records() -> tuple[Callable[..., Any], Callable[..., list[bytes]]]:
    """Patterns for records of the usual lengths, which spare a Python step for each."""
    record = _usual_record(b".")
    return re.compile(b"(?:%s)*+" % record, re.DOTALL).match, re.compile(record, re.DOTALL).findall


def _usual_record(attribute: bytes) -> bytes:
    payloads = (re.escape(bytes([size])) + b"\0.{%d}" % size for size in range(4, 132, 4))
    return b"\4%s(?:%s)|[\1-\3]%s.." % (attribute, b"|".join(payloads), attribute)


def small_value(record: bytes) -> int | None:
    """The value of a record that has no payload."""
    if record[0] == _HAS_BYTE:
        return record[2]
    return record[2] | record[3] << 8 if record[0] == _HAS_SHORT else None


def symbol_records(data: bytes, budget: RecordBudget) -> Iterator[tuple[int, bytes]]:
    """Runs of records with a symbol index and a value, each with the offset where it starts."""
    offset = 0
    while offset < len(data):
        run = _SYMBOL_RECORDS.match(data, offset)
        if run and run.end() > offset:
            budget.spend((run.end() - offset) // RECORD_SIZE)
            yield offset, run[0]
            offset = run.end()
        else:
            budget.spend(1)
            offset = _record_end(data, offset)


def external_symbols(data: bytes, budget: RecordBudget) -> Iterator[int]:
    """The indices of the symbols that a function's own records list as defined elsewhere."""
    for record in split_records(data, budget):
        if record[1] == _EXTERNS:
            yield from (index for (index,) in _INDEX.iter_unpack(record[4 : len(record) & ~3]))


def parameter_base(data: bytes, budget: RecordBudget) -> int | None:
    """Where the arguments start in constant bank 0."""
    banks = (each for each in split_records(data, budget) if each[1] == _PARAMETER_BANK)
    return next((int.from_bytes(each[8:10], "little") for each in banks), None)


class ParameterList(NamedTuple):
    number: int | None
    area_size: int | None
    parameters: list[Parameter]
    limitations: Limitations


class FunctionInfo(Struct, gc=False):
    """What one kernel's own `.nv.info.<name>` section says."""

    parameters: ParameterList
    launch: Launch
    spill_marks: tuple[int, ...]
    """The offsets of its spill instructions."""


def read_function_info(data: bytes, budget: RecordBudget) -> FunctionInfo:
    """Most records are of no use here, and a pattern passes over them without a Python step."""
    if len(data) >= _USUAL_TABLE_BYTES:
        return _function_info(split_records(data, budget), _parameters, _launch)
    budget.spend(len(data) // _PARAMETER_RECORD.size)
    return _usual_info(tuple(_wanted_pattern().findall(data)), budget.limits)


@lru_cache(maxsize=4096)
def _usual_info(matches: tuple[tuple[bytes, bytes, bytes], ...], limits: Limits) -> FunctionInfo:
    """Instances of one template share their records."""
    records = []
    for bank, record, rest in matches:
        if bank or record:
            records.append(_BANK_START + bank if bank else record)
        elif rest:
            # From a record that is unusually long, or broken.
            records += split_records(rest, RecordBudget(limits))
    return _function_info(records, _remembered_parameters, _remembered_launch)


def _function_info(
    records: list[bytes],
    read_parameters: Callable[[tuple[bytes, ...]], ParameterList],
    read_launch: Callable[[tuple[bytes, ...]], Launch],
) -> FunctionInfo:
    parameters, launch, marks = [], [], list[int]()
    for record in records:
        attribute = record[1]
        if attribute in _PARAMETER_ATTRIBUTES:
            parameters.append(record)
        elif attribute in _LAUNCH_ATTRIBUTES:
            launch.append(record)
        elif attribute == _ANNOTATIONS:
            pairs = record[_HEAD_SIZE : len(record) - (len(record) - _HEAD_SIZE) % _MARK.size]
            marks += (offset for kind, offset in _MARK.iter_unpack(pairs) if kind == _SPILL_MARK)
    return FunctionInfo(
        read_parameters(tuple(parameters)), read_launch(tuple(launch)), tuple(marks)
    )


@cache
def _wanted_pattern() -> re.Pattern[bytes]:
    """Parameter records in a row come as one, and the bank's without its symbol index."""
    wanted = re.escape(bytes(sorted({*_PARAMETER_ATTRIBUTES, *_LAUNCH_ATTRIBUTES, _ANNOTATIONS})))
    in_a_row = b"(?:\4[%s]\x0c\0.{12})++" % re.escape(bytes([_PARAMETER, _PARAMETER_V2]))
    bank = re.escape(_BANK_START[:_HEAD_SIZE]) + b".{4}(.{4})"
    others = _usual_record(b"[^%s]" % wanted)
    return re.compile(
        b"(?:%s)*+(?:%s|(%s|%s)|(.*))" % (others, bank, in_a_row, _usual_record(b".")), re.DOTALL
    )


def _parameters(records: tuple[bytes, ...]) -> ParameterList:
    entries = [
        entry
        for record in records
        if record[1] in (_PARAMETER, _PARAMETER_V2)
        for entry in _one_by_one(record)
    ]
    readable = [record for record in entries if len(record) == _PARAMETER_RECORD.size]
    parameters = sorted(map(_parameter, readable), key=lambda parameter: parameter.ordinal)
    area_size, size_fault = _area_size(records)
    count_fault = _count_fault(parameters, len(entries), area_size)
    if count_fault is None:
        parameters = with_padding(parameters, area_size)
    faults = (count_fault, size_fault, layout_fault(parameters, area_size))
    limitations = [limitation("parameters-unknown", fault) for fault in faults if fault]
    count = None if count_fault else len(parameters)
    return ParameterList(count, area_size, parameters, limitations)


def _one_by_one(row: bytes) -> Iterator[bytes]:
    step = _record_end(row, 0)
    return (row[start : start + step] for start in range(0, len(row), step))


def _parameter(record: bytes) -> Parameter:
    index, ordinal, offset, word = _PARAMETER_RECORD.unpack(record)
    if index:
        return Parameter(ordinal)
    size = word & 0xFFFF if record[1] == _PARAMETER_V2 else word >> 18
    return Parameter(ordinal, offset=offset, size=size)


def _count_fault(parameters: list[Parameter], records: int, area_size: int | None) -> str | None:
    if len(parameters) < records:
        return "a parameter record has an unknown length"
    if any(parameter.offset is None for parameter in parameters):
        return "a parameter record has a non-zero index, so it is outside the argument area"
    if any(parameter.ordinal != position for position, parameter in enumerate(parameters)):
        return "the parameter ordinals have a gap or a duplicate"
    if area_size and not parameters:
        return f"there are {area_size} parameter bytes but no parameter records"
    return None


def _area_size(records: tuple[bytes, ...]) -> tuple[int | None, str | None]:
    """The size, or else why it is unknown."""
    if not records:
        return 0, None  # A kernel without parameters has none of these records.
    sizes: set[int | None] = set()
    for record in records:
        if record[1] == _PARAMETER_BYTES:
            sizes.add(small_value(record))
        elif record[1] == _PARAMETER_BANK and len(record) == _BANK_RECORD.size:
            sizes.add(_BANK_RECORD.unpack(record)[0])
    if len(sizes) == 1 and None not in sizes:
        return sizes.pop(), None
    stated = " and ".join(map(str, sorted(size for size in sizes if size is not None)))
    return None, f"the size of the argument area is given as {stated or 'nothing'}"


def _launch(records: tuple[bytes, ...]) -> Launch:
    by_attribute = {record[1]: record for record in records}

    def triple(attribute: int) -> tuple[int, int, int] | None:
        record = by_attribute.get(attribute, b"")
        return _TRIPLE.unpack(record) if len(record) == _TRIPLE.size else None

    def number(attribute: int) -> int | None:
        record = by_attribute.get(attribute)
        if record is None:
            return None
        return _WORD.unpack(record)[0] if len(record) == _WORD.size else small_value(record)

    bound, cap = triple(_MAX_THREADS), number(_MAX_REGISTERS)
    return Launch(
        # Three 32-bit factors can exceed what JSON readers hold; no launch is that large.
        max_threads=prod(bound) if bound and prod(bound) < 1 << 32 else None,
        required_block=triple(_REQUIRED_THREADS),
        max_registers=None if cap == _NO_REGISTER_CAP else cap,
        cluster_shape=triple(_CLUSTER_SHAPE),
        max_cluster_blocks=number(_MAX_CLUSTER_RANK),
        barriers=number(_BARRIERS) or 0,
    )


_remembered_parameters = lru_cache(maxsize=2048)(_parameters)
_remembered_launch = lru_cache(maxsize=512)(_launch)
