"""What the writers of one input share: limits, threads and a temporary file."""

import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import IO, Self, TypeVar

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.region import MemoryStore, Region, Store
from gpuobj.binary.splice import joined
from gpuobj.engine.walk.decoding import Budget, Decoder
from gpuobj.formats import FORMATS
from gpuobj.formats.base import Context
from gpuobj.model.errors import from_os_error
from gpuobj.model.limits import Limits

Item = TypeVar("Item")
Result = TypeVar("Result")


class RewriteResources:
    """A context manager. What it stashes can be read until it is left."""

    def __init__(
        self, limits: Limits, threads: int = 1, tick: Callable[[], None] = lambda: None
    ) -> None:
        self.limits = limits
        self.context = Context(limits, FORMATS, scan=False)
        self.tick = tick
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)
        self._scratch = _Scratch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Without its file, a thread that is still compressing stops at its next piece.
        self._scratch.close()
        self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """On all threads, in order, and only a little ahead of the caller."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            self.tick()
            pending.append(self._pool.submit(work, item))
            if len(pending) > 4 * self._threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def stash(self, chunks: Iterable[bytes]) -> Region:
        return joined(self._scratch.append(chunk) for chunk in chunks if chunk)

    @contextmanager
    def scoped_buffers(self) -> Iterator["ScopedBuffers"]:
        with ExitStack() as resources:
            yield ScopedBuffers(self, resources)


class ScopedBuffers:
    """For one container or member. What it decodes is released when that one is done."""

    def __init__(self, shared: RewriteResources, resources: ExitStack) -> None:
        self._resources = resources
        self._shared = shared

    def stash(self, chunks: Iterable[bytes]) -> Region:
        return self._shared.stash(chunks)

    def decoded(self, encoding: Encoding | None, stored: Region) -> Region:
        limits = self._shared.limits
        budget = Budget.for_input(stored.size, limits)
        decoder = Decoder(limits, budget, self._shared.tick, shared=False)
        region, fault = decoder.container(encoding, stored, "", self._resources)
        if fault:
            raise fault
        return region


class _Scratch:
    """The system removes the file even if the process is killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._size = 0
        self._is_closed = False

    def append(self, data: bytes) -> Region:
        with self._lock:
            if self._is_closed:
                raise ValueError("the temporary file is closed")
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="gpuobj-", buffering=0)  # noqa: SIM115
                self._file.seek(self._size)
                rest = memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise from_os_error(error, "write a temporary file") from error
            self._size += len(data)
            return Region(self, self._size - len(data), len(data))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            assert self._file is not None
            self._file.seek(start)
            return self._file.read(size)

    def is_near(self, end: int) -> bool:
        return True

    def share(self, start: int, size: int) -> tuple[Store, int]:
        return MemoryStore(self.read(start, size)), 0

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._file:
                self._file.close()
