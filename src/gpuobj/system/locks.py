"""Locks between processes, which the system drops when their process ends, however it ends."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SECONDS_BETWEEN_TRIES = 0.01


def try_lock(descriptor: int) -> bool:
    """False if another holds it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True


@contextmanager
def locked_folder(folder: str, tick: Callable[[], None]) -> Iterator[None]:
    """Waits for its turn, and leaves nothing in the folder."""
    if sys.platform == "win32":
        # Windows locks only files. It deletes this one when the last process closes it.
        flags = os.O_RDWR | os.O_CREAT | os.O_TEMPORARY
        descriptor = os.open(os.path.join(folder, ".gpuobj-lock"), flags)
    else:
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some cluster file systems have no locks, which must not stop a single run.
        with suppress(OSError):
            while not try_lock(descriptor):
                tick()
                time.sleep(_SECONDS_BETWEEN_TRIES)
        yield
    finally:
        os.close(descriptor)
