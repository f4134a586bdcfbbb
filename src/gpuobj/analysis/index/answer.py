"""What `build_index` and `query_index` return."""

from typing import Any

from msgspec import Struct

from gpuobj.model.limitations import Limitations
from gpuobj.model.report import Analysis


class IndexSummary(Struct, kw_only=True):
    """What a run did, counted in files on disk, and what the index then holds, counted in rows."""

    folder: str
    """Where the index is."""
    format_version: int
    """The version of its format."""
    analysis: Analysis
    read: int
    """Files that were new or changed."""
    unchanged: int
    """Files that were not read again."""
    dropped: int
    """Files whose earlier rows went: they were deleted or changed, or `replace` dropped them."""
    files: int
    """Rows in that table."""
    objects: int
    """Rows in that table."""
    kernels: int | None
    """Null for an inventory."""
    failed_files: int
    """Files that could not be read."""
    partial_files: int
    """Files that could be read only in part."""
    named_errors: list[str]
    """The first few errors of files that the caller named."""


class QueryAnswer(Struct):
    """The result of one query."""

    columns: list[str]
    """Their names, in order."""
    rows: list[dict[str, Any]]
    """Each by the names of the columns."""
    limitations: Limitations
    """Why the index may lack rows."""
    date: str | None
    """When the files were last looked at, in ISO 8601; null if the index does not record it."""
