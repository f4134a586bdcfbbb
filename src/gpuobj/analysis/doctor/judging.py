"""Reads the records of an installation, and judges it package by package."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.doctor.answer import (
    DoctorAnswer,
    GpuDiagnosis,
    PackageDiagnosis,
    PackageFinding,
)
from gpuobj.analysis.doctor.completing import completed, completed_index
from gpuobj.analysis.doctor.diagnosis import Case, diagnose
from gpuobj.analysis.doctor.environment import Environment, environments
from gpuobj.analysis.doctor.finding import System
from gpuobj.analysis.doctor.homes import Homes
from gpuobj.analysis.doctor.installation import Installation
from gpuobj.analysis.doctor.ordering import in_order
from gpuobj.analysis.doctor.package import Package
from gpuobj.analysis.doctor.place import Place
from gpuobj.analysis.doctor.presence import Presence
from gpuobj.analysis.doctor.together import reconcile
from gpuobj.analysis.index.opening import named_paths, open_inventory
from gpuobj.engine.index_marker import index_among
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input
from gpuobj.formats.hosts.linkage import ARM
from gpuobj.gpus.catalogue import well_known_gpus
from gpuobj.gpus.detect import gpus_in_use
from gpuobj.gpus.devices import Devices
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.answers import file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.cached_reading import cached_inventory
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import with_moved_code_found
from gpuobj.inventory.reading import Inventory
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.scope import RecordScope, code_of_vendors
from gpuobj.inventory.system_rocm import with_system_rocm
from gpuobj.model.errors import NotFoundError
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits
from gpuobj.model.options import Words
from gpuobj.model.wording import listed
from gpuobj.packages.names import PackageName
from gpuobj.system.files import Roots

if TYPE_CHECKING:
    from gpuobj.analysis.doctor.plan import Planned

_CPUS = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": ARM, "arm64": ARM}


class Asked(NamedTuple):
    devices: Devices
    software: Software
    package: str | None
    depth: int | None
    ignore: Words

    @classmethod
    def of(
        cls,
        gpus: Words | None,
        software: Software,
        *,
        package: str | None = None,
        depth: int | None = None,
        ignore: Words = (),
    ) -> Self:
        devices = gpus_in_use("auto" if gpus is None else gpus)
        return cls(devices, devices.software(software).under_variables(), package, depth, ignore)


def judge(
    place: Place, plan: "Planned | None", asked: Asked, options: ReadOptions, *, cache: bool
) -> DoctorAnswer:
    devices, surveyed = asked.devices, well_known_gpus() if asked.package else []
    gpus = (*devices.gpus, *surveyed)
    vendors, candidates = code_of_vendors(g.vendor for g in gpus), Candidates(gpus, asked.software)
    scope = RecordScope("kernels", vendors, "of-all", whole=candidates, is_for_verdict=True)
    roots = named_paths(place.inputs)
    ignored, index = Ignored(asked.ignore, roots), index_among(place.inputs)
    is_on_disk = index is None and (not plan or plan.is_for_this_computer)
    presence = Presence(Roots(options.get("roots")), ignored.keeps, is_on_disk=is_on_disk)
    is_this_computer = is_on_disk and set(devices.gpus) <= set(devices.detected)
    cpu = _CPUS.get(platform.machine().lower()) if is_this_computer and place.interpreters else None

    def read(inputs: list[Input]) -> AbstractContextManager[Inventory]:
        reader = partial(cached_inventory, cache=cache)
        return open_inventory(inputs, scope, options, ignored.keeps, reader)

    with read(place.inputs) as inventory:
        records: Iterable[FileRecord]
        tracker = inventory.tracker
        if index is None:
            place, records = completed(place, inventory, read, ignored.keeps, options)
        else:
            records = completed_index(index, inventory.records, ignored.keeps, options)
        if plan:
            from gpuobj.analysis.doctor.planned import Install

            laid = Install(plan.wheels, plan.site, presence).over(records, tracker)
            records = (each for each in laid if ignored.keeps(each.path.shown))
        whole = Installation(records, Homes(place.interpreters), presence, roots, asked.depth)
    raise_if_nothing_read(tracker)
    software = with_system_rocm(asked.software, whole.files, tracker)
    found = environments(whole, software, options.get("limits") or Limits())
    only = _named(asked.package, whole.packages) if asked.package else None
    diagnoses = [_on_gpu(found, System(gpu, software, cpu), only) for gpu in devices.gpus]
    if plan and not only:
        for each in diagnoses:
            _add_not_judged(each, plan.not_judged)
    statuses = [file for file in file_statuses(tracker) if ignored.keeps(file.path)]
    return DoctorAnswer(
        passed=all(diagnoses),
        gpus=diagnoses,
        environment=place.chosen,
        driver=software.driver,
        rocm=spelled(software.rocm) if software.rocm else None,
        files=with_moved_code_found(statuses, whole.files),
        counts=file_counts(tracker),
        limitations=[
            *ignored.unmatched(),
            *tracker.notes,
            *(limitation("not-recorded", note) for note in devices.notes),
        ],
        examined=named_paths(place.inputs),
        supports=[_on_gpu(found, System(gpu, ANY_SOFTWARE), only) for gpu in surveyed],
        downloaded_bytes=plan.downloaded_bytes if plan else None,
    )


def _add_not_judged(gpu: GpuDiagnosis, reasons: dict[str, str]) -> None:
    remedy = "install it, and run doctor on the environment"
    for name, why in reasons.items():
        said: dict[str, Any] = {"status": "warn", "code": "not-judged", "remedy": remedy}
        said |= {"reason": f"{name} {why}", "command": None, "files": []}
        row = PackageDiagnosis(name=name, version=None, findings=[PackageFinding(**said)], **said)
        gpu.packages.insert(sum(each.status != "ok" for each in gpu.packages), row)
    if reasons and gpu.status == "ok":
        gpu.status = "warn"
    elif reasons and gpu.reason:
        gpu.reason += " that was judged"


def _named(name: str, packages: Sequence[Package]) -> list[Package]:
    def names_of(package: Package) -> set[str]:
        spellings = (package.name, *(each.name for each in package.distributions))
        return {PackageName(each).canonical for each in spellings}

    if found := [each for each in packages if PackageName(name).canonical in names_of(each)]:
        return found
    from difflib import get_close_matches

    close = get_close_matches(name, {each.name for each in packages})
    hint = f"; did you mean {listed(close)}?" if close else ""
    raise NotFoundError(f"there is no package {name!r} here{hint}")


def _on_gpu(
    found: Sequence[Environment], system: System, only: Sequence[Package] | None
) -> GpuDiagnosis:
    gpu, cases = system.gpu, list[Case]()
    for environment in found:
        own = [diagnose(each, environment, system) for each in environment.packages]
        reconcile(own, system)
        cases += (each for each in own if only is None or each.package in only)
    rows = in_order(cases)
    images = {image for each in cases for image in each.images}
    if any(row.status == "fail" and row.code in ("no-code", "other-vendor") for row in rows):
        images = set()
    oldest = vendor_of(gpu).oldest_software(gpu, images) if images else ANY_SOFTWARE
    is_idle = all(row.code == "version" and not any(c.code for c in cases) for row in rows)
    place = "any package" if only is None else only[0].name
    return GpuDiagnosis(
        gpu=gpu.name,
        target=str(gpu.target),
        status="fail" if is_idle else rows[0].status,
        packages=rows,
        reason=f"nothing that can use this GPU was found in {place}" if is_idle else None,
        min_driver=oldest.driver,
        min_rocm=spelled(oldest.rocm) if oldest.rocm else None,
    )
