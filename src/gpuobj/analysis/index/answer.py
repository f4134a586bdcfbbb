"""What `build_index` and `query_index` return."""

from typing import Any

from msgspec import Struct

from gpuobj.model.limitations import Limitations
from gpuobj.model.report import Analysis


class IndexSummary(Struct, kw_only=True):
    """What a run did, counted in files on disk, and what the index then holds, counted in rows."""

    folder: str
    format_version: int
    analysis: Analysis
    read: int
    unchanged: int
    dropped: int
    """Files whose earlier rows went: they were deleted or changed, or `replace` dropped them."""
    files: int
    objects: int
    kernels: int | None
    """Null for an inventory."""
    failed_files: int
    partial_files: int
    named_errors: list[str]
    """The first few errors of files that the caller named."""


class QueryAnswer(Struct):
    columns: list[str]
    rows: list[dict[str, Any]]
    limitations: Limitations
    """Why the index may lack rows."""
    date: str | None = None
    """When the files were last looked at, in ISO 8601; null if the index does not record it."""
