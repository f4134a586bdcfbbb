"""The answers that a model needs in another shape than a program does."""

from contextlib import closing
from typing import Any, Literal

from msgspec import Struct

from gpuobj.analysis.code.api import disassemble
from gpuobj.analysis.diff.answer import Side
from gpuobj.analysis.diff.instructions import diff_code
from gpuobj.analysis.listing.answer import Candidate
from gpuobj.analysis.listing.kernel_query import KernelQuery
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import FileCounts, FileStatus
from gpuobj.model.limitations import Limitations

_USUAL_FIELDS = (
    *("path", "object_id", "kind", "target", "name", "demangled_name"),
    *("registers", "static_shared_bytes", "private_bytes"),
)
_GPU_FIELDS = ("gpu", "occupancy", "occupancy_limiter", "occupancy_limitation")
_LAUNCH_FIELDS = ("launch", "launch_reason")


class KernelMatches(Struct):
    rows: list[dict[str, Any]]
    matched: int
    """How many rows there were before `limit`."""
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations


def search_kernels(inputs: Inputs, *, fields: list[str], **filters: Any) -> KernelMatches:
    """Without `fields`, a row has the usual ones, and those that it was picked or sorted by."""
    options: Any = {key: filters.pop(key) for key in ReadOptions.__annotations__ if key in filters}
    picked_by = [name for name in ("spills", "uses") if filters[name]]
    added = [*picked_by, *split_list(filters["sort"] or ())]
    if filters["gpus"]:
        added += _GPU_FIELDS
        if filters["block_size"] or filters["dynamic_shared"]:
            added += _LAUNCH_FIELDS
    query = KernelQuery(fields=fields or [*_USUAL_FIELDS, *added], **filters)
    with closing(query.run(inputs, options)) as batches:
        rows = [{f: getattr(row, f) for f in query.fields} for batch in batches for row in batch]
    listing = query.listing([])
    return KernelMatches(rows, query.matched, listing.files, listing.counts, listing.limitations)


class Code(Struct):
    """Where the instructions are from."""

    path: str | None
    object_id: str
    target: str | None
    name: str
    demangled_name: str | None


class InstructionLines(Struct):
    outcome: Literal["found", "ambiguous", "not-found"]
    code: Code | None
    lines: list[str]
    """A list, so that it can be paged. Runs of blanks are one blank, to save tokens."""
    other_targets: list[str]
    candidates: list[Candidate]
    files: list[FileStatus]
    counts: FileCounts
    limitations: Limitations


def instruction_lines(inputs: Inputs, **request: Any) -> InstructionLines:
    found = disassemble(inputs, **request)
    row = found.rows[0] if found.rows else next(iter(found.symbols), None)
    code = Code(row.path, row.object_id, row.target, row.name, row.demangled_name) if row else None
    lines = (" ".join(line.split()) for line in (found.text or "").split("\n"))
    return InstructionLines(
        found.outcome,
        code,
        list(filter(None, lines)),
        found.other_targets,
        found.candidates,
        found.files,
        found.counts,
        found.limitations,
    )


class ChangedLines(Struct):
    name: str
    demangled_name: str | None
    changed: list[str]
    """The targets on which the kernel differs."""
    causes: list[str]
    """What changed that `lines` do not show, such as a callee or a string."""
    unchanged: list[str]
    only_old: list[str]
    only_new: list[str]
    lines: list[str]
    """The unified diffs, one target after the other. A list, so that it can be paged."""
    limitations: Limitations
    old: Side
    new: Side


def changed_lines(old: Inputs, new: Inputs, **request: Any) -> ChangedLines:
    found = diff_code(old, new, **request)
    return ChangedLines(
        found.name,
        found.demangled_name,
        [each.target for each in found.targets if each.changed],
        [f"{each.target}: {cause}" for each in found.targets for cause in each.causes],
        [each.target for each in found.targets if not each.changed],
        found.only_old,
        found.only_new,
        [line for each in found.targets for line in each.text.splitlines()],
        found.limitations,
        found.old,
        found.new,
    )
