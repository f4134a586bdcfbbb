"""The GPUs of this computer, as the vendors' tools report them."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu, features_of
from gpuobj.gpus.drivers import parse_driver
from gpuobj.gpus.naming import product_named, resolve_gpus
from gpuobj.gpus.rocm import Release, parse_rocm
from gpuobj.gpus.software import ANY_SOFTWARE, HipDevice, Software
from gpuobj.gpus.targets import AmdTarget, parse_amd, parse_cuda, split_list
from gpuobj.model.errors import NotFoundError, RequestError

AUTO = "auto"
_TIMEOUT_SECONDS = 20
_AMD_TOOLS = ("rocminfo", "amdgpu-arch", "offload-arch", "rocm_agent_enumerator", "hipInfo")
_AMD_TARGET = re.compile(r"\bgfx[0-9a-f]{3,4}(?![\w-])(?::[a-z]+[+-])*")
_CUDA_MASK, _HIP_MASK, _ROCR_MASK = (f"{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR"))
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


class Devices(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: int | None = None
    """The branch of the installed NVIDIA driver, where it was detected."""
    notes: tuple[str, ...] = ()
    """About devices that were passed over, or may have been mistaken."""
    rocm: Release | None = None
    """The system's release, where it was detected."""
    hip_devices: tuple[HipDevice, ...] = ()
    detected: tuple[Gpu, ...] = ()
    """Those of a selection that `auto` stands for."""

    def software(self, given: Software = ANY_SOFTWARE) -> Software:
        """What was detected, except where a version is given."""
        return given._replace(
            driver=given.driver or self.driver, system_rocm=self.rocm, hip_devices=self.hip_devices
        )


class _Device(NamedTuple):
    gpu: Gpu | None
    """None for one that failed or is not known, which still takes up its number."""
    description: str
    uuid: str = ""
    number: int = 0


class _NoAnswerError(Exception):
    """Why a tool gave no GPU."""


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


def with_override(gpu: Gpu) -> Gpu:
    """What the runtime would take this GPU for, in this environment."""
    if not isinstance(gpu.target, AmdTarget):
        return gpu
    try:
        return gpu._replace(target=_overridden(gpu.target, None))
    except _NoAnswerError:
        raise RequestError(_bad_override(_OVERRIDE)) from None


def visible_amd_gpus() -> tuple[Gpu, ...]:
    """Empty where no ROCm tool is installed, or none answers."""
    return _ask_amd_tools([]).gpus


def is_device(named: Gpu, device: Gpu) -> bool:
    """Whether a detected AMD device is of the named GPU's kind, whatever it is taken for."""
    product = product_named(device.name)
    own = product.target if product else parse_amd(device.name)
    theirs = {each.processor for each in (device.target, own) if isinstance(each, AmdTarget)}
    ours = named.target, with_override(named).target
    return any(isinstance(each, AmdTarget) and each.processor in theirs for each in ours)


def detect_gpus() -> Devices:
    """Ask nvidia-smi and the ROCm tools. Raises NotFoundError, saying why, if they find no GPU."""
    failures = []
    nvidia = Devices(())
    try:
        nvidia = _ask_nvidia()
    except _NoAnswerError as failure:
        failures.append(f"nvidia-smi {failure}")
    amd = _ask_amd_tools(failures)
    if nvidia.gpus or amd.gpus:
        return amd._replace(
            gpus=nvidia.gpus + amd.gpus, driver=nvidia.driver, notes=nvidia.notes + amd.notes
        )
    if len(failures) == 1:
        failures.append("no ROCm tool such as rocminfo is installed")
    raise NotFoundError(f"no GPU found: {'; '.join(failures)}. Name the GPU, such as h100")


def _ask_amd_tools(failures: list[str]) -> Devices:
    """The first answer. Why the tools before it gave none is added to `failures`."""
    for tool in filter(_find, _AMD_TOOLS):
        try:
            return _ask_amd(tool)
        except _NoAnswerError as failure:
            failures.append(f"{tool} {failure}")
    return Devices(())


def _rocm_path() -> str:
    return os.environ.get("ROCM_PATH") or "/opt/rocm"


def _find(tool: str) -> str | None:
    from gpuobj.system.programs import find_programs, search_path

    roots = _rocm_path(), os.environ.get("HIP_PATH", "")
    folders = [os.path.join(root, *inner, "bin") for root in roots for inner in ((), ("llvm",))]
    return next(iter(find_programs(tool, [*search_path(), *folders])), None)


