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
    links: list[str] = []
    """The further paths that hard links in its archive give it."""


class IndexedFile(Struct):
    path: str | None
    package: str | None
    """`name==version`, for a binary or a file with a problem that belongs to a package."""
    format: str | None
    size: int | None
    """In bytes."""
    sha256: str | None
    """Of a binary or an archive. Null for an unrecognised file, which is not read whole."""
    status: Status
    """How well it was read: `complete`, `partial`, `failed` or `unrecognised`."""
    error_code: str | None
    """That of the error that made it `failed`."""
    error: str | None
    """That error's message."""
    limitations: Limitations
    """Its own, and one for each sort of problem that its objects have."""
    code_objects: int
    """How many it holds, with those of its members."""
    depth: int
    """0 on disk, and greater inside archives."""
    file_id: int
    """Unique in the index. It changes when the file does."""
    input_id: int
    """The `file_id` of the outermost file that holds it."""
    opening: Opening
    """What `targets` and `check` need in order to repeat their account of the file."""
    linkage: Linkage | None = None
    """What an ELF or PE host needs in order to load. Null for other files."""
    cut_list: str | None = None
    """The file's text, if it is a package's list of cuts."""
    package_note: PackageNote | None = None
    """What a file of a package's metadata says of its requirements, libraries and installer."""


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
    """Null if it was not decoded."""
    kernel_examples: list[str] = []
    """The first three kernels' raw names."""
    file_id: int = 0
    """That of the file that holds it."""
    input_id: int = 0
    """That of the outermost file."""
    position: int = 0
    """Its place in the order in which the outermost file was read."""
    declared: Declared | None = None
    """What the container alone says of a code object, for `targets` and `check`."""
    package: str | None = None
    """Its file's. Null inside an archive with its own package lists, so join `files` there."""
    kernel_names: list[str] | None = None
    """All its kernels' raw names."""


class IndexedKernel(KernelRow, gc=False):
    file_id: int = 0
    """That of the file that holds it."""
    input_id: int = 0
    """That of the outermost file."""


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
