"""Which NVIDIA driver branches load an image, and which know a GPU."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import CudaTarget, Target
from gpuobj.model.errors import RequestError

_Version = tuple[int, int]

# From the release history of the PTX ISA manual.
_BRANCH_BY_PTX: dict[_Version, int] = {
    (6, 0): 384, (6, 1): 387, (6, 2): 396, (6, 3): 400, (6, 4): 418, (6, 5): 440,
    (7, 0): 445, (7, 1): 455, (7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495,
    (7, 6): 510, (7, 7): 515, (7, 8): 520,
    (8, 0): 525, (8, 1): 530, (8, 2): 535, (8, 3): 545, (8, 4): 550, (8, 5): 555,
    (8, 6): 565, (8, 7): 570, (8, 8): 575,
    (9, 0): 580, (9, 1): 590, (9, 2): 595, (9, 3): 610, (9, 4): 615, (9, 5): 620,
}  # fmt: skip
# Before CUDA 11 each toolkit needed its own driver; since then one serves a whole major version.
_BRANCH_BY_OLD_TOOLKIT: dict[_Version, int] = {
    (9, 0): 384, (9, 1): 387, (9, 2): 396, (10, 0): 400, (10, 1): 418, (10, 2): 440,
}  # fmt: skip
_BRANCH_BY_TOOLKIT_MAJOR = {11: 450, 12: 525, 13: 580}
# Model-labelled: by SM number, the first toolkit to know the target, and the branch that it came
# with. Tegra is left out, as its driver is part of the system.
_FIRST_BY_SM = {
    70: (384, "9.0"), 75: (410, "10.0"), 80: (450, "11.0"), 86: (455, "11.1"),
    89: (520, "11.8"), 90: (520, "11.8"), 100: (570, "12.8"), 120: (570, "12.8"),
    103: (575, "12.9"), 121: (575, "12.9"),
}  # fmt: skip
# Up to which SM number, the last branch and the next. A branch's own numbers run above it.
_LAST_BRANCHES = ((37, 470, 495), (70, 580, 590))
# Up to which SM number each major version of CUDA is the last that compiles for it.
_LAST_TOOLKITS = ((32, 10), (37, 11), (72, 12))
_OLDEST_BRANCH = 384
_ZSTD_BRANCH = 550


class DriverNeed(NamedTuple):
    branch: int | None
    """The oldest branch that loads the image; None if that is not known."""
    at_least: int
    """No older branch loads it. Equal to `branch` where that is known; 0 if nothing is."""
    cause: str
    """What sets it, such as `PTX 8.7`, `CUDA 12.8` or `zstd compression`."""


def parse_driver(text: str) -> int:
    """The branch of a driver version: 535 for `535`, `R535` or `535.104.05`."""
    match = re.fullmatch(r"r?([1-9]\d\d)(?:\.\d+){0,2}", text.strip().lower(), re.ASCII)
    if match is None:
        raise RequestError(
            f"{text!r} is not an NVIDIA driver version; give one such as 535 or 535.104.05, "
            "which nvidia-smi prints as Driver Version"
        )
    return int(match[1])


def first_branch(device: Target) -> int | None:
    """No older branch knows the architecture, whatever the code. A product may need a later one."""
    return _first(device)[0]


def first_toolkit(device: Target) -> str | None:
    return _first(device)[1]


def _first(device: Target) -> tuple[int | None, str | None]:
    return _FIRST_BY_SM.get(device.sm if isinstance(device, CudaTarget) else 0, (None, None))


def newest_toolkit(driver: int) -> int | None:
    """The newest major version of CUDA whose cubins this branch loads."""
    majors = (major for major, branch in _BRANCH_BY_TOOLKIT_MAJOR.items() if branch <= driver)
    return max(majors, default=None)


def last_branch(gpu: Gpu) -> int | None:
    """None for a GPU that current drivers still know, and for Tegra, which has its own."""
    return next((last for last, _ in _ends_of_support(gpu)), None)


def has_dropped(driver: int, gpu: Gpu) -> bool:
    return any(driver >= following for _, following in _ends_of_support(gpu))


def _ends_of_support(gpu: Gpu) -> list[tuple[int, int]]:
    if not isinstance(gpu.target, CudaTarget) or gpu.tegra:
        return []
    return [(last, following) for sm, last, following in _LAST_BRANCHES if gpu.target.sm <= sm]


def last_toolkit(device: Target) -> int | None:
    """The last major version of CUDA for a GPU that the current one has dropped."""
    if not isinstance(device, CudaTarget):
        return None
    return next((major for limit, major in _LAST_TOOLKITS if device.sm <= limit), None)


def greatest_need(needs: Iterable[DriverNeed | None]) -> DriverNeed | None:
    """One unknown branch leaves the whole unknown, though the lower bounds still hold."""
    present = [need for need in needs if need]
    if not present:
        return None
    highest = max(present, key=lambda need: need.at_least)
    unknown = next((need for need in present if need.branch is None), None)
    return highest if unknown is None else unknown._replace(at_least=highest.at_least)


@lru_cache(maxsize=1024)
def minimum_driver(image: Image) -> DriverNeed | None:
    """What `image` needs of the driver; None for an image that is not NVIDIA's."""
    if image.vendor != "nvidia":
        return None
    need = _for_ptx(image.ptx_version) if image.kind == "ptx" else _for_toolkit(image.toolkit)
    if image.compression != "zstd" or need.at_least >= _ZSTD_BRANCH:
        return need
    if need.branch is None:
        return DriverNeed(None, _ZSTD_BRANCH, f"zstd compression and {need.cause}")
    return DriverNeed(_ZSTD_BRANCH, _ZSTD_BRANCH, "zstd compression")


def _for_ptx(text: str | None) -> DriverNeed:
    version = parse_version(text)
    if version is None:
        return DriverNeed(None, 0, "an unrecorded PTX version")
    return _look_up(_BRANCH_BY_PTX, version, f"PTX {version[0]}.{version[1]}")


def _for_toolkit(text: str | None) -> DriverNeed:
    version = parse_version(text)
    if version is None:
        return DriverNeed(None, 0, "an unrecorded toolkit")
    cause = f"CUDA {version[0]}.{version[1]}"
    if version[0] >= min(_BRANCH_BY_TOOLKIT_MAJOR):
        by_major = {(major, 0): branch for major, branch in _BRANCH_BY_TOOLKIT_MAJOR.items()}
        return _look_up(by_major, (version[0], 0), cause)
    return _look_up(_BRANCH_BY_OLD_TOOLKIT, version, cause)


def _look_up(branches: dict[_Version, int], version: _Version, cause: str) -> DriverNeed:
    if version in branches:
        return DriverNeed(branches[version], branches[version], cause)
    earlier = [branch for known, branch in branches.items() if known < version]
    if earlier:
        return DriverNeed(None, max(earlier), cause)
    return DriverNeed(_OLDEST_BRANCH, _OLDEST_BRANCH, cause)


def parse_version(text: str | None) -> _Version | None:
    match = re.match(r"(\d{1,3})\.(\d{1,3})(?!\d)", text or "", re.ASCII)
    return (int(match[1]), int(match[2])) if match and int(match[1]) else None
