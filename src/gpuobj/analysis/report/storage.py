"""Reports as JSON: writing, loading, the schema, and the limit on their size."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from gpuobj.model.errors import CapacityError, MalformedError, UnsupportedError, naming
from gpuobj.model.explanations import FIELDS_HEADING
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import limitation, restored
from gpuobj.model.limits import Limits
from gpuobj.model.options import worded
from gpuobj.model.report import SCHEMA_VERSION, GpuObject, PartialReport, Report, UnverifiedArtifact
from gpuobj.model.validation import validate
from gpuobj.system.file_objects import chunks_of
from gpuobj.system.files import read_file, shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import written_whole

Record = TypeVar("Record")

_RECORDS_PER_PIECE = 256
_PARTIAL_BYTES = 64 << 10


def json_pieces(answer: Struct, **encoded: Iterable[bytes]) -> Iterator[bytes]:
    """The answer's compact JSON in pieces, so that a large one is never in memory twice.

    A keyword gives the JSON of the field of that name, in place of its value.
    """
    encode = msgspec.json.encode
    for number, field in enumerate(answer.__struct_fields__):
        value = getattr(answer, field)
        yield (b"," if number else b"{") + encode(field) + b":"
        if field in encoded:
            yield from encoded[field]
            continue
        if not isinstance(value, list) or not value:
            yield encode(value)
            continue
        for start in range(0, len(value), _RECORDS_PER_PIECE):
            yield b"," if start else b"["
            yield encode(value[start : start + _RECORDS_PER_PIECE])[1:-1]
        yield b"]"
    yield b"}"


def require_fit(answer: Struct, limits: Limits, report: Report | None = None) -> None:
    """Refuse an answer whose JSON would pass the report limit. `report` is what it was made of."""
    if limits.report_bytes is None:
        return
    size = 0
    for piece in json_pieces(answer):
        size += len(piece)
        if size > limits.report_bytes:
            report = answer if isinstance(answer, Report) else report
            raise CapacityError(
                f"the answer exceeds the limit report_bytes={limits.report_bytes}; ask for the"
                ' summary with a view, such as {"collection": "kernels", "limit": 32}',
                bounded(_as_partial(report), limits.report_bytes) if report else None,
            )


def _as_partial(report: Report) -> PartialReport:
    return PartialReport(
        artifact=UnverifiedArtifact(report.artifact.path, report.artifact.file_size),
        analysis=report.analysis,
        objects=report.objects,
        kernels=report.kernels,
        ptx_artifacts=report.ptx_artifacts,
        coverage=msgspec.structs.replace(report.coverage, discovery="partial", payloads="partial"),
        limitations=report.limitations,
    )


def bounded(partial: PartialReport, most_bytes: int = _PARTIAL_BYTES) -> PartialReport:
    """The start of each list, so that the observation is of a size that anyone can take in."""
    cut = limitation("capacity", "this observation holds only the first of what was read")
    bare = msgspec.structs.replace(
        partial, objects=[], kernels=[], ptx_artifacts=[], limitations=[*partial.limitations, cut]
    )
    share = (min(most_bytes, _PARTIAL_BYTES) - len(msgspec.json.encode(bare))) // 3
    bare.objects = _first_that_fit(partial.objects, share)
    kept = {row.id for row in bare.objects}
    bare.kernels = [k for k in _first_that_fit(partial.kernels, share) if k.object_id in kept]
    texts = _first_that_fit(partial.ptx_artifacts, share)
    bare.ptx_artifacts = [each for each in texts if each.object_id in kept]
    lists = bare.objects, bare.kernels, bare.ptx_artifacts
    return partial if lists == (partial.objects, partial.kernels, partial.ptx_artifacts) else bare


def _first_that_fit(records: Sequence[Record], room: int) -> list[Record]:
    kept = []
    for record in records:
        room -= len(msgspec.json.encode(record)) + 1
        if room < 0:
            break
        kept.append(record)
    return kept


def save_report(report: Report, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write the report as JSON. The file appears whole or not at all.

    It replaces an earlier report, and any other file only with `force`.
    """
    overwriting = Overwriting([report.artifact.path], force=force, is_own=_is_report)
    with written_whole(path, overwriting) as file:
        file.writelines(json_pieces(report))
        file.write(b"\n")


def _is_report(start: str) -> bool:
    keys = set(re.findall(r'"(\w+)"\s*:', start))
    return start.startswith("{") and keys >= {"artifact", "file_size", "sha256", "analysis"}


class _Envelope(Struct):
    schema_version: int | None = None
    counts: msgspec.Raw = msgspec.Raw()


def load_report(source: str | os.PathLike[str] | bytes | BinaryIO) -> Report:
    """Read and validate a saved report, given as a path, an open file or its JSON."""
    if not isinstance(source, str | os.PathLike | bytes):
        source = b"".join(chunks_of(source))
    if isinstance(source, bytes):
        return _decode(source)
    with naming(shown_path(os.fspath(source))):
        return _decode(read_file(os.fspath(source)))


def as_utf8(data: bytes) -> bytes:
    """Saved JSON as Windows leaves it: with a byte order mark, or as UTF-16 from PowerShell."""
    import json

    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding).encode()


def _decode(data: bytes) -> Report:
    try:
        data = as_utf8(data)
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.schema_version is None:
            raise UnsupportedError("this is not a gpuobj report: it has no schema_version")
        if envelope.schema_version != SCHEMA_VERSION:
            version = envelope.schema_version
            raise UnsupportedError(f"the report has schema_version {version}; upgrade gpuobj")
        if len(envelope.counts):
            how = worded(
                flag="save it with --analysis kernels --detail complete",
                keyword="save the whole report, with its kernels",
            )
            raise UnsupportedError(f"this is a summary; {how}")
        report = msgspec.json.decode(data, type=Report)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise MalformedError(f"this is not a whole gpuobj report: {error}") from error
    validate(report)
    holders: list[Report | GpuObject | Kernel] = [report, *report.objects, *report.kernels]
    for holder in holders:
        holder.limitations = restored(holder.limitations)
    return report


def schema_of(kind: Any) -> dict[str, Any]:
    """A JSON Schema whose root is the type itself, as many clients refuse a bare `$ref`."""
    schema = msgspec.json.schema(kind)
    for each in schema.get("$defs", {}).values():
        if "description" in each:
            each["description"] = each["description"].partition(FIELDS_HEADING)[0]
    if "$ref" in schema:
        schema = {**schema["$defs"].pop(schema.pop("$ref").rpartition("/")[2]), **schema}
    return schema


def report_schema() -> dict[str, Any]:
    """The JSON Schema of a complete report."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema_of(Report)}
