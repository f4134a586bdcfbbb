"""`doctor`: reads the records of an installation, and judges it package by package."""

from __future__ import annotations

from typing import Annotated, Unpack

from gpuobj.analysis.check.ignoring import Ignored
from gpuobj.analysis.doctor import this_computer
from gpuobj.analysis.doctor.answer import DoctorAnswer, GpuDiagnosis, Status
from gpuobj.analysis.doctor.diagnosis import System, diagnose
from gpuobj.analysis.doctor.installation import Installation
from gpuobj.analysis.doctor.ordering import in_order
from gpuobj.analysis.index.opening import named_paths, open_inventory
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.inventory.answers import file_counts, file_statuses, raise_if_nothing_read
from gpuobj.inventory.candidates import Candidates
from gpuobj.inventory.code_files import with_moved_code_found
from gpuobj.inventory.keywords import GPU_NAMES, Driver, ForwardCompat, Ignore, Rocm
from gpuobj.inventory.scope import RecordScope, code_of_vendors
from gpuobj.inventory.system_rocm import with_system_rocm
from gpuobj.model.errors import RequestError
from gpuobj.model.limitations import limitation
from gpuobj.model.options import Option, Words
from gpuobj.system.files import shown_path


def doctor(
    inputs: Inputs | None = None,
    *,
    gpus: Annotated[
        Words | None, Option(f"The GPUs, {GPU_NAMES}. By default, this computer's.", "NAME")
    ] = None,
    driver: Driver = None,
    rocm: Rocm = None,
    forward_compat: ForwardCompat = False,
    depth: Annotated[
        int | None,
        Option(
            "Group files of no package by this many folders, as 2 does for name/version/lib.", "N"
        ),
    ] = None,
    ignore: Ignore = (),
    **options: Unpack[ReadOptions],
) -> DoctorAnswer:
    """Whether each package in `inputs` works on each of `gpus`, and what to replace if not.

    By default, the active virtual or conda environment is examined for this computer's GPUs and
    driver. Files of no package are grouped by their folder or, with `depth`, by that many folders
    below the input. An index may take the place of the inputs. Nothing is imported or run.
    """
    if depth is not None and not 0 <= depth <= 1000:
        raise RequestError(f"the depth is a number of folders from 0 to 1000, not {depth}")
    software = Software.of(driver, rocm, forward_compat=forward_compat)
    environment = this_computer.active_environment() if inputs is None else None
    listed = as_list(environment or () if inputs is None else inputs)
    if not listed:
        raise RequestError("no input is given")
    devices = select_gpus("auto" if gpus is None else gpus)
    software = devices.software(software)
    roots = named_paths(listed)
    ignored, vendors = Ignored(ignore, roots), code_of_vendors(gpu.vendor for gpu in devices.gpus)
    scope = RecordScope(
        "kernels",
        vendors,
        "of-all",
        whole=Candidates(devices.gpus, software),
        is_for_verdict=True,
    )
    with open_inventory(listed, scope, options, ignored.keeps) as (records, tracker):
        whole = Installation(records, roots, depth)
    raise_if_nothing_read(tracker)
    software = with_system_rocm(software, whole.files, tracker)
    systems = [System(gpu, software) for gpu in devices.gpus]
    if environment:
        cpu = this_computer.cpu() if gpus is None else None
        systems = [
            each._replace(cpu=cpu, has_library=this_computer.has_library) for each in systems
        ]
    found = [_on_gpu(whole, system) for system in systems]
    statuses = [file for file in file_statuses(tracker) if ignored.keeps(file.path)]
    return DoctorAnswer(
        passed=all(each.status != "fail" for each in found),
        gpus=found,
        environment=environment and shown_path(environment),
        driver=software.driver,
        rocm=spelled(software.rocm) if software.rocm else None,
        files=with_moved_code_found(statuses, whole.files),
        counts=file_counts(tracker),
        limitations=[
            *ignored.unmatched(),
            *tracker.notes,
            *(limitation("not-recorded", n) for n in devices.notes),
        ],
    )


def _on_gpu(whole: Installation, system: System) -> GpuDiagnosis:
    rows = ((package, diagnose(package, whole, system)) for package in whole.packages)
    packages = in_order([(package, row) for package, row in rows if row], whole)
    status: Status = packages[0].status if packages else "ok"
    gpu = system.gpu
    return GpuDiagnosis(gpu=gpu.name, target=str(gpu.target), status=status, packages=packages)
