"""Demangling in a child process, since a crafted name can crash or stall LLVM's demangler."""

import atexit
import os
from collections.abc import Iterable
from contextlib import suppress

from gpuobj.model.errors import CapacityError
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.stable_names import without_static_prefix as without_static_prefix
from gpuobj.system.demangle_child import demangle_all, prepare
from gpuobj.system.worker import NoWorkerError, Worker, WorkerLostError

_LONGEST_NAME = 1 << 16
# Back-references let a short name spell out a huge one. In PyTorch, none grows even 8 times.
_GROWTH = 16
_FREE_CHARACTERS = 32 << 20
_BATCH = 2000
_DEADLINE_SECONDS = 3.0
_START_SECONDS = 60.0
_MOST_CRASHES = 6
_MOST_REMEMBERED = 200_000
_UNTRIED = "names were left mangled, so a search by name can miss them"


def is_mangled(name: str) -> bool:
    return without_static_prefix(name).startswith("_Z")


class Demangler:
    """Remembers its answers. It gives None for a name that it cannot demangle, or does not try."""

    def __init__(self) -> None:
        self._known: dict[str, str | None] = {}
        self._crashes = 0
        self._room = _FREE_CHARACTERS
        self._out_of_order: str | None = None
        self._gave_up: str | None = None
        self.first_gap: Limitation | None = None
        """The first `gap` of any call."""

    @property
    def why_not(self) -> str:
        """Why the latest call gave None for a mangled name."""
        return self._gave_up or "the name is invalid or too complex"

    @property
    def gap(self) -> Limitation | None:
        """A limitation, if the latest call left names untried."""
        return limitation("capacity", f"{_UNTRIED}: {self._gave_up}") if self._gave_up else None

    def require_all_tried(self) -> None:
        """For an answer that would be wrong if a name in the latest call were missed."""
        if self._gave_up:
            raise CapacityError(f"{_UNTRIED}: {self._gave_up}")

    def demangle(self, names: Iterable[str]) -> list[str | None]:
        names = list(names)
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        new = [
            name
            for name in dict.fromkeys(names)
            if name not in self._known and is_mangled(name) and len(name) <= _LONGEST_NAME
        ]
        self._gave_up = None
        earned = _GROWTH * sum(map(len, new))
        self._room = min(self._room, _FREE_CHARACTERS) + earned
        for start in range(0, len(new), _BATCH):
            self._learn(new[start : start + _BATCH])
        self.first_gap = self.first_gap or self.gap
        return list(map(self._known.get, names))

    def _learn(self, names: list[str]) -> None:
        self._gave_up = self._gave_up or self._out_of_order
        if self._gave_up:
            return
        try:
            results = _in_child(names, self._room)
        except NoWorkerError as error:
            cause = error.__cause__ or error
            self._gave_up = self._out_of_order = f"the demangler cannot be started ({cause})"
        except (WorkerLostError, MemoryError):
            self._isolate_crash(names)
        else:
            self._known.update(zip(names, results, strict=False))
            self._room -= sum(map(len, filter(None, results)))
            if len(results) < len(names):
                self._gave_up = f"they would grow to over {_GROWTH} times their length"

    def _isolate_crash(self, names: list[str]) -> None:
        if len(names) > 1:
            for name in names:
                self._learn([name])
            return
        self._known[names[0]] = None
        self._crashes += 1
        if self._crashes >= _MOST_CRASHES:
            self._out_of_order = "the demangler crashed on too many names"


_idle: list[Worker] = []
"""Children are kept between calls, as starting one costs more than reading a small file."""


def _in_child(names: list[str], room: int) -> list[str | None]:
    worker = _ready_worker()
    try:
        results = worker.call(demangle_all, names, room, deadline=_DEADLINE_SECONDS)
    except BaseException:
        worker.close()
        raise
    _idle.append(worker)
    return results


def _ready_worker() -> Worker:
    with suppress(IndexError):
        while not (worker := _idle.pop()).is_alive:
            worker.close()
        return worker
    worker = Worker()
    try:
        worker.call(prepare, deadline=_START_SECONDS)
    except BaseException as error:
        worker.close()
        if type(error) is not NoWorkerError and isinstance(error, Exception):
            raise NoWorkerError(str(error)) from error
        raise
    return worker


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


if hasattr(os, "register_at_fork"):
    # A forked copy of this process must not talk on its parent's pipes.
    os.register_at_fork(after_in_child=_idle.clear)
