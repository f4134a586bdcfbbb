"""Tells the environments in one input apart, since each may hold its own build of a package."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from gpuobj.analysis.doctor.place import NEW_ENVIRONMENT, Interpreter, folder_path
from gpuobj.inventory.records import FileRecord
from gpuobj.model.paths import NestedPath
from gpuobj.packages.interpreters import is_environment
from gpuobj.packages.lists import is_of_a_system, is_of_a_tree, root_of_list
from gpuobj.packages.names import PackageName, nix_package, package_archive
from gpuobj.packages.notes import VENV_MARKER

_SITE_PACKAGES = re.compile(r"(?<![^/])(?i:lib(?:64)?)/(?:python[^/]*/)?(?:site|dist)-packages/\Z")
Home = NestedPath | None


def environments_among(records: Iterable[FileRecord]) -> list[NestedPath]:
    """The Python environments on this computer whose markers were read."""
    homes = Homes(())
    for record in (each for each in records if each.info.package_note):
        homes.note(record)
    return sorted((e for e in homes.marked if homes.is_here(e) and is_environment(str(e))), key=str)


class Homes:
    """A file's home is the folder of its environment, or its package's archive."""

    def __init__(self, interpreters: Sequence[Interpreter]) -> None:
        self.interpreters = {each.home: each for each in interpreters}
        self._imported: dict[NestedPath, tuple[NestedPath, PackageName | None]] = {}
        """What several import goes with the one that it lies in, or else with the first."""
        for each in interpreters:
            for name, folder in each.contents.items():
                path = folder_path(name)
                if path not in self._imported or each.home in path.lineage:
                    self._imported[path] = each.home, folder.owner
        self._folders = set(self.interpreters)
        self._whole: set[Home] = set(self.interpreters)
        self.marked = set(self.interpreters)
        """Those that say what they are, as a mere folder with packages does not."""
        self._in_trees: set[NestedPath] = set()
        self._systems: set[NestedPath] = set()
        """The roots of file systems other than this computer's."""

    def note(self, record: FileRecord) -> None:
        path, note = record.path, record.info.package_note
        if record.format in ("layer", "sif"):
            self._whole.add(None)
        if note and note.installer and not package_archive(path):
            self._whole.add(path.folder.folder)
        if record.format and (in_store := nix_package(path)):
            self._in_trees.add(in_store[0])
        own = path.innermost
        root = own.removesuffix(path.name) if path.name == VENV_MARKER else root_of_list(own)
        if root is None or package_archive(path):
            return
        prefix = _SITE_PACKAGES.sub("", root)
        folder = list(path.lineage)[own.removeprefix(prefix).count("/") + 1]
        if is_of_a_tree(own):
            self._in_trees.add(folder)
            return
        self._folders.add(folder)
        if "-info/" not in own.removeprefix(root):
            self.marked.add(folder)
        # Metadata in any other folder may be that of an unpacked wheel or of a project.
        if prefix != root or "-info/" not in own.removeprefix(root):
            self._whole.add(folder)
        if is_of_a_system(own.removeprefix(root)) and str(folder) != "/":
            self._systems.add(folder)

    def home_of(self, path: NestedPath) -> Home:
        return next(self.around(path), None)

    def around(self, path: NestedPath) -> Iterator[NestedPath]:
        """Its home, and then those which that lies in."""
        if archive := package_archive(path):
            yield archive[0]
            return
        for each in path.lineage:
            if each in self._imported:
                yield self._imported[each][0]
            elif each in self._folders or each in self._in_trees:
                yield each

    def is_here(self, home: Home) -> bool:
        """Whether this computer's loader and installers would deal with it."""
        if home is None or home.members or not self._systems.isdisjoint(home.lineage):
            return False
        return os.path.isdir(str(home)) or str(home) == NEW_ENVIRONMENT

    def folders_shared_with(self, home: Home) -> set[NestedPath]:
        """Those that its Python imports from, and whose packages are judged with another's."""
        interpreter = self.interpreters.get(home) if home else None
        folders = map(folder_path, interpreter.contents if interpreter else ())
        return {each for each in folders if self._imported[each][0] != home}

    def editable_owner(self, path: NestedPath) -> PackageName | None:
        found = (self._imported[each][1] for each in path.lineage if each in self._imported)
        return next(found, None)

    def import_rank(self, folder: NestedPath) -> int | None:
        """Of two folders that hold a package, Python takes that with the lower."""
        interpreter = self.interpreters.get(self._imported.get(folder, (folder,))[0])
        order = [folder_path(each.path) for each in interpreter.folders] if interpreter else []
        return order.index(folder) if folder in order else None

    def is_whole(self, home: Home) -> bool:
        """Whether it should hold all that its packages need, as a wheel or a folder need not."""
        return home in self._whole and home not in self._in_trees

    def is_environment(self, home: Home) -> bool:
        """Whether packages were installed into it, and it is not the system around them."""
        return home is not None and self.is_whole(home) and home not in self._systems

    def may_be_a_module(self, home: Home) -> bool:
        """Packages that lie in a tree beside others may get libraries from those, once loaded."""
        if home in self.marked or None in self._whole or len(self._folders) < 2:
            return False
        return home is None or any(home not in each.lineage for each in self._folders)

    def shared_by(self, home: Home) -> Home:
        """Wheels that are given together are judged together."""
        return home if home in self._folders or home in self._in_trees else None

    def seen_from(self, homes: Collection[Home]) -> dict[Home, list[Home]]:
        """An environment and the system around it see each other, but no other."""
        seen: dict[Home, list[Home]] = {each: [each] for each in homes}
        for home in filter(None, homes):
            for outer in list(home.lineage)[1:]:
                if outer in seen and (outer in self._systems or str(outer) == "/"):
                    seen[home].append(outer)
                    seen[outer].append(home)
            if None in seen:
                seen[None].append(home)
                if self.is_whole(None):
                    seen[home].append(None)
        return seen
