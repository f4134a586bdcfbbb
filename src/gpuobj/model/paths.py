"""The path of a file that may lie within archives, which is shown as `a.whl!lib/b.so`."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Self

from msgspec import Struct

MEMBER_MARK = "!"
NAMELESS = "-"
# An index or a report may come from another system, so both separators count everywhere.
_SEPARATOR = re.compile(r"[/\\]")
_LAST_NAME = re.compile(r"[/\\]?(?<![^/\\])[^/\\]*\Z")


class NestedPath(Struct, frozen=True, gc=False):
    input: str | None
    """The file or folder on disk. None for bytes and for standard input."""
    members: tuple[str, ...] = ()
    """The path in each archive, the outermost first."""

    @classmethod
    def parse(cls, shown: str | None, input_path: str | None = None) -> Self:
        """Knowing the input's path keeps a `!` in that from being taken for the mark."""
        if shown is None:
            return cls(None)
        start = len(input_path) if input_path and shown.startswith(input_path) else 0
        first, *members = shown[start:].split(MEMBER_MARK)
        first = shown[:start] + first
        return cls(None if first == NAMELESS else first, tuple(members))

    def __str__(self) -> str:
        return MEMBER_MARK.join(self._parts)

    @property
    def shown(self) -> str | None:
        """As answers give it: null for an input without a path."""
        return str(self) if self.members else self.input

    @property
    def _parts(self) -> tuple[str, ...]:
        return self.input or NAMELESS, *self.members

    def member(self, name: str) -> "NestedPath":
        return NestedPath(self.input, (*self.members, *name.split(MEMBER_MARK)))

    @property
    def inside(self) -> str:
        """The part after the input; empty for the input itself."""
        return MEMBER_MARK.join(self.members)

    @property
    def innermost(self) -> str:
        """The path within the nearest archive, or else the input's, with plain slashes."""
        return posixpath.normpath(self._parts[-1].replace("\\", "/"))

    @property
    def unpacked(self) -> str:
        """Where it would lie if each archive were a folder."""
        return posixpath.normpath("/".join(self._parts).replace("\\", "/"))

    @property
    def name(self) -> str:
        return self._parts[-1].replace("\\", "/").rpartition("/")[2]

    @property
    def archives(self) -> Iterator["NestedPath"]:
        """Those that hold it, the nearest first."""
        return (NestedPath(self.input, self.members[:n]) for n in range(len(self.members))[::-1])

    @property
    def archive(self) -> "NestedPath | None":
        return next(self.archives, None)

    @property
    def folder(self) -> "NestedPath":
        """An archive is the folder of the members at its top."""
        last = self._parts[-1]
        if folder := _LAST_NAME.sub("", last, count=1):
            return self._with_last(folder)
        return self.archive or NestedPath("/" if _SEPARATOR.match(last) else ".")

    @property
    def lineage(self) -> Iterator["NestedPath"]:
        """Itself, and then each folder or archive above it."""
        path = self
        yield path
        while (folder := path.folder) != path:
            yield (path := folder)

    def beside(self, relative: str) -> "NestedPath":
        """Where a path leads from its folder."""
        folder = posixpath.dirname(self.innermost)
        first, *members = relative.split(MEMBER_MARK)
        path = self._with_last(posixpath.normpath(posixpath.join(folder, first)))
        return NestedPath(path.input, (*path.members, *members))

    def with_suffix(self, suffix: str) -> "NestedPath":
        return self._with_last(posixpath.splitext(self._parts[-1])[0] + suffix)

    def renamed(self, change: Callable[[str], str]) -> "NestedPath":
        return NestedPath(self.input and change(self.input), tuple(map(change, self.members)))

    def _with_last(self, part: str) -> "NestedPath":
        if not self.members:
            return NestedPath(part)
        return NestedPath(self.input, (*self.members[:-1], part))


def last_name(shown: str) -> str:
    """`inside.so` for `outer.whl!path/inside.so`."""
    return NestedPath.parse(shown).name


def names_in(pattern: str) -> list[str]:
    """Those of a path or a glob, whatever separates them. In `[!a]`, `!` is no separator."""
    return [name for name in re.split(r"[/\\]|(?<!\[)!", pattern) if name not in ("", ".")]
