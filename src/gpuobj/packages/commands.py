"""Command lines for the installer that looks after a package. They are printed, and never run."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from gpuobj.packages.distributions import Distribution
from gpuobj.packages.notes import CONDA
from gpuobj.system.programs import find_programs, search_path

_REQUIREMENT = re.compile(r"\w[\w.+!*=<>~,|\[\] -]*", re.ASCII)


def is_plain(requirement: str) -> bool:
    """Names come from the input, and no tool may take one for an option."""
    return _REQUIREMENT.fullmatch(requirement) is not None


def command_line(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def setting(variable: str, folders: Sequence[str]) -> str | None:
    """For a POSIX shell."""
    words = ("export", f"{variable}={os.pathsep.join(folders)}") if folders else ("unset", variable)
    line = command_line(*words)
    return line if os.name != "nt" and line.isprintable() else None


def _conda() -> str:
    found = (name for name in (CONDA, "mamba", "micromamba") if find_programs(name, search_path()))
    return CONDA if "CONDA_EXE" in os.environ else next(found, CONDA)


class Installer(NamedTuple):
    """Where the environment is not on this computer, its commands are to be run inside it."""

    tool: str
    prefix: str | None = None
    """conda's environment."""
    channels: tuple[str, ...] = ()
    python: str | None = None
    has_pip: bool = True
    target: str | None = None
    """A folder of packages without a Python of its own."""

    def install(self, *requirements: str) -> str | None:
        return self._line("install", requirements)

    def upgrade(self, *requirements: str) -> str | None:
        return None if self.tool == CONDA else self._line("install", requirements, "--upgrade")

    def remove(self, name: str) -> str | None:
        if self.tool == CONDA:
            return self._line("remove", (name,))
        return self._line("uninstall", (name,), *([] if self.tool == "uv" else ["-y"]))

    def reinstall(self, package: Distribution) -> str | None:
        """None where the usual index would not give the same build."""
        version = package.package.version
        if not version or "+" in version or package.is_direct:
            return None
        if self.tool != CONDA:
            pinned = f"{package.name}=={version}"
            return self._line("install", (pinned,), "--force-reinstall", "--no-deps")
        pinned = f"{package.name}={version}={package.build or '*'}"
        if _conda() == CONDA:
            return self._line("install", (pinned,), "--force-reinstall")
        # With `--force-reinstall`, micromamba 2.9 does not find a build that its channel offers.
        removal, again = self._line("remove", (package.name,), "--force"), self.install(pinned)
        return removal and again and f"{removal} && {again}"

    def _line(self, action: str, requirements: tuple[str, ...], *flags: str) -> str | None:
        if not all(map(is_plain, requirements)):
            return None
        if self.tool == CONDA:
            start = [_conda(), action, *(("--prefix", self.prefix) if self.prefix else ())]
            for channel in self.channels if action == "install" else ():
                start += ["--channel", channel]
        elif self.tool == "uv":
            start = ["uv", "pip", action, *(("--python", self.python) if self.python else ())]
        elif self.python and not self.has_pip:
            start = ["pip", "--python", self.python, action]
        else:
            start = [self.python or "python", "-m", "pip", action]
        if self.target:
            start += ["--target", self.target]
        line = command_line(*start, *flags, *requirements)
        return line if line.isprintable() else None
