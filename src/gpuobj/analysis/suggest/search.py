"""Finds the newest release that works, with few downloads.

Releases drop old GPUs and add new ones, so those that work form one stretch of the list. The search
doubles its step until it is no longer too new, and then halves the distance.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from gpuobj.analysis.doctor.answer import WORST_FIRST, DoctorAnswer, Status
from gpuobj.analysis.doctor.judging import Asked, judge
from gpuobj.analysis.doctor.place import Place
from gpuobj.analysis.doctor.plan import Planned, planned
from gpuobj.analysis.doctor.planned import WheelReader
from gpuobj.analysis.suggest.answer import Suggestion, TriedRelease
from gpuobj.engine.request import ReadOptions
from gpuobj.gpus import drivers
from gpuobj.gpus.targets import Target, parse_target
from gpuobj.model.errors import NotFoundError, RequestError
from gpuobj.packages.commands import Installer
from gpuobj.remote.addresses import without_secrets
from gpuobj.remote.requirement_files import Requirements
from gpuobj.remote.resolving import Resolution
from gpuobj.remote.wheels import Wheel

Outcome = Literal["works", "too new", "too old"]
_OF_ITS_CODE = ("no-code", "other-vendor", "driver", "runtime", "wrong-cpu", "compiler")
_CUDA_IN_NAME = re.compile(r"nvidia-.*-cu(\d\d)")
_UNRESOLVABLE = "No solution found"


class Search:
    def __init__(self, name: str, reader: WheelReader, asked: Asked, options: ReadOptions) -> None:
        self._wanted = _requirement(name)
        self._name = str(canonicalize_name(self._wanted.name))
        self._reader, self._asked, self._options = reader, asked, options
        self._tried: dict[Version, TriedRelease] = {}
        self._candidates: list[tuple[Version, Resolution]] = []
        self._outcomes: dict[int, Outcome] = {}
        self._remaining = self._not_ruled_out()

    def suggestion(self) -> Suggestion:
        version = self._newest_that_works()
        tool = "uv" if self._reader.resolver.indexes.is_of_uv else "pip"
        command = Installer(tool).install(self._pinned(version)) if version else None
        tried = [self._tried[each] for each in sorted(self._tried, reverse=True)]
        shown = str(version) if version else None
        return Suggestion(self._name, shown, command, tried, self._reader.meter.done)

    def _pinned(self, version: Version) -> str:
        extras = f"[{','.join(sorted(self._wanted.extras))}]" if self._wanted.extras else ""
        return f"{self._name}{extras}=={version}"

    def _newest_that_works(self) -> Version | None:
        start = 0
        while (at := self._first_not_too_new(start)) is not None and self._outcomes[at] == "works":
            version, resolution = self._candidates[at]
            if self._judged(version, planned(self._reader, resolution)).passed:
                return version
            start = at + 1
        return None

    def _first_not_too_new(self, start: int) -> int | None:
        too_new, step = start - 1, 1
        while self._outcome(end := self._within(too_new + step)) == "too new" and end > too_new:
            too_new, step = end, step if too_new < start else 2 * step
        if end <= too_new:
            return None
        while end - too_new > 1:
            middle = (too_new + end) // 2
            too_new, end = (
                (middle, end) if self._outcome(middle) == "too new" else (too_new, middle)
            )
        return end

    def _within(self, at: int) -> int:
        """That position among the candidates, or the last."""
        while len(self._candidates) <= at and (found := next(self._remaining, None)):
            self._candidates.append(found)
        return min(at, len(self._candidates) - 1)

    def _outcome(self, at: int) -> Outcome:
        if at < 0:
            return "too new"
        if at not in self._outcomes:
            self._outcomes[at] = self._try(*self._candidates[at])
        return self._outcomes[at]

    def _try(self, version: Version, resolution: Resolution) -> Outcome:
        """Its own wheel is a small part of the download, and decides if it has code."""
        own = [each for each in resolution.wheels if _name_and_version(each)[0] == self._name]
        plan = planned(self._reader, Resolution(own, {}))
        rows = (row for gpu in self._judge(plan).gpus for row in gpu.packages)
        failures = (each for row in rows for each in row.findings if not each)
        if failure := next((each.reason for each in failures if each.code in _OF_ITS_CODE), None):
            self._note(version, "fail", failure)
        elif any(_targets(plan)):
            self._note(version, "ok", "its own wheel has the code; the rest was not judged")
            return "works"
        elif self._judged(version, plan := planned(self._reader, resolution)).passed:
            return "works"
        gpus, targets = self._asked.devices.gpus, list(_targets(plan))
        is_old = targets and any(all(g.target.is_newer_than(t) for t in targets) for g in gpus)
        return "too old" if is_old else "too new"

    def _judge(self, plan: Planned) -> DoctorAnswer:
        return judge(Place([], []), plan, self._asked, self._options, cache=False)

    def _judged(self, version: Version, plan: Planned) -> DoctorAnswer:
        answer = self._judge(plan)
        worst = min(answer.gpus, key=lambda each: WORST_FIRST.index(each.status))
        rows = [each for each in worst.packages if each.status == worst.status]
        own = [each for each in rows if each.name == self._name]
        self._note(version, worst.status, worst.reason or (own or rows)[0].reason)
        return answer

    def _note(self, version: Version, status: Status | Literal["ruled-out"], reason: str) -> None:
        self._tried[version] = TriedRelease(str(version), status, reason)

    def _not_ruled_out(self) -> Iterator[tuple[Version, Resolution]]:
        resolver = self._reader.resolver
        offers = resolver.offers.of(self._wanted)
        if not any(each.has_wheel for each in offers):
            # uv says whether that is for want of the package, the network or a login.
            found = resolver.resolve(Requirements([str(self._wanted)]))
            why = found.not_judged.get(self._name, "has no release for this Python and platform")
            raise NotFoundError(f"{self._name} {why}")
        for offer in offers:
            if not offer.has_wheel:
                self._note(offer.version, "ruled-out", "it has no wheel")
                continue
            try:
                found = resolver.resolve(Requirements([self._pinned(offer.version)]))
            except NotFoundError as error:
                if _UNRESOLVABLE not in error.message:
                    raise
                self._note(offer.version, "ruled-out", "its requirements cannot be met")
                continue
            if reason := self._against(found.wheels):
                self._note(offer.version, "ruled-out", reason)
            else:
                yield offer.version, found

    def _against(self, wheels: Sequence[Wheel]) -> str | None:
        """The CUDA release that it requires can rule a release out, and never in."""
        majors = {major for each in wheels if (major := _cuda_major(*_name_and_version(each)))}
        if not majors:
            return None
        major, driver = min(majors), self._asked.software.driver
        for gpu in self._asked.devices.gpus:
            if major > (drivers.last_toolkit(gpu.target) or major):
                return f"it requires CUDA {major}, which has no {gpu.generation}"
        if driver and major > (drivers.newest_toolkit(driver) or 0):
            return f"it requires CUDA {major}, for which driver {driver} is too old"
        return None


def _requirement(name: str) -> Requirement:
    """An address names one file, and so leaves nothing to search."""
    with suppress(InvalidRequirement):
        if not (wanted := Requirement(name)).url:
            return wanted
    raise RequestError(f"{without_secrets(name)!r} is not the name of a package")


def _name_and_version(wheel: Wheel) -> tuple[str, Version]:
    name, version, *_ = parse_wheel_filename(wheel.file_name)
    return name, version


def _cuda_major(name: str, version: Version) -> int | None:
    match = _CUDA_IN_NAME.fullmatch(name)
    return int(match[1]) if match else version.major if name == "nvidia-cuda-runtime" else None


def _targets(plan: Planned) -> Iterator[Target]:
    rows = (row for wheel in plan.wheels for record in wheel.records for row in record.objects)
    return filter(None, (parse_target(row.target) for row in rows if row.target))
