"""Lets a command take an index in place of paths, at no cost when it is given none."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from gpuobj.engine.index_marker import index_among
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input, Inputs, as_list, paths_among
from gpuobj.inventory.reading import Inventory, PathFilter, read_inventory
from gpuobj.inventory.scope import RecordScope
from gpuobj.model.errors import RequestError
from gpuobj.remote.addresses import is_address, shown_address
from gpuobj.system.files import shown_path


def open_inventory(
    inputs: Inputs,
    scope: RecordScope,
    options: ReadOptions,
    keeps: PathFilter = lambda path: True,
    read: Callable[..., AbstractContextManager[Inventory]] = read_inventory,
) -> AbstractContextManager[Inventory]:
    """The records of the inputs, or of the files that an index was made of."""
    listed = as_list(inputs)
    folder = index_among(listed)
    if folder is None:
        return read(listed, scope, options, keeps)
    if len(listed) > 1:
        raise RequestError(f"{shown_path(folder)} is an index, which must be the only input")
    from gpuobj.analysis.index.records import indexed_inventory

    return indexed_inventory(folder, scope, options, keeps)


def named_paths(inputs: list[Input]) -> list[str]:
    """As they are shown. For an index, the folders that it was made of."""
    if (folder := index_among(inputs)) is not None:
        from gpuobj.analysis.index.layout import read_manifest

        return read_manifest(folder).anchors
    paths = paths_among(inputs)
    return [shown_address(each) if is_address(each) else shown_path(each) for each in paths]
