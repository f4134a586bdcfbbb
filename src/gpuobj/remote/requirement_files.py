"""Joins requirements into one text, less those that an installer would have to build."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuobj.model.errors import MalformedError, UnsupportedError, naming
from gpuobj.remote.addresses import is_address, without_secrets
from gpuobj.system.files import read_file, shown_path

_OPTION = re.compile(r"(-[rcef]|--(?:requirement|constraint|editable|find-links))[\s=]*(.*)")
_INDEX = re.compile(r"(?:-i|--(?:extra-)?index-url)[\s=]*(\S+)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# A path, a repository, or an address that is not a wheel's.
_OF_SOURCE = re.compile(r"(?!.*\.whl\b)(?:[^;]*(?:[/\\]|\.tar\.gz|\.zip)|\.)")
_DEEPEST = 16


class Requirements(NamedTuple):
    lines: list[str]
    of_source: list[str]

    @property
    def indexes(self) -> list[str]:
        return [os.path.expandvars(m[1]) for m in map(_INDEX.fullmatch, self.lines) if m]


def requirements_in(specs: Sequence[str], files: Sequence[str]) -> Requirements:
    found = Requirements([], [])
    typed = [line for spec in specs for line in spec.splitlines()]
    for line in _expanded([*typed, *(f"-r {os.path.abspath(each)}" for each in files)], "", 0):
        option = _OPTION.fullmatch(line)
        is_editable = option and option[1] in ("-e", "--editable")
        if is_editable or (not line.startswith("-") and _OF_SOURCE.match(line)):
            found.of_source.append(without_secrets(option[2] if option else line))
        else:
            found.lines.append(line)
    return found


def _expanded(lines: Sequence[str], folder: str, depth: int) -> Iterator[str]:
    """With the files that they include, and with paths that count from anywhere."""
    for line in filter(None, (_COMMENT.sub("", each).strip() for each in lines)):
        option = _OPTION.fullmatch(line)
        if option is None or option[1] in ("-e", "--editable"):
            yield line
            continue
        is_url = "://" in option[2]
        path = (
            option[2] if is_url else os.path.abspath(os.path.join(folder, option[2].strip("'\"")))
        )
        if option[1] not in ("-r", "--requirement"):
            yield f"{option[1]} {path}"
        elif is_address(path) or depth > _DEEPEST:
            raise UnsupportedError(f"{without_secrets(path)} is remote or includes itself")
        else:
            yield from _expanded(_lines_of(path), os.path.dirname(path), depth + 1)


def _lines_of(path: str) -> list[str]:
    with naming(shown_path(path)):
        try:
            text = read_file(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise MalformedError("it is not UTF-8 text; save it as that") from error
    return re.sub(r"\\\r?\n", "", text).splitlines()
