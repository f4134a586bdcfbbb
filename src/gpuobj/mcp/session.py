"""What the calls of one server share: the read options, the cache, and turns at reading."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeVar, cast

import msgspec
from msgspec import Struct

from gpuobj.analysis.listing.triton import may_have_record, record_path
from gpuobj.engine.index_marker import index_among
from gpuobj.engine.request import Progress, ReadOptions
from gpuobj.engine.sources import SourceFinder
from gpuobj.mcp.arguments import Arguments
from gpuobj.mcp.cache import Cache
from gpuobj.model.errors import AccessDeniedError, CancelledError
from gpuobj.model.limits import MIB, Limits
from gpuobj.model.paths import NestedPath
from gpuobj.system.files import FileIdentity

Answer = TypeVar("Answer", bound=Struct)

_REPLY_BYTES = 16 * MIB
_MOST_READS = 3
_POLL_SECONDS = 0.05
_log = logging.getLogger("gpuobj.mcp")


class Call:
    """One call's roots, cancel signal and progress, shared between its thread and the server's."""

    def __init__(self, roots: Sequence[str]) -> None:
        self.roots = roots
        self.cancel = threading.Event()
        self.progress = Progress(0, 0)
        self._pass = Progress(0, 0)
        self._before = 0

    def advance(self, progress: Progress) -> None:
        # Some tools read twice, and the protocol wants progress that only grows.
        if progress.done < self._pass.done:
            self._before += self._pass.total
        self._pass = progress
        self.progress = Progress(self._before + progress.done, self._before + progress.total)

    def tick(self) -> None:
        if self.cancel.is_set():
            raise CancelledError("cancelled")


class _Stamp(NamedTuple):
    digest: bytes
    """Differs once any input, or Triton's record beside one, changes, comes or goes."""
    settled: bool
    """False if an input is so new that another write could leave the same times."""


class Session:
    def __init__(self, options: ReadOptions, cache_bytes: int) -> None:
        limits = options.get("limits") or Limits()
        reply_bytes = _REPLY_BYTES if limits.report_bytes is None else limits.report_bytes
        self.reply_limits = Limits(report_bytes=reply_bytes)
        # The limit is on replies, and not on the answers that they are pages of.
        self._options = options | {"limits": msgspec.structs.replace(limits, report_bytes=None)}
        self._cache = Cache(cache_bytes)
        self._change = threading.Condition()
        self._being_read: dict[bytes, Call] = {}
        self._stopped = False

    def answer(
        self,
        question: Arguments,
        call: Call,
        read: Callable[[ReadOptions], Answer],
        suits: Callable[[Answer], bool] = lambda _: True,
    ) -> Answer:
        """The cached answer to `question` if it `suits` and the inputs are unchanged, or `read`."""
        # The roots also decide which files beside an input are read, such as its package's record.
        key = hashlib.sha256(repr((question, call.roots)).encode()).digest()
        paths = [path for _, path in question.paths_by_field()]

        def cached(stamp: _Stamp) -> Answer | None:
            found = cast(Answer | None, self._cache.get(key, stamp.digest))
            return found if found is not None and suits(found) else None

        if (answer := cached(self._stamp(paths, call))) is not None:
            return answer
        with self._turn(key, call):
            # The wait may have been for a call with the same question.
            before = self._stamp(paths, call)
            if (answer := cached(before)) is not None:
                return answer
            own = ReadOptions(roots=call.roots, cancel=call.cancel, progress=call.advance)
            answer = read(self._options | own)
            # The stamp of an index does not cover the files that it was made of.
            if index_among(paths):
                return answer
            worth_keeping = before.settled and self._stamp(paths, call).digest == before.digest
            if worth_keeping and not self._cache.put(key, before.digest, answer):
                _log.warning("an answer is larger than --cache, so each of its pages is read anew")
            return answer

    def stop(self, seconds: float) -> None:
        """Cancel every read, and wait for its workers and temporary files to go."""
        with self._change:
            self._stopped = True
            for call in self._being_read.values():
                call.cancel.set()
            self._change.wait_for(lambda: not self._being_read, seconds)

    @contextmanager
    def _turn(self, key: bytes, call: Call) -> Iterator[None]:
        with self._change:
            while self._stopped or key in self._being_read or len(self._being_read) >= _MOST_READS:
                call.tick()
                self._change.wait(_POLL_SECONDS)
            self._being_read[key] = call
        try:
            yield
        finally:
            with self._change:
                del self._being_read[key]
                self._change.notify_all()

    def _stamp(self, paths: Sequence[str], call: Call) -> _Stamp:
        """Finds the files as a read would, so it also refuses a path outside the roots."""
        digest, settled, now = hashlib.sha256(), True, time.time_ns()
        for path in paths:
            finder = SourceFinder(ExitStack(), Limits(), call.roots, call.tick)
            for source in finder.find(path):
                if source.named and source.error and source.error.code == AccessDeniedError.code:
                    raise source.error.as_error(source.shown)
                found = [_identity(source.path)]
                if may_have_record(file := NestedPath(source.shown)):
                    found.append(_identity(str(record_path(file))))
                digest.update(repr((path, source.shown, source.error, found)).encode())
                settled = settled and all(each.is_settled(now) for each in found if each)
        return _Stamp(digest.digest(), settled)


def _identity(path: str | None) -> FileIdentity | None:
    try:
        return FileIdentity.of(os.stat(path)) if path else None
    except OSError:
        return None
