"""Intel's targets: IP versions, and the acronyms that stand for them."""

import re
from typing import Literal, NamedTuple

from gpuobj.model.kinds import Maker

SPIR64 = "spir64"
"""The target of SPIR-V in a SYCL program, which any Intel GPU compiles."""
_ACRONYMS = {
    "12.0.0": "tgl",
    "12.1.0": "rkl",
    "12.2.0": "adl-s",
    "12.3.0": "adl-p",
    "12.4.0": "adl-n",
    "12.10.0": "dg1",
    "12.55.8": "acm-g10",
    "12.56.5": "acm-g11",
    "12.57.0": "acm-g12",
    "12.60.7": "pvc",
    "12.61.7": "pvc-vg",
    "12.70.4": "mtl-u",
    "12.71.4": "mtl-h",
    "12.74.4": "arl-h",
    "20.1.0": "bmg-g21",
    "20.2.0": "bmg-g31",
    "20.4.4": "lnl-m",
    "30.0.4": "ptl-h",
    "30.1.0": "ptl-u",
    "30.3.1": "wcl",
    "30.4.4": "nvl-s",
    "30.5.4": "nvl-u",
    "35.10.4": "nvl-p",
    "35.11.0": "cri",
}
# Stored reports and indexes call SYCL code that was not opened `sycl`.
_ALIASES = {
    "tgllp": "tgl",
    "dg2": "acm-g10",
    "dg2-g10": "acm-g10",
    "dg2-g11": "acm-g11",
    "dg2-g12": "acm-g12",
    "bmg": "bmg-g21",
    "lnl": "lnl-m",
    "sycl": SPIR64,
}
_FIRST_WITH_FP64 = (12, 60)
_VERSIONS = {acronym: version for version, acronym in _ACRONYMS.items()}
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,3})\.(\d{1,2})", re.ASCII)


class IntelTarget(NamedTuple):
    version: tuple[int, ...]
    """Empty for `SPIR64`."""

    def __str__(self) -> str:
        text = ".".join(map(str, self.version))
        return _ACRONYMS.get(text, text or SPIR64)

    @property
    def maker(self) -> Maker:
        return "intel"

    @property
    def device(self) -> "IntelTarget":
        return self

    @property
    def architecture(self) -> str:
        return str(self)

    @property
    def order(self) -> tuple[int, int, str]:
        """After AMD's generic targets, with SPIR-V last."""
        major, minor, revision = self.version or (1 << 14, 0, 0)
        return 2, major << 20 | minor << 10 | revision, ""

    @property
    def has_fp64(self) -> bool:
        return self.version >= _FIRST_WITH_FP64

    def includes(self, other: object) -> bool:
        return isinstance(other, IntelTarget) and self == other

    def is_newer_than(self, other: object) -> bool:
        return False

    def relation_to(self, other: object) -> Literal["conflict"]:
        return "conflict"

    def narrowed_by(self, other: object) -> "IntelTarget":
        return self


def parse_intel(text: str) -> IntelTarget | None:
    """Read `20.1.0`, `bmg-g21`, or SYCL's `intel_gpu_bmg_g21`."""
    text = text.lower().removeprefix("intel_gpu_").replace("_", "-")
    text = _ALIASES.get(text, text)
    if found := _VERSION.fullmatch(_VERSIONS.get(text, text)):
        return IntelTarget(tuple(map(int, found.groups())))
    return IntelTarget(()) if text == SPIR64 else None


def is_named_by_version(member: str) -> bool:
    """Of ocloc's archive: `64.20.1.0`, as opposed to `64.bmg`."""
    return _VERSION.fullmatch(member.partition(".")[2]) is not None


def lacks_fp64(target: str | None) -> bool:
    parsed = parse_intel(target or "")
    return parsed is not None and not parsed.has_fp64
