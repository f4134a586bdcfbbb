"""A package's files, and the part of them that a program would load."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gpuobj.analysis.doctor.homes import Home
from gpuobj.gpus.libraries import vendor_of_library
from gpuobj.inventory.code_files import CodeFile
from gpuobj.inventory.cuts import Deletion
from gpuobj.inventory.records import FileRecord
from gpuobj.model.paths import NestedPath
from gpuobj.packages.distributions import Distribution
from gpuobj.packages.library_search import Library

_PYTHON_TAG = re.compile(r"\.cpython-3(\d+)[a-z]*-")


@dataclass(eq=False)
class Package:
    name: str
    version: str | None
    is_folder: bool = False
    home: Home = None
    code: list[CodeFile] = field(default_factory=list)
    binaries: list[FileRecord] = field(default_factory=list)
    """Its hosts and programs, with GPU code or without."""
    libraries: dict[NestedPath, Library] = field(default_factory=dict)
    """The same, as the loader sees them."""
    deletions: list[Deletion] = field(default_factory=list)
    distributions: list[Distribution] = field(default_factory=list)
    """Where conda has installed a Python package, conda's comes first."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.subject

    @property
    def subject(self) -> str:
        """What to call it in a sentence, where a folder's path would not read well."""
        if not self.is_folder:
            return self.name
        return self.code[0].path.name if len(self.code) == 1 else "this code"

    @cached_property
    def is_platform(self) -> bool:
        """Whether its GPU code is all in libraries of CUDA or ROCm themselves."""
        names = [file.path.name for file in self.code if file.linkage and not file.is_link_only]
        names = names or [path.name for path in self.libraries if vendor_of_library(path.name)]
        return bool(names) and all(map(vendor_of_library, names)) and not self.has_modules

    @cached_property
    def has_modules(self) -> bool:
        return any(map(is_module, self.libraries.values()))


def kernels_in(files: Iterable[CodeFile]) -> int:
    return sum(group.count for file in files for unit in file.units for group in unit.groups)


def is_module(library: Library) -> bool:
    return library.dynamic is not None and library.dynamic.is_python_module


def is_for_other_python(library: Library, python: str | None) -> bool:
    tag = _PYTHON_TAG.search(library.path.name)
    return bool(python and tag and f"3.{tag[1]}" != python)


def needs_of(library: Library) -> list[str]:
    return [name.lower() for name in library.dynamic.needed] if library.dynamic else []


@dataclass
class Part:
    code: list[CodeFile]
    binaries: list[FileRecord]
    libraries: list[Library]

    def without(self, paths: set[NestedPath]) -> "Part":
        return Part(
            [file for file in self.code if file.path not in paths],
            [record for record in self.binaries if record.path not in paths],
            [library for library in self.libraries if library.path not in paths],
        )

    @cached_property
    def reach(self) -> dict[Library, set[NestedPath]]:
        """For each library, itself and the others of this part that it links, directly or not."""
        by_name: dict[str, list[Library]] = {}
        for each in self.libraries:
            for name in each.names:
                by_name.setdefault(name, []).append(each)

        def linked(start: Library) -> Iterator[NestedPath]:
            found, seen = [start], {start}
            for user in found:
                yield user.path
                new = {each for name in needs_of(user) for each in by_name.get(name, ())} - seen
                found += new
                seen |= new

        return {each: set(linked(each)) for each in self.libraries}

    def roots(self, among: list[Library]) -> list[Library]:
        """Those that none of the others links, unless they link each other."""
        reach = self.reach
        return [
            each
            for each in among
            if not any(each.path in reach[o] and o.path not in reach[each] for o in among)
        ]


def is_bundled(path: NestedPath) -> bool:
    """A vendor's library, or one that the tool which made the wheel has copied in."""
    return bool(vendor_of_library(path.name)) or path.folder.name.endswith(".libs")
