"""A child Python process that runs functions for its parent.

`multiprocessing` would fork, which is unsafe beside threads, or import the caller's script again,
which runs one that has no `__main__` guard. This starts a fresh interpreter that imports neither.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

Result = TypeVar("Result")

_BOOTSTRAP = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    " from gpuobj.system.worker import serve; serve()"
)
# glibc would otherwise map and unmap each decoded object, and fault in every page anew.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
_PIPE_BYTES = 1 << 20
# A `sitecustomize` or a wrapper script may print before the child has its output to itself.
_READY = b"gpuobj worker ready\n"
_START_SECONDS = 60.0


class WorkerLostError(Exception):
    """The process died."""


class WorkerTimeoutError(WorkerLostError):
    """The process was killed for passing its deadline."""


class NoWorkerError(WorkerLostError):
    """No process can be started here, or it ended before it could be given any work."""


class Worker:
    def __init__(self) -> None:
        import subprocess

        # In a frozen application, the executable is the application and not an interpreter.
        if getattr(sys, "frozen", False) or not sys.executable:
            raise NoWorkerError("there is no Python interpreter to start")
        try:
            self._process = subprocess.Popen(
                # -P keeps a file in the current folder from standing in for a module.
                [sys.executable, "-P", "-c", _BOOTSTRAP],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**_ALLOCATOR, **os.environ},
                bufsize=_PIPE_BYTES,
            )
        except OSError as error:
            raise NoWorkerError(f"it could not be started: {error}") from error
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._is_ready = self._is_late = False
        widen_pipe(self._replies.fileno())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: Callable[..., Result], *arguments: Any, deadline: float | None = None
    ) -> Result:
        """Run `function` there. Its exception is raised here. The start is not on the deadline."""
        import pickle

        message = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        if not self._is_ready:
            self._await_start()
        with self._watched(deadline):
            _send(self._requests, message)
            reply = _receive(self._replies)
        succeeded, value = pickle.loads(reply)
        if not succeeded:
            raise value
        return value  # type: ignore[no-any-return]

    def _await_start(self) -> None:
        import pickle

        try:
            with self._watched(_START_SECONDS):
                pickle.dump([os.path.abspath(entry) for entry in sys.path], self._requests)
                self._requests.flush()
                if not any(line.endswith(_READY) for line in self._replies):
                    raise EOFError
        except WorkerLostError as error:
            raise NoWorkerError(f"it could not be started: {error}") from error
        self._is_ready = True

    @contextmanager
    def _watched(self, deadline: float | None) -> Iterator[None]:
        import threading

        def expire() -> None:
            self._is_late = True
            self.kill()

        timer = threading.Timer(deadline, expire) if deadline else None
        try:
            if timer:
                timer.start()
            yield
        except (OSError, EOFError, ValueError) as error:
            self.close()
            if self._is_late:
                raise WorkerTimeoutError(f"it gave no answer in {deadline:g} s") from error
            raise WorkerLostError(f"it ended with status {self._process.returncode}") from error
        finally:
            if timer:
                timer.cancel()

    def kill(self) -> None:
        """Safe from any thread: a call in progress raises `WorkerLostError`."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


def widen_pipe(descriptor: int) -> None:
    """Lets the writer go on while the reader is busy. Only Linux can, and only for a pipe."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            if fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ) < _PIPE_BYTES:
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little"))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    size = int.from_bytes(header, "little")
    message = pipe.read(size)
    if len(header) < 8 or len(message) < size:
        raise EOFError
    return message


def serve() -> None:
    """The child's side: answer until the parent closes the pipe or dies."""
    import signal

    # Records form no cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    # Ctrl-C reaches the whole process group; the parent decides what stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    replies.write(_READY)
    replies.flush()
    while True:
        try:
            message = _receive(requests)
        except EOFError:
            return
        _send(replies, _answer(message))
        # One stray cycle can hold a whole decoded object, and here little else is young.
        gc.collect(1)


def _answer(message: bytes) -> bytes:
    import pickle

    try:
        function, arguments = pickle.loads(message)
        return pickle.dumps((True, function(*arguments)), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        import traceback

        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return pickle.dumps((False, error), pickle.HIGHEST_PROTOCOL)
