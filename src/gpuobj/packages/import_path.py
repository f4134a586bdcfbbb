"""The folders from which a Python would import, in its order."""

import ast
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from gpuobj.packages.interpreters import Python, is_environment
from gpuobj.packages.names import PackageName
from gpuobj.packages.notes import is_shared_library
from gpuobj.packages.wheel_record import WheelRecord
from gpuobj.system.files import Roots, read_text

_MAPPING = re.compile(r"^MAPPING\b[^=\n]*= *(\{.*\})", re.MULTILINE)
_DIST_INFO = re.compile(r"([^-]+)-(.+)\.dist-info")
Reach = Literal["own", "user", "shell"]
"""Besides a Python's own folders, the user's count, and then also the variables of this shell."""


class ImportFolder(NamedTuple):
    path: str
    owner: PackageName | None = None
    """The package that is installed there as editable."""
    is_package: bool = False
    """It is a package or a module itself, and not a folder of them."""

    def contents(self) -> list[str]:
        """What to read. A project's folder also holds builds, data and other environments."""
        if self.is_package or _holds_installed(self.path):
            return [self.path]
        paths = (os.path.join(self.path, name) for name in _names(self.path, "*"))
        return list(filter(_is_importable, paths))


def import_folders(python: Python, roots: Roots, reach: Reach) -> list[ImportFolder]:
    listed = os.environ.get("PYTHONPATH", "") if reach == "shell" else ""
    folders = [ImportFolder(each) for each in listed.split(os.pathsep) if each]
    for site in _sites(python, reach):
        folders.append(ImportFolder(site))
        if roots.allow(os.path.realpath(site)):
            folders += _added_by(site, roots)
    existing = [each for each in folders if os.path.exists(each.path)]
    first: dict[str, ImportFolder] = {}
    for each in existing:
        first.setdefault(os.path.realpath(each.path), each)
    return list(first.values())


def own_site(python: Python) -> str:
    """The folder that an installer writes to."""
    usual = list(_site_packages(python.prefix, python.version))
    return next(filter(os.path.isdir, usual), usual[0])


def _sites(python: Python, reach: Reach) -> Iterator[str]:
    if python.base != python.prefix:
        yield from _site_packages(python.prefix, python.version)
    if python.base is None:
        return
    if python.version and reach != "own" and not os.environ.get("PYTHONNOUSERSITE"):
        user = os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")
        yield os.path.join(user, "lib", f"python{python.version}", "site-packages")
    if os.path.realpath(python.base) == "/usr":
        yield from _site_packages("/usr/local", python.version, ("dist-packages",))
        yield "/usr/lib/python3/dist-packages"
    yield from _site_packages(python.base, python.version)


def _site_packages(
    prefix: str, version: str | None, names: tuple[str, ...] = ("site-packages", "dist-packages")
) -> Iterator[str]:
    for lib in (f"lib/python{version}", f"lib64/python{version}", "Lib"):
        yield from (os.path.join(prefix, *lib.split("/"), name) for name in names)


def _added_by(site: str, roots: Roots) -> Iterator[ImportFolder]:
    """By `.pth` files, and by the hooks of editable installs, which are read and not run."""
    owners, projects = _editable(site, roots)
    for name in _names(site, "*.pth"):
        for line in read_text(os.path.join(site, name), roots).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                projects.pop(owners.get(name), None)
                path = os.path.normpath(os.path.join(site, line.rstrip()))
                yield ImportFolder(path, owners.get(name))
    for name in _names(site, "__editable__*finder.py"):
        match = _MAPPING.search(read_text(os.path.join(site, name), roots))
        with suppress(ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            for path in ast.literal_eval(match[1] if match else "{}").values():
                projects.pop(owners.get(name), None)
                # That of a single module has no suffix.
                modules = filter(is_shared_library, glob(f"{escape(str(path))}.*"))
                for each in (str(path), *modules):
                    yield ImportFolder(each, owners.get(name), is_package=True)
    # Other builders' hooks say nothing that can be read, so the project's folder stands in.
    for owner, project in projects.items():
        yield from (ImportFolder(each, owner) for each in (project, os.path.join(project, "src")))
        yield ImportFolder(os.path.join(project, "build"), owner, is_package=True)


def _editable(
    site: str, roots: Roots
) -> tuple[dict[str, PackageName], dict[PackageName | None, str]]:
    """The owner of each hook's file, and the project of each package."""
    owners: dict[str, PackageName] = {}
    projects: dict[PackageName | None, str] = {}
    for found in _names(site, "*.dist-info/direct_url.json"):
        folder = os.path.dirname(found)
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            origin = json.loads(read_text(os.path.join(site, found), roots))
            if origin["dir_info"]["editable"] and (match := _DIST_INFO.fullmatch(folder)):
                owner = PackageName.of_python(match[1], match[2])
                projects[owner] = unquote(urlsplit(origin["url"]).path)
                record = read_text(os.path.join(site, folder, "RECORD"), roots)
                owners |= dict.fromkeys(WheelRecord(record.encode()).paths(), owner)
    return owners, projects


def _holds_installed(folder: str) -> bool:
    return os.path.basename(folder).endswith("-packages") or bool(_names(folder, "*.dist-info"))


def _is_importable(path: str) -> bool:
    if not os.path.isdir(path):
        return is_shared_library(path)
    if is_environment(path) or not os.path.basename(path).isidentifier():
        return False
    # A namespace package has no file of its own, and neither has a bare extension's.
    names = _names(path, "*")
    is_package = "__init__.py" in names or any(map(is_shared_library, names))
    is_namespace = os.path.basename(path) != "build" and bool(_names(path, "*/__init__.py"))
    return is_package or is_namespace


def _names(folder: str, pattern: str) -> list[str]:
    return sorted(glob(pattern, root_dir=folder))
