"""Where the system's loader looks for a library, on this computer or among an input's files."""

import os
import platform
import posixpath
import re
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

from gpuobj.binary.coff import PeImage, is_pe_image
from gpuobj.binary.dynamic import Dynamic, dynamic_of_elf, dynamic_of_pe
from gpuobj.binary.elf import EM_AARCH64, EM_X86_64, ElfFile
from gpuobj.model.errors import GpuobjError
from gpuobj.model.limits import Limits
from gpuobj.model.paths import NestedPath
from gpuobj.system.files import FileStore, Roots, read_file, shown_path

_MACHINES = {"x86_64": EM_X86_64, "aarch64": EM_AARCH64}
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


@dataclass(eq=False)
class Library:
    path: NestedPath
    dynamic: Dynamic | None
    """None if its tables are not known."""
    size: int | None = None
    is_broken: bool = False

    @cached_property
    def exports(self) -> frozenset[int]:
        return self.dynamic.exported_keys() if self.dynamic else frozenset()

    @cached_property
    def names(self) -> list[str]:
        """Those that it answers to once it is loaded, in lower case."""
        soname = self.dynamic and self.dynamic.soname
        return list(dict.fromkeys(each.lower() for each in (soname, self.path.name) if each))

    def suits(self, user: Dynamic) -> bool:
        """The loader passes over one for another CPU."""
        own = self.dynamic
        return own is None or (own.is_pe, own.machine) == (user.is_pe, user.machine)


class InInputs:
    """Files that are known only from their records. Links are not among those."""

    variable = "LD_LIBRARY_PATH"

    def __init__(self, libraries: Iterable[Library]) -> None:
        self._by_place = {
            (each.path.archive, _plain(posixpath.dirname(each.path.innermost)), name): each
            for each in libraries
            for name in each.names
        }

    def at(self, folder: str, name: str, user: Library) -> Library | None:
        return self._by_place.get((user.path.archive, _plain(folder), name.lower()))

    def folder_of(self, library: Library) -> str:
        return "/" + posixpath.dirname(library.path.innermost)

    def variable_folders(self) -> list[str]:
        return []

    def system_folders(self, name: str) -> Iterable[str]:
        return ()

    def knows_system_of(self, user: Dynamic) -> bool:
        """Whether a library that is not found is certainly not there."""
        return False


class OnThisComputer(InInputs):
    """Follows links, and reads the libraries outside the inputs as they are asked for."""

    variable = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"

    def __init__(
        self, libraries: Iterable[Library], roots: Roots, limits: Limits, changed: Container[str]
    ) -> None:
        """What is on the disk at the `changed` paths would be replaced or removed."""
        libraries = list(libraries)
        super().__init__(libraries)
        self._roots, self._limits, self._changed = roots, limits, changed
        self._laid = {e.path.unpacked: e for e in libraries if e.path.unpacked in changed}
        on_disk = (each for each in libraries if not each.path.members)
        on_disk = (each for each in on_disk if each.path.unpacked not in changed)
        self._by_file = {file_at(str(each.path)): each for each in on_disk}
        self._by_path: dict[str, Library | None] = {}

    def at(self, folder: str, name: str, user: Library) -> Library | None:
        if user.path.members:
            return super().at(folder, name, user)
        path = os.path.join(folder, name)
        if self._laid and (plain := NestedPath(path).unpacked) in self._changed:
            return self._laid.get(plain)
        if path not in self._by_path:
            file = file_at(path)
            if file and file not in self._by_file:
                self._by_file[file] = self._read(path)
            self._by_path[path] = self._by_file[file] if file else None
        return self._by_path[path]

    def folder_of(self, library: Library) -> str:
        if library.path.members:
            return super().folder_of(library)
        return os.path.dirname(str(library.path)) or "."

    def variable_folders(self) -> list[str]:
        """An empty entry stands for the working folder."""
        listed = os.environ.get(self.variable)
        return [each or "." for each in listed.split(os.pathsep)] if listed else []

    def system_folders(self, name: str) -> Iterator[str]:
        yield from self._listed.get(name, ())
        yield from (f"{each}/{platform.machine()}-linux-gnu" for each in ("/lib", "/usr/lib"))
        yield from _DEFAULT_FOLDERS

    def program(self, path: str) -> Library:
        return self._read(os.path.realpath(path))

    def knows_system_of(self, user: Dynamic) -> bool:
        is_native = not user.is_pe and user.machine == _MACHINES.get(platform.machine())
        return sys.platform == "linux" and is_native

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        """By a library's name, its folders in the loader's cache."""
        found: dict[str, list[str]] = {}
        with suppress(GpuobjError):
            for path in re.findall(rb"\0(/[^\0]*)", read_file("/etc/ld.so.cache")):
                folder, name = os.path.split(os.fsdecode(path))
                found.setdefault(name, []).append(folder)
        return found

    def _read(self, path: str) -> Library:
        """One that may not be read is there all the same."""
        library = Library(NestedPath(shown_path(path)), None)
        if not self._roots.allow(os.path.realpath(path)):
            return library
        with suppress(GpuobjError), closing(FileStore.open(path)) as store:
            region = store.region()
            library.size = region.size
            if is_pe_image(region):
                library.dynamic = dynamic_of_pe(PeImage(region, self._limits))
            else:
                library.dynamic = dynamic_of_elf(ElfFile(region, self._limits))
        return library


def _plain(folder: str) -> str:
    """An input's paths may be relative, and then count from the root."""
    return posixpath.normpath(f"/{folder.lstrip('/')}")


def file_at(path: str) -> tuple[int, int | str] | None:
    """The same for each of its names."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network file systems number every file 0.
    return status.st_dev, status.st_ino or os.path.realpath(path)
