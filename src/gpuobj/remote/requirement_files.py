"""Sorts requirements as pip reads them into what uv may see, and what it would have to build.

uv builds an editable requirement even when it is told to build nothing, and finds one in the middle
of a line. So no option reaches it as it was written.
"""

import getopt
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from gpuobj.model.errors import MalformedError, UnsupportedError, naming
from gpuobj.remote.addresses import without_secrets
from gpuobj.system.files import read_file, shown_path

_LETTERS = {"r": "requirement", "c": "constraint", "e": "editable", "f": "find-links"}
_LETTERS |= {"i": "index-url", "C": "config-settings"}
_FOR_UV = ("index-url", "extra-index-url", "find-links", "no-index")
_SETTINGS = (*_FOR_UV, "trusted-host", "pre")
_OF_BUILDING = ("no-binary", "only-binary", "prefer-binary")
_FLAGS = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_VALUED = (
    *_LETTERS.values(),
    *("extra-index-url", "trusted-host", "hash", "no-binary", "only-binary"),
    *("use-feature", "global-option", "all-releases", "only-final"),
)
_FIRST_OPTION = re.compile(r"(?:^|\s)(?=-)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_CONTINUED = re.compile(r"^(?![ \t]*#)(.*)\\\n", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
# A path, a repository, or an address that is not a wheel's.
_OF_SOURCE = re.compile(r"(?!.*\.whl\b)(?:[^;]*(?:[/\\]|\.tar\.gz|\.zip)|\.)")
_DEEPEST = 16
_Item = tuple[str, str, str]
"""An option's name, which is empty for a requirement, its value, and the folder of its file."""


class Requirements(NamedTuple):
    lines: list[str]
    of_source: Sequence[str] = ()
    settings: Sequence[tuple[str, str]] = ()
    """Those about indexes, in their order and by pip's names."""
    building: Sequence[tuple[str, str]] = ()
    """Likewise, those that choose between a wheel and source code."""


def requirements_in(specs: Sequence[str], files: Sequence[str]) -> Requirements:
    typed = [line for spec in specs for line in spec.splitlines()]
    items = chain(_items(typed, "", 0), *(_included(_located(each, ""), 0) for each in files))
    lines, of_source = list[str](), list[str]()
    settings, building = list[tuple[str, str]](), list[tuple[str, str]]()
    for name, written, folder in items:
        value = _with_variables(written)
        if name == "editable" or (not name and _OF_SOURCE.match(value)):
            of_source.append(_name_of_source(written))
        elif name in _OF_BUILDING:
            building.append((name, value))
        elif name == "constraint":
            lines.append(f"--constraint {_located(value, folder)}")
        elif name in _SETTINGS:
            if name == "find-links" and "://" not in value:
                value = Path(_located(value, folder)).as_uri()
            settings.append((name, value))
            if name in _FOR_UV:
                lines.append(f"--{name} {value}")
        elif not name:
            lines.append(value)
    return Requirements(lines, of_source, settings, building)


def _items(lines: Sequence[str], folder: str, depth: int) -> Iterator[_Item]:
    for line in lines:
        requirement, *rest = _FIRST_OPTION.split(_COMMENT.sub("", line).strip(), maxsplit=1)
        if requirement:
            yield "", requirement.strip(), folder
        for name, value in _options("".join(rest)):
            if name == "requirement":
                yield from _included(_located(_with_variables(value), folder), depth + 1)
            else:
                yield name, value, folder


def _included(path: str, depth: int) -> Iterator[_Item]:
    if "://" in path or depth > _DEEPEST:
        raise UnsupportedError(f"{without_secrets(path)} is remote or includes itself")
    with naming(shown_path(path)):
        yield from _items(_lines_of(path), os.path.dirname(path), depth)


def _options(text: str) -> Iterator[tuple[str, str]]:
    letters, names = ":".join([*_LETTERS, ""]), [*_FLAGS, *(f"{each}=" for each in _VALUED)]
    try:
        found, _ = getopt.gnu_getopt(shlex.split(text), letters, names)
    except (getopt.GetoptError, ValueError) as error:
        raise MalformedError(f"{without_secrets(text)!r} cannot be read: {error}") from error
    return ((_LETTERS.get(name[1:], name[2:]), value) for name, value in found)


def _with_variables(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], "").strip()
        if re.search(r"[\r\n]|(?:^|\s)-", found):
            raise MalformedError(f"{match[0]} holds an option or several lines")
        return found or match[0]

    return _VARIABLE.sub(value, text)


def _located(path: str, folder: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.join(folder, path))


def _name_of_source(line: str) -> str:
    """Under its name, it also keeps the index's package of that name from being judged."""
    with suppress(InvalidRequirement):
        if (requirement := Requirement(line)).url and not requirement.marker:
            return requirement.name
    return without_secrets(line)


def _lines_of(path: str) -> list[str]:
    try:
        text = read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise MalformedError("it is not UTF-8 text; save it as that") from error
    return _CONTINUED.sub(r"\1", "\n".join([*text.splitlines(), ""])).splitlines()
