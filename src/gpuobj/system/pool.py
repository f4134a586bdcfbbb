"""The local executor. A dead worker fails its own job only, and is replaced."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from gpuobj.system.worker import Worker, WorkerLostError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class WorkerPool(Executor):
    """Each of its threads drives one worker process, started when it is first needed."""

    def __init__(self, size: int) -> None:
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="gpuobj")
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._stopped = False

    def submit(
        self,
        fn: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        return self._threads.submit(self._run, partial(fn, *args, **kwargs))

    def _run(self, job: Callable[[], Result]) -> Result:
        with self._lock:
            if self._stopped:
                raise WorkerLostError("the pool was stopped")
            worker = self._idle.pop() if self._idle else Worker()
            self._busy.add(worker)
        alive = True
        try:
            return worker.call(job)
        except WorkerLostError:
            alive = False
            raise
        finally:
            with self._lock:
                self._busy.remove(worker)
                if alive:
                    self._idle.append(worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Always waits. With `cancel_futures`, running jobs are killed as well."""
        if cancel_futures:
            with self._lock:
                self._stopped = True
                for worker in self._busy:
                    worker.kill()
        self._threads.shutdown(cancel_futures=cancel_futures)
        while self._idle:
            self._idle.pop().close()
