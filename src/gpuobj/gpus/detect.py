"""The GPUs that some names stand for, among which `auto` is for those of this computer."""

from collections.abc import Iterable
from functools import reduce

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.devices import Devices, NoAnswerError
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.gpus.targets import split_list
from gpuobj.gpus.vendors import VENDORS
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
    return reduce(Devices.joined, answers)
