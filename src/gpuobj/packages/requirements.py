"""The requirements that pip's and conda's packages state, and whether a package meets one."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuobj.packages.distributions import Distribution

_NAME = re.compile(r"[\w.-]*")
_CONDA_CLAUSE = re.compile(r"([<>!=]=|[<>=]|)(\d[\w.]*?)(\.?\*)?")
_EXTRA = re.compile(r'extra == "([^"]+)"')
_FEWEST_OF_AN_EXTRA = 3
Markers = Mapping[str, str]


class Stated(NamedTuple):
    by: Distribution
    name: str
    versions: str
    """In the installer's own spelling; empty for any."""
    build: str = ""

    def __str__(self) -> str:
        between = " " if self.by.is_conda else ""
        return between.join(filter(None, (self.name, self.versions, self.build)))

    @property
    def pin(self) -> str | None:
        """The one version that it allows, if that is so."""
        match = re.fullmatch(
            r"==([\w.+!]+)" if not self.by.is_conda else r"(?:==)?(\d[\w.]*)", self.versions
        )
        return match[1] if match else None

    def allows_build(self, build: str) -> bool:
        return not (build and self.build) or fnmatchcase(build, self.build)

    def allows(self, version: str | None, build: str = "") -> bool:
        """A requirement or a version that cannot be understood counts as met."""
        if not self.allows_build(build):
            return False
        choices = (
            map(_from_conda, self.versions.split("|")) if self.by.is_conda else [self.versions]
        )
        try:
            parsed = Version(version or "")
            return any(SpecifierSet(each).contains(parsed, prereleases=True) for each in choices)
        except ValueError:
            return True


def _from_conda(versions: str) -> str:
    clauses = []
    for clause in filter(None, versions.split(",")):
        if match := _CONDA_CLAUSE.fullmatch(clause):
            operator, version, star = match.groups()
            is_prefix = operator == "=" or (star and operator in ("", "==", "!="))
            operator = "==" if operator in ("", "=") else operator
            clauses.append(f"{operator}{version}.*" if is_prefix else operator + version)
    return ",".join(clauses)


def stated_in(
    installed: Sequence[Distribution],
    markers: Markers,
    has_binaries: Callable[[str], bool],
    is_platform: Callable[[str], bool],
) -> list[Stated]:
    """Those that apply and name a package of either sort, with the extras that were asked for."""

    def matters(name: str) -> bool:
        return has_binaries(name) or is_platform(name)

    by_name = {each.name: each for each in installed if not each.is_conda}
    found = [stated for each in installed if each.is_conda for stated in _of_conda(each, matters)]
    parsed = {each: list(_parsed(each, matters)) for each in by_name.values()}
    waiting = [(each, "") for each in parsed]
    for by, requirements in parsed.items():
        of_platform = [each for each in requirements if is_platform(canonicalize_name(each.name))]
        waiting += ((by, each) for each in _likely_extra(of_platform, markers, by_name))
    for by, extra in waiting:
        for requirement in parsed[by]:
            if not _applies(requirement, {**markers, "extra": extra}):
                continue
            name = canonicalize_name(requirement.name)
            found.append(Stated(by, name, str(requirement.specifier)))
            asked = {(by_name[name], each) for each in requirement.extras if name in by_name}
            waiting += asked.difference(waiting)
    return list(dict.fromkeys(found))


def _likely_extra(
    requirements: Sequence[Requirement], markers: Markers, installed: Mapping[str, Distribution]
) -> list[str]:
    """Nothing records which extra the user typed. One whose many packages are all here was it."""
    extras = {name for each in requirements for name in _EXTRA.findall(str(each.marker))}
    optional = [each for each in requirements if not _applies(each, {**markers, "extra": ""})]
    unmet = {}
    for extra in sorted(extras):
        own = [each for each in optional if _applies(each, {**markers, "extra": extra})]
        present = [(e, d) for e in own if (d := installed.get(canonicalize_name(e.name)))]
        if len(present) == len(own) and len({d for _, d in present}) >= _FEWEST_OF_AN_EXTRA:
            stated = ((Stated(d, e.name, str(e.specifier)), d.package.version) for e, d in present)
            unmet[extra] = sum(not each.allows(version) for each, version in stated)
    return sorted(unmet, key=unmet.__getitem__)[:1]


def only_elsewhere(
    package: Distribution, markers: Markers, matters: Callable[[str], bool]
) -> list[str]:
    """The names of what it requires on another platform, and not on this one."""
    return [
        each.name
        for each in _parsed(package, matters)
        if not _applies(each, {**markers, "extra": ""})
        and "platform" in str(each.marker)
        and "extra" not in str(each.marker)
    ]


def required_names(package: Distribution) -> Iterator[str]:
    """For any platform and any extra."""
    return (canonicalize_name(match[0]) for match in map(_NAME.match, package.requires) if match)


def _parsed(package: Distribution, matters: Callable[[str], bool]) -> Iterator[Requirement]:
    for line in package.requires:
        match = _NAME.match(line)
        if match and not package.is_conda and matters(canonicalize_name(match[0])):
            with suppress(ValueError, RecursionError):
                yield Requirement(line)


def _applies(requirement: Requirement, markers: Markers) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate(dict(markers))
    except (ValueError, KeyError):
        return False


def _of_conda(package: Distribution, matters: Callable[[str], bool]) -> Iterator[Stated]:
    for name, *rest in filter(None, map(str.split, package.requires)):
        if matters(name):
            versions, build = [*rest, "", ""][:2]
            yield Stated(package, name, versions, build)


def markers_for(python: str | None, machine: str | None, *, is_windows: bool) -> Markers:
    """What is not given is taken from the Python that runs gpuobj."""
    markers = {
        "sys_platform": "win32" if is_windows else "linux",
        "platform_system": "Windows" if is_windows else "Linux",
        "os_name": "nt" if is_windows else "posix",
    }
    if machine:
        is_x86 = machine == "x86-64"
        on_windows, elsewhere = ("AMD64", "x86_64") if is_x86 else ("ARM64", machine)
        markers["platform_machine"] = on_windows if is_windows else elsewhere
    if python:
        markers |= {"python_version": python, "python_full_version": f"{python}.99"}
    return markers
