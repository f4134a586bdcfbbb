"""Lists the targets of files. It is apart from the other listings so that it starts sooner."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Unpack

from gpuobj.analysis.rows.targets import TargetRow, target_rows_of
from gpuobj.engine.index_marker import index_among
from gpuobj.engine.nodes import Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Selection
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.inventory.answers import Listing, Words, listing_of, selection_of
from gpuobj.inventory.records import FileRecord, file_records
from gpuobj.inventory.sampling import Survey


def list_targets(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    count_kernels: bool = False,
    **options: Unpack[ReadOptions],
) -> Listing[TargetRow]:
    """One row for each file and target. Only `count_kernels` makes it decode code.

    An index may take the place of the inputs.
    """
    inputs, selection = as_list(inputs), selection_of(targets, kinds)
    survey = Survey("kernels" if count_kernels else "headers", selection)
    if index_among(inputs):
        from gpuobj.analysis.index.opening import open_inventory

        with open_inventory(inputs, survey, options) as (records, tracker):
            return listing_of(list(_rows(selection, records)), tracker, selection)
    with Reading(survey.request(), options) as reading:
        rows = list(reading.summaries(reading.find(inputs), partial(_summary, selection)))
    return listing_of(rows, reading.tracker, selection)


def _summary(selection: Selection, nodes: Iterable[Node]) -> Iterator[TargetRow]:
    return _rows(selection, file_records(nodes))


def _rows(selection: Selection, records: Iterable[FileRecord]) -> Iterator[TargetRow]:
    return (
        row for record in records if record.objects for row in target_rows_of(record, selection)
    )
