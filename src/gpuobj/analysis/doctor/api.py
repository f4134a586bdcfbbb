"""`doctor`: reads the records of an installation, and judges it package by package."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Unpack

from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.doctor.answer import DoctorAnswer, GpuDiagnosis
from gpuobj.analysis.doctor.diagnosis import Case, diagnose
from gpuobj.analysis.doctor.environment import Environment, environments
from gpuobj.analysis.doctor.finding import System
from gpuobj.analysis.doctor.homes import Homes
from gpuobj.analysis.doctor.installation import Installation
from gpuobj.analysis.doctor.ordering import in_order
from gpuobj.analysis.doctor.package import Package
from gpuobj.analysis.doctor.place import place_of
from gpuobj.analysis.doctor.presence import Presence
from gpuobj.analysis.doctor.together import reconcile
from gpuobj.analysis.index.opening import named_paths, open_inventory
from gpuobj.engine.index_marker import index_among
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs
from gpuobj.formats.hosts.linkage import ARM
from gpuobj.gpus.catalogue import well_known_gpus
from gpuobj.gpus.detect import gpus_in_use
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.answers import file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.cached_reading import cached_inventory
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import with_moved_code_found
from gpuobj.inventory.keywords import GPU_NAMES, Driver, ForwardCompat, Ignore, Rocm
from gpuobj.inventory.scope import RecordScope, code_of_vendors
from gpuobj.inventory.system_rocm import with_system_rocm
from gpuobj.model.errors import NotFoundError, RequestError
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits
from gpuobj.model.options import Option, Words
from gpuobj.model.wording import listed
from gpuobj.packages.names import PackageName
from gpuobj.system.files import Roots

_CPUS = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": ARM, "arm64": ARM}


def doctor(
    inputs: Inputs | None = None,
    *,
    gpus: Annotated[
        Words | None, Option(f"The GPUs, {GPU_NAMES}. By default, this computer's.", "NAME")
    ] = None,
    driver: Driver = None,
    rocm: Rocm = None,
    forward_compat: ForwardCompat = False,
    python: Annotated[
        str | None, Option("Examine what this Python would import. It is not run.", "EXE")
    ] = None,
    package: Annotated[
        str | None,
        Option("Explain only this package, with the GPUs and drivers that it supports.", "NAME"),
    ] = None,
    depth: Annotated[
        int | None,
        Option(
            "Group files of no package by this many folders, as 2 does for name/version/lib.", "N"
        ),
    ] = None,
    ignore: Ignore = (),
    cache: Annotated[
        bool, Option("Keep what was read of each file in the user's cache folder.", writes=True)
    ] = True,
    **options: Unpack[ReadOptions],
) -> DoctorAnswer:
    """Whether each package in `inputs` loads and works on each of `gpus`, and what mends it.

    By default, the active environment, else `.venv`, else the `python` on the PATH is examined, for
    this computer's GPUs and driver. Files of no package are grouped by their folder or, with
    `depth`, by that many folders below the input. An index may take the place of the inputs.
    Nothing is imported or run.
    """
    if depth is not None and not 0 <= depth <= 1000:
        raise RequestError(f"the depth is a number of folders from 0 to 1000, not {depth}")
    software = Software.of(driver, rocm, forward_compat=forward_compat)
    allowed = Roots(options.get("roots"))
    place = place_of(inputs, python, allowed)
    devices = gpus_in_use("auto" if gpus is None else gpus)
    software = devices.software(software).under_variables()
    surveyed = well_known_gpus() if package else []
    asked = (*devices.gpus, *surveyed)
    vendors = code_of_vendors(gpu.vendor for gpu in asked)
    scope = RecordScope(
        "kernels", vendors, "of-all", whole=Candidates(asked, software), is_for_verdict=True
    )
    roots = named_paths(place.inputs)
    ignored, read = Ignored(ignore, roots), partial(cached_inventory, cache=cache)
    presence = Presence(allowed, ignored.keeps, is_on_disk=index_among(place.inputs) is None)
    with open_inventory(place.inputs, scope, options, ignored.keeps, read) as (records, tracker):
        whole = Installation(records, Homes(place.interpreters), presence, roots, depth)
    raise_if_nothing_read(tracker)
    software = with_system_rocm(software, whole.files, tracker)
    found = environments(whole, software, options.get("limits") or Limits())
    only = _named(package, whole.packages) if package else None
    is_this_computer = gpus is None and place.interpreters
    cpu = _CPUS.get(platform.machine().lower()) if is_this_computer else None
    diagnoses = [_on_gpu(found, System(gpu, software, cpu), only) for gpu in devices.gpus]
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
            *(limitation("not-recorded", n) for n in devices.notes),
        ],
        examined=roots,
        supports=[_on_gpu(found, System(gpu, ANY_SOFTWARE), only) for gpu in surveyed],
    )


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
        reconcile(own, gpu)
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
