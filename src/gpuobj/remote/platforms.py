"""The Python and the platform for which packages are chosen."""

import re
import sys
from typing import NamedTuple, Self

from packaging import tags

from gpuobj.model.errors import RequestError
from gpuobj.packages.requirements import Markers, markers_for

_PLATFORM = re.compile(
    r"(?:(?P<windows>win(?:dows)?)|linux|manylinux_2_(?P<glibc>\d\d))"
    r"(?:[-_/](?P<cpu>x86[-_]64|amd64|aarch64|arm64))?"
)
_OLDEST_GLIBC, _USUAL_GLIBC = 5, 35
_LATEST_PATCH = 99


class Platform(NamedTuple):
    is_windows: bool
    is_arm: bool
    glibc: int = _USUAL_GLIBC

    @classmethod
    def parse(cls, text: str) -> Self:
        if (match := _PLATFORM.fullmatch(text.strip().lower())) is None:
            raise RequestError(
                f"{text!r} is not a platform; give one such as linux/amd64, linux/arm64, win_amd64"
                " or manylinux_2_28_x86_64"
            )
        is_arm = match["cpu"] in ("aarch64", "arm64")
        return cls(bool(match["windows"]), is_arm, int(match["glibc"] or _USUAL_GLIBC))

    @property
    def cpu(self) -> str:
        return "aarch64" if self.is_arm else "x86_64"

    @property
    def for_uv(self) -> str:
        return f"{self.cpu}-" + (
            "pc-windows-msvc" if self.is_windows else f"manylinux_2_{self.glibc}"
        )

    @property
    def for_images(self) -> str:
        return f"{'windows' if self.is_windows else 'linux'}/{'arm64' if self.is_arm else 'amd64'}"

    @property
    def for_wheels(self) -> list[str]:
        if self.is_windows:
            return ["win_arm64" if self.is_arm else "win_amd64"]
        newer = [f"manylinux_2_{minor}" for minor in range(self.glibc, _OLDEST_GLIBC - 1, -1)]
        names = (*newer, "manylinux2014", "manylinux2010", "manylinux1", "linux")
        return [f"{name}_{self.cpu}" for name in names]


class InstallTarget(NamedTuple):
    python: tuple[int, int]
    platform: Platform | None
    """None for this computer's."""
    patch: int = _LATEST_PATCH

    @classmethod
    def of(cls, python: str | None, platform: str | None) -> Self:
        match = re.fullmatch(r"3\.(\d\d?)(?:\.(\d+))?t?", python or f"3.{sys.version_info.minor}")
        if match is None:
            raise RequestError(f"{python!r} is not a Python version; give one such as 3.12")
        parsed = Platform.parse(platform) if platform else None
        return cls((3, int(match[1])), parsed, int(match[2] or _LATEST_PATCH))

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.python)

    @property
    def full_version(self) -> str:
        """Without the last number, tools assume 0, which many releases exclude."""
        return f"{self.version}.{self.patch}"

    @property
    def platforms(self) -> list[str]:
        return self.platform.for_wheels if self.platform else list(tags.platform_tags())

    @property
    def tags(self) -> list[tags.Tag]:
        name = "cp{}{}".format(*self.python)
        own = tags.cpython_tags(self.python, [name], self.platforms)
        return [*own, *tags.compatible_tags(self.python, name, self.platforms)]

    @property
    def markers(self) -> Markers:
        python = {"python_version": self.version, "python_full_version": self.full_version}
        if self.platform is None:
            return python
        machine = "aarch64" if self.platform.is_arm else "x86-64"
        return {**markers_for(None, machine, is_windows=self.platform.is_windows), **python}
