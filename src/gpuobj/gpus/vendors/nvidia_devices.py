"""NVIDIA's GPUs in this computer, as nvidia-smi reports them."""

import os
from contextlib import suppress

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.devices import (
    CUDA_MASK,
    Device,
    Devices,
    NoAnswerError,
    run_query,
    unmasked,
    usable,
)
from gpuobj.gpus.drivers import parse_driver
from gpuobj.gpus.naming import product_named
from gpuobj.gpus.targets import parse_cuda
from gpuobj.model.errors import NotFoundError, RequestError
from gpuobj.system.programs import find_programs, search_path


def ask_nvidia_smi() -> Devices:
    try:
        return _ask_nvidia()
    except NoAnswerError as failure:
        raise NoAnswerError(f"nvidia-smi {failure}") from None


def _query(fields: str) -> tuple[list[list[str]], str]:
    tool = next(iter(find_programs("nvidia-smi", search_path())), None)
    output, complaint = run_query(tool, f"--query-gpu={fields}", "--format=csv,noheader")
    if "version mismatch" in (output + complaint).lower():
        raise NotFoundError(
            "nvidia-smi reports a driver/library version mismatch: the driver was updated, and the"
            " old one is still running, so no program can use the GPU. Restart the computer, and if"
            " that does not help, install the driver again"
        )
    lines = filter(str.strip, output.splitlines())
    return [[cell.strip() for cell in line.split(",")] for line in lines], complaint


def _ask_nvidia() -> Devices:
    rows, complaint = _query("name,compute_cap,driver_version")
    if not any(len(row) == 3 for row in rows):
        # Old drivers do not know `compute_cap`.
        rows, complaint = _query("name,driver_version")
        rows = [[row[0], "", row[1]] if len(row) == 2 else row for row in rows]
    devices = [Device(_nvidia_gpu(row), ", ".join(filter(None, row))) for row in rows]
    if not any(device.gpu for device in devices):
        unknown = [row[0] for row in rows if len(row) == 3]
        raise NoAnswerError(f"lists the unknown GPU {unknown[0]!r}" if unknown else complaint)
    mask = os.environ.get(CUDA_MASK, "")
    if "GPU-" in mask.upper():
        uuids = (row[0] for row in _query("uuid")[0])
        devices = [device._replace(uuid=next(uuids, "")) for device in devices]
    found = usable(unmasked(devices, CUDA_MASK))
    is_mixed = len({device.gpu.target for device in devices if device.gpu}) > 1
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if is_mixed and mask[:1].isdigit() and not by_bus and len(found.gpus) < len(devices):
        note = f"{CUDA_MASK} is read in nvidia-smi's order; CUDA may put the fastest GPU first"
        found = found._replace(notes=(*found.notes, note))
    for row in rows:
        with suppress(RequestError):
            return found._replace(driver=parse_driver(row[-1]))
    return found


def _nvidia_gpu(row: list[str]) -> Gpu | None:
    """The device's own capability decides; its name counts only where that is missing."""
    if len(row) != 3:
        return None
    product, target = product_named(row[0]), parse_cuda(row[1])
    if product and target in (None, product.target):
        return product
    return Gpu(row[0], target) if target else None