def _run(tool: str, *arguments: str) -> tuple[str, str]:
    """What it printed, and what to say if that names no GPU. One bad device fails a whole run."""
    import subprocess

    path = _find(tool)
    if path is None:
        raise _NoAnswerError("is not installed")
    # Some of the tools honour the masks and some do not, so all are made to list every device.
    masks = _CUDA_MASK, _HIP_MASK, _ROCR_MASK
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            env={name: value for name, value in os.environ.items() if name not in masks},
        )
    except subprocess.TimeoutExpired:
        raise _NoAnswerError(f"did not answer in {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise _NoAnswerError(f"cannot be run: {error.strerror}") from None
    first_line = (done.stderr.strip() or done.stdout.strip()).partition("\n")[0]
    return done.stdout, f"failed with {first_line[:160]!r}" if done.returncode else "lists no GPU"


def _query(fields: str) -> tuple[list[list[str]], str]:
    output, complaint = _run("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader")
    lines = filter(str.strip, output.splitlines())
    return [[cell.strip() for cell in line.split(",")] for line in lines], complaint


def _ask_nvidia() -> Devices:
    rows, complaint = _query("name,compute_cap,driver_version")
    if not any(len(row) == 3 for row in rows):
        # Old drivers do not know `compute_cap`.
        rows, complaint = _query("name,driver_version")
        rows = [[row[0], "", row[1]] if len(row) == 2 else row for row in rows]
    devices = [_Device(_nvidia_gpu(row), ", ".join(filter(None, row))) for row in rows]
    if not any(device.gpu for device in devices):
        unknown = [row[0] for row in rows if len(row) == 3]
        raise _NoAnswerError(f"lists the unknown GPU {unknown[0]!r}" if unknown else complaint)
    mask = os.environ.get(_CUDA_MASK, "")
    if "GPU-" in mask.upper():
        uuids = (row[0] for row in _query("uuid")[0])
        devices = [device._replace(uuid=next(uuids, "")) for device in devices]
    found = _usable(_unmasked(devices, _CUDA_MASK))
    is_mixed = len({device.gpu.target for device in devices if device.gpu}) > 1
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if is_mixed and mask[:1].isdigit() and not by_bus and len(found.gpus) < len(devices):
        note = f"{_CUDA_MASK} is read in nvidia-smi's order; CUDA may put the fastest GPU first"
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


def _ask_amd(tool: str) -> Devices:
    output, complaint = _run(tool)
    devices = []
    # rocminfo prints one block per agent, in which the last mention carries the feature modes.
    # The other tools print one target per line.
    blocks = re.split(r"(?m)^\s*Agent \d+", output) if tool == "rocminfo" else output.splitlines()
    for block in blocks:
        mentions = _AMD_TARGET.findall(block)
        target = parse_amd(mentions[-1]) if mentions else None
        if target and target.processor != "gfx000":
            name = re.search(r"Marketing Name:[ \t]*(\S.*)", block)
            uuid = re.search(r"Uuid:[ \t]*(\S+)", block)
            node = re.search(r"Node:[ \t]*(\d+)", block)
            taken_for = _overridden(target, node[1] if node else None)
            gpu = Gpu(name[1].strip() if name else str(target), taken_for)
            devices.append(_Device(gpu, str(gpu), uuid[1] if uuid else ""))
    if not devices:
        raise _NoAnswerError(complaint)
    hip_mask = _HIP_MASK if _HIP_MASK in os.environ else _CUDA_MASK
    numbered = [each._replace(number=at) for at, each in enumerate(_unmasked(devices, _ROCR_MASK))]
    visible = _unmasked(numbered, hip_mask)
    found = _usable(visible)
    if tool != "rocminfo" and any(name.startswith(f"{_OVERRIDE}_") for name in os.environ):
        note = f"{tool} does not say which device {_OVERRIDE}_N is for; rocminfo does"
        found = found._replace(notes=(*found.notes, note))
    in_order = dict.fromkeys(HipDevice(each.number, each.gpu) for each in visible if each.gpu)
    return found._replace(rocm=_system_rocm(tool), hip_devices=tuple(in_order))


def _overridden(target: AmdTarget, node: str | None) -> AmdTarget:
    """What the runtime takes a device for. Tools that ask the kernel give its true processor."""
    variable = f"{_OVERRIDE}_{node}" if f"{_OVERRIDE}_{node}" in os.environ else _OVERRIDE
    value = os.environ.get(variable)
    if not value or sys.platform == "win32":
        return target
    version = re.fullmatch(r"(\d{1,2})\.(\d)\.(\d{1,2})", value.lstrip(), re.ASCII)
    if version is None:
        raise _NoAnswerError(f"lists GPUs, but {_bad_override(variable)}")
    processor = f"gfx{int(version[1])}{version[2]}{int(version[3]):x}"
    if processor == target.processor:
        return target
    features = features_of(processor) or []
    return AmdTarget(processor, tuple(mode for mode in target.features if mode[0] in features))


def _bad_override(variable: str) -> str:
    return f"{variable}={os.environ[variable][:40]!r} is not like 10.3.0"


def _system_rocm(tool: str) -> Release | None:
    """That of the installation which holds the tool, as several can lie side by side."""
    for root in (*Path(_find(tool) or "").resolve().parents, Path(_rocm_path())):
        with suppress(OSError, RequestError):
            return parse_rocm((root / ".info" / "version").read_text("ascii", "replace"))
    # A distribution's packages, and the SDK for Windows, have no such file.
    with suppress(_NoAnswerError, RequestError):
        return parse_rocm(_run("hipconfig", "--version")[0])
    return None


def _unmasked(devices: list[_Device], variable: str) -> list[_Device]:
    """As the runtimes read such a variable: numbers or UUIDs, up to the first that is neither."""
    if (mask := os.environ.get(variable)) is None:
        return devices
    kept = []
    for word in split_list(mask.upper()):
        named = [
            each for each in devices if word[:4] == "GPU-" and each.uuid.upper().startswith(word)
        ]
        if word.startswith("MIG-") or (word[:4] == "GPU-" and not any(d.uuid for d in devices)):
            return devices  # The tool does not say which device that is.
        if re.fullmatch("[0-9]{1,4}", word) and int(word) < len(devices):
            named = [devices[int(word)]]
        if not named:
            break
        kept += named
    if not kept:
        raise _NoAnswerError(f"lists only GPUs that {variable}={mask[:40]!r} hides")
    return kept


def _usable(devices: list[_Device]) -> Devices:
    gpus = tuple(dict.fromkeys(device.gpu for device in devices if device.gpu))
    passed_over = [device.description[:160] for device in devices if device.gpu is None]
    if not gpus:
        raise _NoAnswerError(f"gives {passed_over[0]!r} for the visible GPU")
    return Devices(gpus, None, tuple(f"a device is passed over: {text!r}" for text in passed_over))
