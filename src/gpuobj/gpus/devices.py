"""The GPUs of this computer, and what asking any vendor's tools for them takes."""

import os
import re
import subprocess
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.rocm import Release
from gpuobj.gpus.software import ANY_SOFTWARE, HipDevice, Software
from gpuobj.gpus.targets import split_list

_TIMEOUT_SECONDS = 20
CUDA_MASK = "CUDA_VISIBLE_DEVICES"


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

    def joined(self, other: "Devices") -> "Devices":
        return Devices(
            self.gpus + other.gpus,
            self.driver or other.driver,
            self.notes + other.notes,
            self.rocm or other.rocm,
            self.hip_devices + other.hip_devices,
        )

    def software(self, given: Software = ANY_SOFTWARE) -> Software:
        """What was detected, except where a version is given."""
        given = given.under_variables() if self.detected else given
        return given._replace(
            driver=given.driver or self.driver, system_rocm=self.rocm, hip_devices=self.hip_devices
        )


class Device(NamedTuple):
    gpu: Gpu | None
    """None for one that failed or is not known, which still takes up its number."""
    description: str
    uuid: str = ""
    number: int = 0


class NoAnswerError(Exception):
    """Why a tool gave no GPU."""


def run_query(path: str | None, *arguments: str) -> tuple[str, str]:
    """What it printed, and what to say if that names no GPU. One bad device fails a whole run."""
    if path is None:
        raise NoAnswerError("is not installed")
    # Some of the tools honour the masks and some do not, so all are made to list every device.
    env = {name: os.environ[name] for name in os.environ if not name.endswith("_VISIBLE_DEVICES")}
    try:
        done = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            env=env,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"did not answer in {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise NoAnswerError(f"cannot be run: {error.strerror}") from None
    first_line = (done.stderr.strip() or done.stdout.strip()).partition("\n")[0]
    return done.stdout, f"failed with {first_line[:160]!r}" if done.returncode else "lists no GPU"


def unmasked(devices: list[Device], variable: str) -> list[Device]:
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
        raise NoAnswerError(f"lists only GPUs that {variable}={mask[:40]!r} hides")
    return kept


def usable(devices: list[Device]) -> Devices:
    gpus = tuple(dict.fromkeys(device.gpu for device in devices if device.gpu))
    passed_over = [device.description[:160] for device in devices if device.gpu is None]
    if not gpus:
        raise NoAnswerError(f"gives {passed_over[0]!r} for the visible GPU")
    return Devices(gpus, None, tuple(f"a device is passed over: {text!r}" for text in passed_over))
