"""What tells an index from a folder of inputs."""

import os
from collections.abc import Iterable

MANIFEST = "gpuobj-index.json"


def is_index(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, MANIFEST))


def index_among(inputs: Iterable[object]) -> str | None:
    paths = (os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike))
    return next((path for path in paths if path and is_index(path)), None)
