"""Tells the environments in one input apart, since each may hold its own build of a package."""

import re
from collections.abc import Collection, Sequence

from gpuobj.analysis.doctor.place import Interpreter, folder_path
from gpuobj.inventory.records import FileRecord
from gpuobj.model.paths import NestedPath
from gpuobj.packages.lists import is_of_a_system, is_of_a_tree, root_of_list
from gpuobj.packages.names import PackageName, nix_package, package_archive
from gpuobj.packages.notes import VENV_MARKER

_SITE_PACKAGES = re.compile(r"(?<![^/])(?i:lib(?:64)?)/(?:python[^/]*/)?(?:site|dist)-packages/\Z")
Home = NestedPath | None


class Homes:
    """A file's home is the folder of its environment, or its package's archive."""

    def __init__(self, interpreters: Sequence[Interpreter]) -> None:
        self.interpreters = {each.home: each for each in interpreters}
        self._imported = {
            folder_path(folder.path): (each.home, folder.owner)
            for each in reversed(interpreters)
            for folder in each.folders
        }
        self._folders = set(self.interpreters)
        self._whole: set[Home] = set(self.interpreters)
        self._marked: set[Home] = set(self.interpreters)
        self._in_trees: set[NestedPath] = set()
        self.systems: set[NestedPath] = set()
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
            self._marked.add(folder)
        # Metadata in any other folder may be that of an unpacked wheel or of a project.
        if prefix != root or "-info/" not in own.removeprefix(root):
            self._whole.add(folder)
        if is_of_a_system(own.removeprefix(root)) and str(folder) != "/":
            self.systems.add(folder)

    def home_of(self, path: NestedPath) -> Home:
        if archive := package_archive(path):
            return archive[0]
        for each in path.lineage:
            if each in self._imported:
                return self._imported[each][0]
            if each in self._folders or each in self._in_trees:
                return each
        return None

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

    def may_be_a_module(self, home: Home) -> bool:
        """Packages that lie in a tree beside others may get libraries from those, once loaded."""
        return home not in self._marked and None not in self._whole and len(self._folders) > 1

    def shared_by(self, home: Home) -> Home:
        """Wheels that are given together are judged together."""
        return home if home in self._folders or home in self._in_trees else None

    def seen_from(self, homes: Collection[Home]) -> dict[Home, list[Home]]:
        """An environment and the system around it see each other, but no other."""
        seen: dict[Home, list[Home]] = {each: [each] for each in homes}
        for home in filter(None, homes):
            for outer in list(home.lineage)[1:]:
                if outer in seen and (outer in self.systems or str(outer) == "/"):
                    seen[home].append(outer)
                    seen[outer].append(home)
            if None in seen:
                seen[None].append(home)
                seen[home] += [None] * self.is_whole(None)
        return seen
