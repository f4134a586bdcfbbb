"""The rows of the three tables. The columns and their types follow from these classes."""

from typing import Literal

from msgspec import Struct, inspect

from gpuobj.analysis.rows.kernels import KernelRow
from gpuobj.analysis.rows.objects import ObjectRow
from gpuobj.engine.nodes import Failure
from gpuobj.formats.hosts.linkage import Linkage
from gpuobj.model.limitations import Limitations
from gpuobj.model.report import Producer
from gpuobj.packages.notes import PackageNote

Status = Literal["complete", "partial", "failed", "unrecognised"]


class Opening(Struct):
    """What was known of a file before anything in it was decoded."""

    named: bool
    is_archive: bool
    examined_sections: int
    unknown_section_names: int
    limitations: Limitations
    error: Failure | None
    abort: Failure | None = None
    """On the last file of an input whose reading broke off."""


class IndexedFile(Struct):
    path: str | None
    package: str | None
    format: str | None
    size: int | None
    sha256: str | None
    status: Status
    error_code: str | None
    error: str | None
    limitations: Limitations
    code_objects: int
    depth: int
    file_id: int
    input_id: int
    opening: Opening
    linkage: Linkage | None = None
    cut_list: str | None = None
    package_note: PackageNote | None = None


class Declared(Struct):
    """What a code object's container says of it."""

    target: str | None
    decoded_size: int | None
    relocatable: bool
    producer: Producer | None
    limitations: Limitations
    """If it declares no target, also those that show when the target is read."""


class IndexedObject(ObjectRow, gc=False):
    kernel_count: int | None = None
    kernel_examples: list[str] = []
    file_id: int = 0
    input_id: int = 0
    position: int = 0
    declared: Declared | None = None
    package: str | None = None
    kernel_names: list[str] | None = None


class IndexedKernel(KernelRow, gc=False):
    file_id: int = 0
    input_id: int = 0


ROW_TYPES: dict[str, type[Struct]] = {
    "files": IndexedFile,
    "objects": IndexedObject,
    "kernels": IndexedKernel,
}


def columns_of(table: str) -> dict[str, str]:
    """Each column's SQL type."""
    row = inspect.type_info(ROW_TYPES[table])
    assert isinstance(row, inspect.StructType)
    return {field.name: _sql_type(field.type) for field in row.fields}


def _sql_type(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=types):
            return _sql_type(next(each for each in types if not isinstance(each, inspect.NoneType)))
        case inspect.ListType(item_type=item) | inspect.VarTupleType(item_type=item):
            return f"{_sql_type(item)}[]"
        case inspect.StructType(fields=fields):
            return f"""STRUCT({", ".join(f'"{f.name}" {_sql_type(f.type)}' for f in fields)})"""
        case inspect.StrType() | inspect.LiteralType() | inspect.BytesType():
            return "VARCHAR"
        case inspect.IntType():
            return "BIGINT"
        case inspect.BoolType():
            return "BOOLEAN"
    raise TypeError(f"no column type for {kind}")
