"""Libraries that a package gets from the wrong place, by chance, or not once it asks by name."""

import os
from collections.abc import Iterator, Mapping, Sequence

from gpuobj.analysis.doctor.environment import Environment
from gpuobj.analysis.doctor.finding import Finding
from gpuobj.analysis.doctor.package import Package, Part, is_module, needs_of
from gpuobj.gpus.libraries import (
    is_vendors_package,
    names_a_gpu,
    stem_and_major,
    vendor_of_library,
)
from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.kinds import Maker
from gpuobj.model.wording import listed
from gpuobj.packages.commands import setting
from gpuobj.packages.library_search import Library
from gpuobj.packages.loader import Load
from gpuobj.packages.requirements import required_names
from gpuobj.system.files import shown_path

# Next to no program that opens one of these works without it.
_ESSENTIAL = ("libcublas", "cublas", "librocblas", "libhipblas")


class Search:
    """For one part of a package, on one vendor's GPUs. All that it finds only warns."""

    def __init__(
        self, package: Package, part: Part, environment: Environment, maker: Maker
    ) -> None:
        self._package, self._part, self._environment = package, part, environment
        self._maker, self._loader = maker, environment.loader

    def findings(self, loads: Mapping[Library, Load], ours: Sequence[Library]) -> Iterator[Finding]:
        """`loads` are those of its entries, and `ours` all its libraries for these GPUs."""
        yield from self._shadowed(list(loads.values()), ours)
        yield from self._borrowed(list(loads.values()))
        yield from self._for_other_python([e for e, load in loads.items() if not load.problems])
        yield from self._opened_by_name()

    def strangers(self, load: Load, libraries: Sequence[Library]) -> list[Library]:
        """Those that a variable has put in the place of the environment's own."""
        found = []
        for each in libraries:
            if each in load.from_variable and each not in self._environment.owner_of:
                own = self._loader.in_environment(each.path.name)
                if own and each.size not in {library.size for library in own}:
                    found.append(each)
        return found

    def against_variable(self, stranger: Library, load: Load) -> tuple[str, str, str | None]:
        places, folder = self._environment.places, load.from_variable[stranger]
        rest = [each for each in places.variable_folders() if each != folder]
        return (
            f"{places.variable} takes {stranger.path.name} from {shown_path(folder)}",
            f"take {shown_path(folder)} out of {places.variable}",
            setting(places.variable, rest),
        )

    def _shadowed(self, loads: Sequence[Load], ours: Sequence[Library]) -> Iterator[Finding]:
        own = {name for each in ours for name in needs_of(each)}
        for load in loads:
            linked = [each for each in load.from_variable if each.path.name.lower() in own]
            for stranger in self.strangers(load, linked):
                if vendor_of_library(stranger.path.name):
                    reason, remedy, command = self.against_variable(stranger, load)
                    reason += ", in place of the environment's own"
                    yield Finding("version", reason, remedy, [stranger.path], command)
                    return

    def _borrowed(self, loads: Sequence[Load]) -> Iterator[Finding]:
        """A vendor's library that is here only for another package, and that no search leads to."""
        package, places = self._package, self._environment.places
        owner_of = self._environment.owner_of
        borrowed = {
            library: user
            for load in loads
            for library, user in load.borrowed.items()
            if owner_of.get(user) is package and owner_of[library] is not package
        }
        if not borrowed or not all(owner_of[each].is_platform for each in borrowed):
            return
        user, names = next(iter(borrowed.values())), listed(each.path.name for each in borrowed)
        if not (user.dynamic and places.knows_system_of(user.dynamic)) or self._may_preload():
            return
        folders = list(dict.fromkeys(map(places.folder_of, borrowed)))
        command = setting(
            places.variable, [*map(os.path.abspath, folders), *places.variable_folders()]
        )
        yield Finding(
            "missing-library",
            f"{user.path.name} finds {names} only if another package was imported first",
            f"add {listed(folders)} to {places.variable}",
            [user.path],
            command if all(map(os.path.isdir, folders)) else None,
            only_warns=True,
        )

    def _may_preload(self) -> bool:
        """Whether it knows of GPU packages, and so may load their libraries by path."""
        package, environment = self._package, self._environment
        if package.is_platform or not any(each.installer for each in package.distributions):
            return True
        names = (name for each in package.distributions for name in required_names(each))
        bases = {each for each in environment.linked_by(package) if not each.is_platform}
        return any(is_vendors_package(each) or names_a_gpu(each) for each in names) or any(
            map(environment.is_for_gpus, bases | environment.required_by(package))
        )

    def _for_other_python(self, entries: Sequence[Library]) -> Iterator[Finding]:
        """Where the system has that Python's library too, the module loads, and may then crash."""
        for entry in filter(is_module, entries):
            for version in filter(None, map(self._environment.other_python, needs_of(entry))):
                own = f"Python {self._environment.python}"
                reason = f"{entry.path.name} links the library of Python {version}, not of {own}"
                remedy = f"install a build of {self._package.subject} for {own}"
                yield Finding("version", reason, remedy, [entry.path])
                return

    def _opened_by_name(self) -> Iterator[Finding]:
        """A library may name several versions, and try each."""
        wanted: dict[str, list[tuple[str, Library]]] = {}
        for record in self._part.binaries if self._environment.is_whole else ():
            library = self._package.libraries.get(record.path)
            if record.linkage and library and not vendor_of_library(record.path.name):
                for name in record.linkage.opened:
                    if vendor_of_library(name) == self._maker:
                        wanted.setdefault(stem_and_major(name)[0], []).append((name, library))
        lacking = []
        for stem, uses in wanted.items():
            versioned = [(name, user) for name, user in uses if stem_and_major(name)[1]]
            if not versioned or any(self._loader.finds(name, user) for name, user in versioned):
                continue
            name, user = versioned[-1]
            other = self._environment.other_version(name)
            if other or (stem in _ESSENTIAL and any(file.targets for file in self._part.code)):
                lacking.append((other is None, stem not in _ESSENTIAL, name, other, user))
        for _, _, name, other, user in sorted(lacking, key=lambda each: each[:3])[:1]:
            reason = f"{user.path.name} opens {name} as it runs, which is not here"
            reason += f"; {other} is" if other else ""
            remedy = f"install {name} and add its folder to {self._environment.places.variable}"
            if other:
                platform = VENDORS[self._maker].platform
                remedy += f", or install a build of {self._package.subject} for the {platform} here"
            yield Finding("missing-library", reason, remedy, [user.path], only_warns=True)
