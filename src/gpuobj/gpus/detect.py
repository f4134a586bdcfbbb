"""The GPUs that some names stand for, among which `auto` is for those of this computer."""

from collections.abc import Iterable
from functools import reduce

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.devices import Devices, NoAnswerError
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.gpus.targets import split_list
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.model.errors import NotFoundError, RequestError

AUTO = "auto"


def select_gpus(values: str | Iterable[str]) -> Devices:
    """Like `resolve_gpus`, and `auto` stands for the GPUs of this computer."""
    gpus: list[Gpu] = []
    detected = Devices(())
    for value in split_list(values):
        if value.lower() == AUTO:
            detected = detected if detected.gpus else detect_gpus()
            gpus += detected.gpus
        else:
            gpus += resolve_gpus(value)
    if not gpus:
        raise RequestError("no GPU is named; give one such as h100, sm_90, gfx942 or auto")
    return detected._replace(gpus=tuple(dict.fromkeys(gpus)), detected=detected.gpus)


def gpus_in_use(values: str | Iterable[str]) -> Devices:
    """Like `select_gpus`, for programs that this shell starts.

    They take a GPU for what the variables say, and prefer a discrete one to an integrated one.
    """
    devices = select_gpus(values)
    integrated = [gpu for gpu in devices.detected if vendor_of(gpu).is_integrated(gpu)]
    idle = integrated if len(integrated) < len(devices.detected) else []
    notes = [f"the integrated {gpu} is left out, beside a discrete GPU" for gpu in idle]
    gpus = []
    for gpu in (each for each in devices.gpus if each not in idle):
        gpus.append(gpu if gpu in devices.detected else vendor_of(gpu).under_variables(gpu))
        if gpus[-1] != gpu:
            notes.append(f"a variable in this shell makes {gpu} load code for {gpus[-1].target}")
    return devices._replace(gpus=tuple(gpus), notes=(*devices.notes, *notes))


def detect_gpus() -> Devices:
    """Asks every vendor's tools. Raises NotFoundError, saying why, if they find no GPU."""
    answers, failures = [], []
    for vendor in VENDORS.values():
        try:
            answers.append(vendor.detect())
        except NoAnswerError as failure:
            failures.append(str(failure))
    if not answers:
        raise NotFoundError(f"no GPU found: {'; '.join(failures)}. Name the GPU, such as h100")
    found = reduce(Devices.joined, answers)
    idle = (g for g in found.gpus if vendor_of(g).comes_with_cpus and vendor_of(g).is_integrated(g))
    unused = set(idle)
    return found._replace(gpus=tuple(g for g in found.gpus if g not in unused) or found.gpus)
