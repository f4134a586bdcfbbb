"""What the rewriter is asked to do to one input file, and what came of it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from msgspec import Struct

from gpuobj.formats.cut_record import FileState, RecordedCut
from gpuobj.formats.rewriting import Change, EntryPath
from gpuobj.model.errors import UnsupportedError

Item = TypeVar("Item")


class Mark(NamedTuple):
    """What is to be recorded of a file that loses code."""

    before: FileState
    """Its path goes on from the input's, so it is empty or starts with `!`."""
    images_left: int
    cut: RecordedCut


class RequestedChanges:
    """`removed` has ids of code objects, `deleted` of a wheel's members, the rest of containers."""

    def __init__(
        self,
        removed: Iterable[str] = (),
        compressed: Iterable[str] = (),
        movable: Iterable[str] = (),
        deleted: Iterable[str] = (),
        marks: Mapping[str | None, Mark] | None = None,
    ) -> None:
        self.deleted, self.marks = frozenset(deleted), marks or {}
        self._compressed, self._movable = frozenset(compressed), frozenset(movable)
        self._below: dict[str, set[EntryPath]] = {}
        for object_id in removed:
            self._enter(object_id, is_removed=True)
        for object_id in self._compressed:
            self._enter(f"{object_id}.0", is_removed=False)

    def _enter(self, object_id: str, *, is_removed: bool) -> None:
        steps = object_id.split(".")
        for depth in range(1, len(steps)):
            below = self._below.setdefault(".".join(steps[:depth]), set())
            if is_removed and len(steps) - depth <= 2:
                below.add(tuple(map(int, steps[depth:])))

    def __bool__(self) -> bool:
        return bool(self._below or self.deleted)

    def concern(self, object_id: str) -> bool:
        """Whether anything inside this object is to change."""
        return object_id in self._below

    def change_of(self, container_id: str) -> Change:
        removed, may_move = self._below.get(container_id, ()), container_id in self._movable
        return Change(removed, may_move and container_id in self._compressed, may_move)


def with_ids(parent_id: str | None, children: Iterable[Item]) -> Iterator[tuple[str, Item]]:
    for position, child in enumerate(children):
        yield f"o{position}" if parent_id is None else f"{parent_id}.{position}", child


class Outcome(Struct):
    """Of a file that holds containers itself, which may be a member of an archive."""

    size: int
    compressed: list[str] = []
    """The ids of the containers in which something is now compressed that was not, or not so."""
    zeroed: int = 0
    """The freed bytes that were not cut out."""
    unshrunk: str | None = None
    """Why. None if they are only what is left of a page."""


def require_same(differences: Iterable[str]) -> None:
    for difference in differences:
        raise UnsupportedError(f"the result did not read back as it should: {difference}")
