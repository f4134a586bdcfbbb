"""One run at a time. The operating system drops the lock when its process ends, however it ends."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpuobj.analysis.index.layout import MANIFEST
from gpuobj.engine.sources import shown_path
from gpuobj.model.errors import AccessDeniedError, RequestError

LOCK = "gpuobj-index.lock"


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Makes the folder. A run deletes files in it, so one that holds other things is refused."""
    os.makedirs(folder, exist_ok=True)
    present = os.listdir(folder)
    if present and LOCK not in present and MANIFEST not in present:
        raise RequestError(f"{shown_path(folder)} is neither empty nor an index; name a new folder")
    with open(os.path.join(folder, LOCK), "ab") as file:
        try:
            _lock(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
            raise AccessDeniedError(
                f"{shown_path(folder)}: another run is updating this index; wait for it to end"
            ) from error
        yield


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
