"""What is examined: the inputs, and the other folders from which their Pythons import."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from gpuobj.engine.sources import Input, Inputs, as_list, paths_among
from gpuobj.model.errors import RequestError
from gpuobj.model.paths import NestedPath
from gpuobj.packages.import_path import ImportFolder, Reach, import_folders
from gpuobj.packages.interpreters import (
    Python,
    is_environment,
    is_interpreter,
    named_python,
    python_in,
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
    contents: dict[str, ImportFolder]
    """What it may import, each with the folder that offers it."""

    @classmethod
    def of(cls, python: Python, folders: Iterable[ImportFolder], trees: Sequence[str]) -> Self:
        """A folder in one of the `trees` is spelled as the reading of that spells it."""
        folders = [each._replace(path=_within(each.path, trees) or each.path) for each in folders]
        return cls(python, folders, {path: each for each in folders for path in each.contents()})

    @property
    def home(self) -> NestedPath:
        return folder_path(self.python.prefix)

    def outside(self, trees: Sequence[str]) -> list[str]:
        return [path for path in self.contents if _within(path, trees) is None]


class Place(NamedTuple):
    inputs: list[Input]
    interpreters: list[Interpreter]
    chosen: str | None = None
    """The environment that stands in for an input."""

    def with_environments(self, homes: Iterable[NestedPath], roots: Roots) -> "Place":
        """They lie in the inputs. Further inputs come last."""
        known = {each.home for each in self.interpreters}
        trees = _folders_among(self.inputs)
        interpreters, outside = list(self.interpreters), list[str]()
        for python in (python_in(str(each), roots) for each in homes if each not in known):
            folders = import_folders(python, roots, "own")
            allowed = (each for each in folders if roots.allow(os.path.realpath(each.path)))
            interpreters.append(Interpreter.of(python, allowed, trees))
            outside += interpreters[-1].outside(trees)
        further = (each for each in dict.fromkeys(outside) if each not in self.inputs)
        return Place([*self.inputs, *further], interpreters, self.chosen)


def _folders_among(inputs: Iterable[Input]) -> list[str]:
    return [os.fsdecode(each) for each in paths_among(inputs) if os.path.isdir(each)]


def _within(path: str, trees: Sequence[str]) -> str | None:
    """The path that leads there from the first tree which holds it."""
    real = os.path.realpath(path)
    for tree in trees:
        if is_inside(real, root := os.path.realpath(tree)):
            return tree if real == root else os.path.join(tree, os.path.relpath(real, root))
    return None


def folder_path(folder: str) -> NestedPath:
    """As the paths of the files below it spell it."""
    return NestedPath(shown_path(os.path.join(folder, "-"))).folder


def place_of(inputs: Inputs | None, python: str | None, roots: Roots) -> Place:
    """The variables of this shell count for a Python that it would start."""
    listed = [] if inputs is None else as_list(inputs)
    place = Place([], [])

    def add(found: Python, reach: Reach) -> None:
        own = [found.prefix] if found.is_own_tree else []
        trees = [*own, *_folders_among([*place.inputs, *listed])]
        each = Interpreter.of(found, import_folders(found, roots, reach), trees)
        place.interpreters.append(each)
        place.inputs.extend([*own, *each.outside(own)])

    if python is not None or inputs is None:
        add(usual_python(roots) if python is None else named_python(python, roots), "shell")
        place = place._replace(chosen=shown_path(place.interpreters[0].python.prefix))
    elif not listed:
        raise RequestError("no input is given")
    for each in listed:
        path = os.fspath(each) if isinstance(each, str | os.PathLike) else None
        if path and (is_interpreter(path) or is_environment(path)):
            add(named_python(path, roots), "shell" if is_interpreter(path) else "user")
        else:
            place.inputs.append(each)
    return place
