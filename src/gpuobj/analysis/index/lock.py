"""One run at a time. The operating system drops the lock when its process ends, however it ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from gpuobj.analysis.index.layout import MANIFEST, STAGING, STATE, TABLES
from gpuobj.model.errors import AccessDeniedError, RequestError
from gpuobj.system.files import shown_path
from gpuobj.system.locks import try_lock
from gpuobj.system.overwriting import Overwriting

LOCK = "gpuobj-index.lock"


@contextmanager
def locked(folder: str, overwriting: Overwriting) -> Iterator[None]:
    """Makes the folder."""
    os.makedirs(folder, exist_ok=True)
    present = os.listdir(folder)
    if present and LOCK not in present and MANIFEST not in present:
        # A run deletes what it does not know in these.
        for name in sorted({*TABLES, STATE, STAGING}.intersection(present)):
            raise RequestError(
                f"{shown_path(folder)} is not an index, and has its own {name}; name a new folder"
            )
        overwriting.require_folder(folder)
    with open(os.path.join(folder, LOCK), "ab") as file:
        if not try_lock(file.fileno()):
            raise AccessDeniedError(
                f"{shown_path(folder)}: another run is updating this index; wait for it to end"
            )
        yield
