"""Which ROCm releases load an image, and which know a GPU."""

import re
from typing import NamedTuple

from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import AmdTarget
from gpuobj.model.errors import RequestError

Release = tuple[int, int]

# No older release knows the processor. docs/confirmed.md says what each row rests on.
_FIRST_RELEASES: dict[str, Release] = {
    "gfx90a": (4, 2),
    **dict.fromkeys(("gfx1100", "gfx1101", "gfx1102", "gfx1103"), (5, 3)),
    "gfx942": (5, 7),
    **dict.fromkeys(("gfx1150", "gfx1151"), (6, 0)),
    **dict.fromkeys(("gfx1200", "gfx1201"), (6, 2)),
    **dict.fromkeys(("gfx950", "gfx1152", "gfx1153"), (6, 4)),
    **dict.fromkeys(("gfx1154", "gfx1170", "gfx1171", "gfx1172"), (7, 0)),
    **dict.fromkeys(("gfx1250", "gfx1251", "gfx1310"), (7, 0)),
}
_DROPPED_BY: dict[str, Release] = {
    **dict.fromkeys(("gfx700", "gfx701", "gfx702"), (6, 3)),
    **dict.fromkeys(("gfx940", "gfx941"), (7, 0)),
}
NEVER_KNOWN = ("gfx600", "gfx601", "gfx602", "gfx703", "gfx704", "gfx705", "gfx909")


class RocmNeed(NamedTuple):
    release: Release
    """The oldest that is known to load the image."""
    at_least: Release
    """No older one loads it."""
    cause: str


_CODE_OBJECT_6 = RocmNeed((6, 3), (6, 3), "code object v6")
_GENERIC = RocmNeed((6, 4), (6, 4), "a generic target")
_COMPRESSED = RocmNeed((6, 2), (6, 2), "a compressed bundle")
# 6.3.3 rejects these, and builds for 7.1 use them.
_COMPRESSED_3 = RocmNeed((7, 1), (6, 4), "a compressed bundle of version 3")


def parse_rocm(text: str) -> Release:
    """The release of `6.3`, `6.3.42134-a9a80e791` or `rocm-6.3.1`."""
    match = re.fullmatch(
        r"(?:rocm[- ]?)?v?([1-9]\d?)(?:\.(\d{1,2})(?:[.-][\w.+~-]*)?)?",
        text.strip().lower(),
        re.ASCII,
    )
    if match is None:
        raise RequestError(f"{text!r} is not a ROCm version; give one such as 6.3 or 6.3.1")
    return int(match[1]), int(match[2] or 0)


def spelled(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def first_release(device: AmdTarget) -> Release | None:
    return _FIRST_RELEASES.get(device.processor)


def dropped_by(device: AmdTarget) -> Release | None:
    return _DROPPED_BY.get(device.processor)


def minimum_rocm(image: Image) -> RocmNeed | None:
    """None if nothing in the image is known to need a particular release."""
    needs = []
    if (image.code_object_version or 0) >= 6:
        needs.append(_CODE_OBJECT_6)
    if image.is_generic:
        needs.append(_GENERIC)
    if image.ccob_version and image.vendor == "amd":
        needs.append(_COMPRESSED_3 if image.ccob_version >= 3 else _COMPRESSED)
    at_least = max((need.at_least for need in needs), default=(0, 0))
    if "code object version" in image.unrecorded:
        needs.append(RocmNeed(_CODE_OBJECT_6.release, at_least, "code of unrecorded version"))
    if "bundle version" in image.unrecorded and image.vendor == "amd":
        needs.append(RocmNeed(_COMPRESSED_3.release, at_least, "a bundle of unrecorded version"))
    return max(needs, default=None)
