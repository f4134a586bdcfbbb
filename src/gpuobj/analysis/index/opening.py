"""Lets a command take an index in place of paths, at no cost when it is given none."""

import os

from gpuobj.analysis.index.layout import is_index
from gpuobj.engine.nodes import Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Input, shown_path
from gpuobj.model.errors import RequestError


def reading_for(inputs: list[Input], request: Request, options: ReadOptions) -> Reading:
    """For an index, a reading whose nodes come from its tables. Those carry no `kernels`."""
    paths = (os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike))
    folder = next((path for path in paths if path and is_index(path)), None)
    if folder is None:
        return Reading(request, options)
    if len(inputs) > 1:
        raise RequestError(f"{shown_path(folder)} is an index, which must be the only input")
    from gpuobj.analysis.index.replay import Replay

    return Replay(folder, request, options)


def kernels_of(node: Node, examples: int = 0) -> tuple[int, tuple[str, ...]]:
    """How many kernels a node of `reading_for` has, and the first names."""
    count, names = node.probed or (len(node.kernels), [k.name for k in node.kernels[:examples]])
    return count, tuple(names[:examples])
