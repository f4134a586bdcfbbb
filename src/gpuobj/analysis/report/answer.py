"""A report's summary, and the view that asks for one page of it."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from gpuobj.analysis.rows.targets import TargetRow
from gpuobj.model.limitations import Limitations
from gpuobj.model.report import Analysis, Artifact, Coverage


class View(Struct, frozen=True, forbid_unknown_fields=True):
    """One page of one collection.

    `ids`, `targets` and `fields` narrow the rows; kernels also take `object_ids` and exact raw or
    demangled `names`. The collection `ptx` takes `object_id`, and counts `offset` and `limit` in
    bytes. `limit` is 32 rows or 4,096 bytes by default.
    """

    collection: Literal["objects", "kernels", "targets", "ptx"]
    ids: list[str] | None = None
    targets: list[str] | None = None
    fields: list[str] | None = None
    object_ids: list[str] | None = None
    names: list[str] | None = None
    object_id: str | None = None
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None


class Page(Struct):
    """`rows`, or for PTX `text`. `next_offset` is null on the last page."""

    total: int
    """The length of the whole collection."""
    offset: int
    """Where this page starts."""
    next_offset: int | None
    """Where the next one does."""
    rows: list[dict[str, Any]] | UnsetType = UNSET
    """For any collection but `ptx`."""
    text: str | UnsetType = UNSET
    """For `ptx`."""


class Counts(Struct, frozen=True):
    """The lengths of a report's three lists."""

    objects: int
    kernels: int
    ptx_artifacts: int


class Summary(Struct):
    """A report without its three lists, and one page if a view asked for it."""

    schema_version: Literal[1]
    artifact: Artifact
    format: str
    analysis: Analysis
    coverage: Coverage
    limitations: Limitations
    counts: Counts
    targets: list[TargetRow]
    """One row for each."""
    page: Page | None = None
    """Null without a view."""
