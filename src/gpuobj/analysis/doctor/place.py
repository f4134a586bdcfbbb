"""What is examined: the inputs, and the other folders from which their Pythons import."""

import os
import re
from typing import NamedTuple

from gpuobj.engine.sources import Input, Inputs, as_list
from gpuobj.model.errors import RequestError
from gpuobj.model.paths import NestedPath
from gpuobj.packages.import_path import ImportFolder, import_folders
from gpuobj.packages.interpreters import (
    Python,
    is_environment,
    is_interpreter,
    named_python,
    usual_python,
)
from gpuobj.remote.addresses import IMAGE_SCHEME, is_address
from gpuobj.system.files import Roots, is_inside, shown_path

NEW_ENVIRONMENT = "(new environment)"
_LOCK_FILE = re.compile(r"uv\.lock|pylock(?:\.[^.]+)?\.toml")


def is_to_install(given: Input) -> bool:
    """A lock file, or a wheel's address."""
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    is_wheel = is_address(path) and not path.startswith(IMAGE_SCHEME)
    return is_wheel or _LOCK_FILE.fullmatch(os.path.basename(path)) is not None


class Interpreter(NamedTuple):
    python: Python
    folders: list[ImportFolder]

    @property
    def home(self) -> NestedPath:
        return folder_path(self.python.prefix)

    def inputs(self) -> list[str]:
        whole = [self.python.prefix] if self.python.is_own_tree else []
        prefixes = list(map(os.path.realpath, whole))
        others = (path for folder in self.folders for path in folder.contents())
        return whole + [
            path
            for path in others
            if not any(is_inside(os.path.realpath(path), p) for p in prefixes)
        ]


class Place(NamedTuple):
    inputs: list[Input]
    interpreters: list[Interpreter]
    chosen: str | None = None
    """The environment that stands in for an input."""


def folder_path(folder: str) -> NestedPath:
    """As the paths of the files below it spell it."""
    return NestedPath(shown_path(os.path.join(folder, "-"))).folder


def place_of(inputs: Inputs | None, python: str | None, roots: Roots) -> Place:
    """The variables of this shell count for a Python that it would start."""
    listed = [] if inputs is None else as_list(inputs)
    place = Place([], [])

    def add(found: Python, *, is_running_here: bool) -> None:
        each = Interpreter(found, import_folders(found, roots, is_running_here=is_running_here))
        place.interpreters.append(each)
        place.inputs.extend(each.inputs())

    if python is not None or inputs is None:
        add(
            usual_python(roots) if python is None else named_python(python, roots),
            is_running_here=True,
        )
        place = place._replace(chosen=shown_path(place.interpreters[0].python.prefix))
    elif not listed:
        raise RequestError("no input is given")
    for each in listed:
        path = os.fspath(each) if isinstance(each, str | os.PathLike) else None
        if path and (is_interpreter(path) or is_environment(path)):
            add(named_python(path, roots), is_running_here=is_interpreter(path))
        else:
            place.inputs.append(each)
    return place
