"""AMD's GPUs in this computer, as ROCm's tools report them and as its runtime takes them."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from gpuobj.gpus.catalogue import Gpu, features_of
from gpuobj.gpus.devices import (
    CUDA_MASK,
    Device,
    Devices,
    NoAnswerError,
    run_query,
    unmasked,
    usable,
)
from gpuobj.gpus.naming import product_named
from gpuobj.gpus.rocm import Release, parse_rocm
from gpuobj.gpus.software import HipDevice
from gpuobj.gpus.targets import AmdTarget, parse_amd
from gpuobj.model.errors import RequestError
from gpuobj.system.programs import find_programs, search_path

_TOOLS = ("rocminfo", "amdgpu-arch", "offload-arch", "rocm_agent_enumerator", "hipInfo")
_AMD_TARGET = re.compile(r"\bgfx[0-9a-f]{3,4}(?![\w-])(?::[a-z]+[+-])*")
_HIP_MASK, _ROCR_MASK = "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def ask_rocm_tools() -> Devices:
    """The first answer."""
    failures = []
    for tool in filter(_find, _TOOLS):
        try:
            return _ask_amd(tool)
        except NoAnswerError as failure:
            failures.append(f"{tool} {failure}")
    raise NoAnswerError("; ".join(failures) or "no ROCm tool such as rocminfo is installed")


def with_override(gpu: Gpu) -> Gpu:
    """What the runtime would take this GPU for, in this environment."""
    if not isinstance(gpu.target, AmdTarget):
        return gpu
    try:
        return gpu._replace(target=_overridden(gpu.target, None))
    except NoAnswerError:
        raise RequestError(_bad_override(_OVERRIDE)) from None


def is_device(named: Gpu, device: Gpu) -> bool:
    """Whether a detected AMD device is of the named GPU's kind, whatever it is taken for."""
    product = product_named(device.name)
    own = product.target if product else parse_amd(device.name)
    theirs = {each.processor for each in (device.target, own) if isinstance(each, AmdTarget)}
    ours = named.target, with_override(named).target
    return any(isinstance(each, AmdTarget) and each.processor in theirs for each in ours)


def _rocm_path() -> str:
    return os.environ.get("ROCM_PATH") or "/opt/rocm"


def _find(tool: str) -> str | None:
    roots = _rocm_path(), os.environ.get("HIP_PATH", "")
    folders = [os.path.join(root, *inner, "bin") for root in roots for inner in ((), ("llvm",))]
    return next(iter(find_programs(tool, [*search_path(), *folders])), None)


def _ask_amd(tool: str) -> Devices:
    output, complaint = run_query(_find(tool))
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
            devices.append(Device(gpu, str(gpu), uuid[1] if uuid else ""))
    if not devices:
        raise NoAnswerError(complaint)
    hip_mask = _HIP_MASK if _HIP_MASK in os.environ else CUDA_MASK
    numbered = [each._replace(number=at) for at, each in enumerate(unmasked(devices, _ROCR_MASK))]
    visible = unmasked(numbered, hip_mask)
    found = usable(visible)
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
        raise NoAnswerError(f"lists GPUs, but {_bad_override(variable)}")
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
    with suppress(NoAnswerError, RequestError):
        return parse_rocm(run_query(_find("hipconfig"), "--version")[0])
    return None
