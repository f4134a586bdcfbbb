"""What tells an index from a folder of inputs."""

import os

MANIFEST = "gpuobj-index.json"


def is_index(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, MANIFEST))
