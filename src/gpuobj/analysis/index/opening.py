"""Lets a command take an index in place of paths, at no cost when it is given none."""

import os
from contextlib import AbstractContextManager

from gpuobj.engine.index_marker import is_index
from gpuobj.engine.nodes import Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Input, Inputs, as_list, shown_path
from gpuobj.inventory.reading import Inventory, PathFilter, read_inventory
from gpuobj.inventory.sampling import Survey
from gpuobj.model.errors import RequestError


def open_inventory(
    inputs: Inputs, survey: Survey, options: ReadOptions, keeps: PathFilter = lambda path: True
) -> AbstractContextManager[Inventory]:
    """The records of the inputs, or of the files that an index was made of."""
    listed = as_list(inputs)
    paths = (os.fspath(each) for each in listed if isinstance(each, str | os.PathLike))
    folder = next((path for path in paths if path and is_index(path)), None)
    if folder is None:
        return read_inventory(listed, survey, options, keeps)
    if len(listed) > 1:
        raise RequestError(f"{shown_path(folder)} is an index, which must be the only input")
    from gpuobj.analysis.index.records import indexed_inventory

    return indexed_inventory(folder, survey, options, keeps)


def reading_for(inputs: list[Input], request: Request, options: ReadOptions) -> Reading:
    return Reading(request, options)


def kernels_of(node: Node) -> tuple[int]:
    return (len(node.kernels),)
