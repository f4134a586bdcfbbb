"""Packages that meet in one process: what each links, and what it requires."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from gpuobj.analysis.doctor.builds import Version
from gpuobj.analysis.doctor.homes import Home
from gpuobj.analysis.doctor.installation import Installation
from gpuobj.analysis.doctor.package import Package, needs_of
from gpuobj.gpus.libraries import (
    is_vendors_package,
    names_a_gpu,
    portable_api,
    stem_and_major,
    vendor_of_driver,
    vendor_of_library,
)
from gpuobj.gpus.software import Software
from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.kinds import Maker, is_foreign
from gpuobj.model.limits import Limits
from gpuobj.packages.integrity import FileFault, file_faults
from gpuobj.packages.library_search import InInputs, Library, OnThisComputer
from gpuobj.packages.loader import Loader, Role, passed_on_by
from gpuobj.packages.requirements import Markers, Stated, markers_for, stated_in

_PYTHON_FOLDER = re.compile(r"/python(\d\.\d+)t?/(?:site|dist)-packages\Z")
_PYTHON_LIBRARY = re.compile(r"libpython(\d\.\d+)")


def environments(whole: Installation, software: Software, limits: Limits) -> list["Environment"]:
    by_home: dict[Home, list[Package]] = {}
    for package in whole.packages:
        by_home.setdefault(whole.homes.shared_by(package.home), []).append(package)
    return [
        Environment(
            whole, home, by_home[home], [p for h in seen for p in by_home[h]], software, limits
        )
        for home, seen in whole.homes.seen_from(by_home).items()
    ]


class Environment:
    def __init__(
        self,
        whole: Installation,
        home: Home,
        packages: list[Package],
        visible: list[Package],
        software: Software,
        limits: Limits,
    ) -> None:
        homes = whole.homes
        self._whole, self.home, self._software, self._limits = whole, home, software, limits
        shared = homes.folders_shared_with(home)
        others = whole.packages if shared else []
        lent = [each for each in others if any(d.root in shared for d in each.distributions)]
        self.packages, self._visible = packages, list(dict.fromkeys([*visible, *lent]))
        self._lenders: dict[tuple[Package, Package], bool] = {}
        self.may_be_a_module = homes.may_be_a_module(home)
        self.is_whole = homes.is_whole(home)
        self.is_here = whole.presence.is_on_disk and homes.is_here(home)
        self.roots = whole.presence.roots
        self.owner_of = {lib: each for each in self._visible for lib in each.libraries.values()}
        self.package_of = {dist: each for each in self.packages for dist in each.distributions}
        self._by_name = {
            (dist.is_conda, dist.name): each
            for each in (*lent, *packages)
            for dist in each.distributions
        }
        self._names = {name for library in self.owner_of for name in library.names}
        self._interpreter = homes.interpreters.get(home) if home else None
        self.executable = self._interpreter.python.executable if self._interpreter else None

    @cached_property
    def places(self) -> InInputs:
        if self.is_here and self.is_whole:
            changed = self._whole.presence.changed
            return OnThisComputer(self.owner_of, self.roots, self._limits, changed)
        return InInputs(self.owner_of)

    @cached_property
    def _program(self) -> Library | None:
        """The interpreter, if it can be read."""
        if not (self.executable and isinstance(self.places, OnThisComputer)):
            return None
        found = self.places.program(self.executable)
        return found if found.dynamic else None

    @cached_property
    def loader(self) -> Loader:
        inherited = passed_on_by(self._program) if self._program else []
        # conda's Python passes its own search path on to all that it opens.
        if not self._program and self.is_here and any(each.is_conda for each in self.package_of):
            inherited = [os.path.join(str(self.home), "lib")]
        return Loader(
            list(self.owner_of),
            self.places,
            self._role,
            is_whole=self.is_whole,
            may_borrow=self._may_borrow,
            program_rpath=inherited,
        )

    def _role(self, name: str) -> Role:
        """A release that is given, as with `rocm`, stands for its libraries on the system."""
        maker = vendor_of_library(name)
        is_given = maker and VENDORS[maker].given_release(self._software)
        if vendor_of_driver(name) or portable_api(name) or self._comes_with_python(name):
            return "given"
        if is_given and not self.has_library(name):
            return "given"
        return "gpu" if names_a_gpu(name) else "other"

    def _comes_with_python(self, name: str) -> bool:
        """Many interpreters hold their library's code themselves, and load no such file."""
        if not name.startswith("libpython"):
            return False
        if self._program is None:
            return self.other_python(name) is None
        return name in map(os.path.basename, needs_of(self._program))

    def other_python(self, library: str) -> str | None:
        """The version of Python whose library has this name, unless it is the one here."""
        match = _PYTHON_LIBRARY.match(library)
        return match[1] if match and self.python not in (None, match[1]) else None

    def _may_borrow(self, user: Library, library: Library) -> bool:
        """An extension need not state that it requires the GPU package which it builds on."""
        own, other = self.owner_of.get(user), self.owner_of[library]
        if own is None or own is other or other.is_folder or not self.is_whole:
            return True
        if (own, other) not in self._lenders:
            self._lenders[own, other] = self.is_for_gpus(other) or other in self.required_by(own)
        return self._lenders[own, other]

    @cached_property
    def python(self) -> str | None:
        if self._interpreter and (version := self._interpreter.python.version):
            return version.removesuffix("t")
        folders = (_PYTHON_FOLDER.search(each.root.unpacked) for each in self.package_of)
        return next((match[1] for match in folders if match), None)

    def has_package(self, name: str) -> bool:
        return (False, name) in self._by_name

    def has_library(self, name: str) -> bool:
        return name.lower() in self._names

    @cached_property
    def makers_of(self) -> dict[Library, set[Maker | None]]:
        """The libraries that hold GPU code or lead to some, each with the vendors concerned."""
        found: dict[Library, set[Maker | None]] = {}
        users: dict[str, list[Library]] = {}
        for library in self.owner_of:
            for name in needs_of(library):
                users.setdefault(name, []).append(library)
                if names_a_gpu(name) and not portable_api(name):
                    maker = vendor_of_library(name) or vendor_of_driver(name)
                    found.setdefault(library, set()).add(maker)
        for package in self._visible:
            for file in (each for each in package.code if each.path in package.libraries):
                makers = {image.vendor for image in file.images if not is_foreign(image.vendor)}
                if makers - {None}:
                    found.setdefault(package.libraries[file.path], set()).update(makers)
        waiting = list(found)
        for library in waiting:
            for user in (user for name in library.names for user in users.get(name, ())):
                if not found[library] <= found.setdefault(user, set()):
                    found[user] |= found[library]
                    waiting.append(user)
        return found

    def is_for_gpus(self, package: Package) -> bool:
        listed = (claim.path for each in package.distributions for claim in each.libraries)
        names = (*map(os.path.basename, listed), *(path.name for path in package.libraries))
        return (
            any(each.vendor in VENDORS for file in package.code for each in file.images)
            or any(library in self.makers_of for library in package.libraries.values())
            or any(map(vendor_of_library, names))
        )

    def runtimes(self, maker: Maker) -> set[Version]:
        named = (
            (VENDORS[maker].runtime.match(lib.path.name.lower()), lib) for lib in self.owner_of
        )
        return {_runtime_version(match, self.owner_of[lib]) for match, lib in named if match}

    @cached_property
    def markers(self) -> Markers:
        hosts = [r.linkage for each in self.packages for r in each.binaries if r.linkage]
        cpus = [each.cpu for each in hosts if each.cpu]
        windows = sum(bool(each.dynamic and each.dynamic.is_pe) for each in hosts)
        cpu = max(set(cpus), key=cpus.count, default=None)
        return markers_for(self.python, cpu, is_windows=2 * windows > len(hosts))

    @cached_property
    def stated(self) -> list[Stated]:
        """The requirements on GPU software, and on what may be the CPU build of some."""
        names = {name for (_, name), each in self._by_name.items() if each.libraries or each.code}
        return stated_in(
            list(self.package_of), self.markers, names.__contains__, is_vendors_package
        )

    def provider(self, stated: Stated) -> Package | None:
        return self._by_name.get((stated.by.is_conda, stated.name))

    def requirements_on(self, package: Package) -> list[Stated]:
        return [each for each in self.stated if self.provider(each) is package]

    def unmet_by(self, package: Package) -> list[Stated]:
        return [e for e in self.stated if self.package_of[e.by] is package and self._is_unmet(e)]

    def _is_unmet(self, stated: Stated) -> bool:
        if (found := self.provider(stated)) is None:
            return self.is_whole and is_vendors_package(stated.name)
        is_of_note = self.is_for_gpus(found) or is_vendors_package(stated.name)
        return is_of_note and not stated.allows(found.version, found.distributions[0].build)

    def linked_by(self, package: Package) -> set[Package]:
        names = {name for each in package.libraries.values() for name in needs_of(each)}
        names -= {name for each in package.libraries.values() for name in each.names}
        return {self.owner_of[each] for name in names for each in self.loader.in_environment(name)}

    def required_by(self, package: Package) -> set[Package]:
        """Also through packages without binaries, which only list others."""
        found = [package]
        for each in found:
            if each is package or not (each.libraries or each.code):
                own = (self.provider(s) for s in self.stated if self.package_of[s.by] is each)
                found += [other for other in own if other and other not in found]
        return set(found[1:])

    @cached_property
    def faults(self) -> list[FileFault]:
        """Only an installed package is held to its list."""
        installed = list(self.package_of) if self.home else []
        return list(file_faults(installed, self._whole.presence.look))

    def other_version(self, library: str) -> str | None:
        """The name of one that is here, and differs only in its major version."""
        stem, major = stem_and_major(library)
        alike = sorted(name for name in self._names if name.startswith(stem))
        versions = ((name, *stem_and_major(name)) for name in alike)
        return next((n for n, its, at in versions if its == stem and at not in (None, major)), None)

    def pinning(self, package: Package) -> Sequence[Package]:
        """The packages that require exactly its version, directly or through another."""
        found = [package]
        for each in found:
            pins = (
                self.package_of[s.by] for s in self.requirements_on(each) if _is_narrow(s, each)
            )
            found += [other for other in dict.fromkeys(pins) if other not in found]
        return [each for each in found[1:] if not is_vendors_package(each.name)]


def _is_narrow(stated: Stated, package: Package) -> bool:
    return (stated.pin is not None or stated.versions[:2] == "==") and stated.allows(
        package.version
    )


def _runtime_version(name: re.Match[str], package: Package) -> Version:
    """A wheel's library has only the major version in its name, and the rest in the package's."""
    major = int(name[1])
    stated = re.match(rf"{major}\.(\d+)", package.version or "")
    minor = stated[1] if stated else name[2]
    return major, None if minor is None else int(minor)
