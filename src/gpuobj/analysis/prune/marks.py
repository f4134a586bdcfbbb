"""What is recorded of the cut, for each file that loses code."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpuobj.analysis.prune.inspection import InspectedFile
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.formats.cut_record import RecordedCut
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.targets import in_natural_order, selector_for
from gpuobj.inventory.cuts import state_of
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.removal import Change, losses
from gpuobj.model.report import GpuObject
from gpuobj.rewrite.changes import Mark

_MOST_NAMED = 6


def marks_of(
    records: Sequence[FileRecord],
    removed: Collection[str],
    changes: Sequence[Change],
    asked: PruneRequest,
) -> Iterator[tuple[str | None, Mark]]:
    """By each file's id as a member. The records are those that get one verdict together."""
    lost = losses(changes).lost
    for record in records:
        seen: InspectedFile = record.kept[""]
        if gone := [row for row in record.objects if row.id in removed]:
            yield seen.id, mark_of(record, gone, lost, asked)


def mark_of(
    record: FileRecord, gone: Sequence[GpuObject], lost: Iterable[Gpu], asked: PruneRequest
) -> Mark:
    kept = tuple(dict.fromkeys(str(gpu.target) for gpu in asked.gpus))
    targets = tuple(in_natural_order(selector_for(row.kind, row.target) for row in gone))
    cut = RecordedCut(
        _in_words(asked), kept, asked.drop, targets, tuple(str(g.target) for g in lost)
    )
    ids = {row.id for row in gone}
    rest = replace(record, objects=[row for row in record.objects if row.id not in ids])
    before = replace(state_of(record), path=record.path.inside)
    return Mark(before, state_of(rest).images, cut)


def _in_words(asked: PruneRequest) -> str:
    gpus = (gpu for named in asked.by_name for gpu in named)
    names = [gpu.name if gpu.name == str(gpu.target) else f"the {gpu.name}" for gpu in gpus]
    parts = (("for", list(dict.fromkeys(names))), ("of", list(asked.drop)))
    return ", and ".join(f"{word} {_listed(items)}" for word, items in parts if items)


def _listed(items: list[str]) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
