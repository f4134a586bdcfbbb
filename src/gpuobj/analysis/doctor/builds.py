"""Builds that lie side by side, such as `libfoo_cuda118.so` and `libfoo_rocm64.so`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.kinds import Maker
from gpuobj.model.paths import NestedPath

_LABEL = re.compile(
    r"(?<![a-z])(cuda|cu|rocm|hip|xpu|sm|gfx)[-_]?v?(\d+(?:\.\d+)?)(?:[a-fx](?![a-z]))?",
    re.IGNORECASE,
)
_PLATFORMS = {label: vendor.maker for vendor in VENDORS.values() for label in vendor.build_labels}
_BACK_END = re.compile(r"(?i)(?:\w+_)?(?:cuda|rocm|hip|vulkan|opencl)(?:[-_]?[a-z]*\d[\d._]*)?")
Version = tuple[int, int | None]


class Build(NamedTuple):
    label: str
    paths: frozenset[NestedPath]

    @property
    def platform(self) -> tuple[Maker, Version] | None:
        """What its label says that it was built with."""
        match = _LABEL.match(self.label)
        vendor = _PLATFORMS.get(match[1].lower()) if match else None
        if match is None or vendor is None:
            return None
        major, dot, minor = match[2].partition(".")
        if not dot:
            digits = 2 if major.startswith("1") else 1
            major, minor = major[:digits], major[digits:]
        return vendor, (int(major), int(minor) if minor else None)


def side_by_side(paths: Iterable[NestedPath]) -> list[list[Build]]:
    """The sets of builds of which a program loads one. Their paths differ only in a label."""
    paths = list(paths)
    alike: dict[str, dict[tuple[str, ...], NestedPath]] = {}
    for path in paths:
        if labels := tuple(match[0] for match in _LABEL.finditer(str(path))):
            alike.setdefault(_LABEL.sub("*", str(path)), {})[labels] = path
    sets: dict[frozenset[str], dict[str, set[NestedPath]]] = {}
    for variants in (each for each in alike.values() if len(each) > 1):
        differing = [len(set(column)) > 1 for column in zip(*variants, strict=False)]
        named = {
            " ".join(
                word for word, differs in zip(labels, differing, strict=False) if differs
            ): path
            for labels, path in variants.items()
        }
        for label, path in named.items():
            found = sets.setdefault(frozenset(named), {}).setdefault(label, set())
            found.add(path)
            # A folder with the label in its name also holds what the other folders lack.
            if label in path.folder.name:
                found.update(each for each in paths if each.folder == path.folder)
    return [
        [Build(label, frozenset(found)) for label, found in each.items()] for each in sets.values()
    ]


def back_end_folders(folders: Iterable[NestedPath]) -> set[NestedPath]:
    """Those that lie side by side with names such as `cuda_v12`, `cuda_v13` and `rocm`."""
    named = {each for each in set(folders) if _BACK_END.fullmatch(each.name)}
    parents = Counter(each.folder for each in named)
    return {each for each in named if parents[each.folder] > 1}


def matching(builds: list[Build], vendor: Maker, installed: Collection[Version]) -> list[Build]:
    """For each runtime, the build of its version, else the nearest of its major version."""
    found = []
    for major, minor in installed:
        versions = [
            (platform[1][1] or 0, build)
            for build in builds
            if (platform := build.platform) and platform[0] == vendor and platform[1][0] == major
        ]
        if minor is None:
            found += [build for _, build in versions]
        elif versions:
            found.append(min(versions, key=lambda each: (each[0] > minor, abs(each[0] - minor)))[1])
    return found
