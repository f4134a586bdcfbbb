"""Has uv say which wheels an install would bring. Nothing is built, and no package's code runs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from glob import escape, glob
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.markers import default_environment
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpuobj.model.errors import MalformedError, NotFoundError, naming
from gpuobj.remote.indexes import Indexes
from gpuobj.remote.platforms import InstallTarget
from gpuobj.remote.releases import Offers
from gpuobj.remote.requirement_files import Requirements
from gpuobj.remote.wheels import Wheel, network_error
from gpuobj.system.files import read_file, shown_path

_WITHOUT_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_NOT_FOUND = re.compile(r"([\w.-]+)\s+was\s+not\s+found\s+in\s+the\s+package")
_ADDED = re.compile(r"^ \+ (\S+(?: @ \S+)?)", re.MULTILINE)
_AS_LOCK = ("--format", "pylock.toml")
_OF_SOURCE = "is source code, which gpuobj never builds"


class Resolution(NamedTuple):
    wheels: list[Wheel]
    not_judged: dict[str, str]
    """By name, why."""


class Resolver:
    def __init__(self, target: InstallTarget) -> None:
        self.target, self.indexes = target, Indexes.configured()

    @cached_property
    def offers(self) -> Offers:
        return Offers(self.indexes, self.target)

    def resolve(self, asked: Requirements, sites: Sequence[str] = ()) -> Resolution:
        """What the folders `sites` hold stays, where it meets the requirements."""
        self.indexes = self.indexes._replace(others=[*self.indexes.others, *asked.indexes])
        not_judged = dict.fromkeys(asked.of_source, _OF_SOURCE) | self._newest_is_source(asked)
        with tempfile.TemporaryDirectory(prefix="gpuobj-") as folder:
            lines, options = asked.lines, list[str]()
            if sites:
                stand_in = _with_metadata_of(sites, os.path.join(folder, "site"))
                trial = ["install", "--dry-run", "--target", stand_in, "--requirements"]
                added = _ADDED.findall(self._ask(trial, lines, folder, not_judged).stderr)
                lines, options = [*(e for e in lines if e[0] == "-"), *added], ["--no-deps"]
            lock = self._ask(["compile", *_AS_LOCK, *options], lines, folder, not_judged).stdout
        return Resolution(self._selected(tomllib.loads(lock), os.getcwd()).wheels, not_judged)

    def _newest_is_source(self, asked: Requirements) -> dict[str, str]:
        """An installer would build that release, where uv here would go back to an old wheel."""
        found = {}
        for line in asked.lines:
            with suppress(InvalidRequirement):
                wanted = Requirement(line)
                if wanted.url or wanted.marker or "==" in line:
                    continue
                if not all(each.has_wheel for each in self.offers.of(wanted)[:1]):
                    found[str(canonicalize_name(wanted.name))] = self.offers.why_no_wheel(wanted)
        return found

    def _ask(
        self, action: list[str], lines: list[str], folder: str, not_judged: dict[str, str]
    ) -> subprocess.CompletedProcess[str]:
        """Packages without a wheel are left out one by one, and entered in `not_judged`."""
        excluded = os.path.join(folder, "excluded.txt")
        options = ["--no-build", "--no-sources", "--python-version", self.target.version]
        options += (
            ["--python-platform", self.target.platform.for_uv] if self.target.platform else []
        )
        options += ["--no-index"] * self.indexes.is_set("no-index")
        while True:
            left_out = [name for name in not_judged if re.fullmatch(r"\w[\w.-]*", name)]
            with open(excluded, "w", encoding="utf-8") as file:
                file.write("\n".join(left_out))
            excludes = ["--excludes", excluded] if left_out else []
            done = self._run(["pip", *action, "-", *options, *excludes], lines)
            if not done.returncode:
                return done
            names = (each for each in _WITHOUT_WHEEL.findall(done.stderr) if each not in not_judged)
            if (name := next(names, None)) is None:
                for missing in _NOT_FOUND.findall(done.stderr):
                    # uv says the same of a refused login, which this raises as such.
                    self.offers.of(Requirement(missing))
                raise network_error(
                    "cannot resolve the requirements", done.stderr.removeprefix("error:")
                )
            not_judged[name] = self.offers.why_no_wheel(Requirement(name))

    def _run(
        self, arguments: list[str], lines: Sequence[str] = ()
    ) -> subprocess.CompletedProcess[str]:
        from uv import find_uv_bin

        # Left to itself, uv would run the Python of the environment that it finds.
        own = ["--python", sys.executable, "--no-python-downloads", "--no-cache", "--color=never"]
        return subprocess.run(
            [find_uv_bin(), *arguments, *own],
            input="\n".join(lines),
            env=self.indexes.variables_for_uv() | os.environ,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def locked(self, path: str) -> Resolution:
        folder = os.path.dirname(os.path.abspath(path))
        with naming(shown_path(path)):
            text = read_file(path).decode("utf-8-sig", "replace")
            if os.path.basename(path) == "uv.lock":
                export = ["export", "--frozen", "--no-emit-workspace", "--project", folder]
                if (done := self._run([*export, *_AS_LOCK])).returncode:
                    raise network_error("uv cannot export it", done.stderr.removeprefix("error:"))
                text = done.stdout
            try:
                return self._selected(tomllib.loads(text), folder)
            except tomllib.TOMLDecodeError as error:
                raise MalformedError(f"it is not valid TOML: {error}") from error

    def _selected(self, document: dict[str, Any], folder: str) -> Resolution:
        from packaging import pylock

        found = Resolution([], {})
        markers = cast(Any, {**default_environment(), **self.target.markers})
        try:
            lock = pylock.Pylock.from_dict({"packages": []} | document)
            chosen = list(lock.select(environment=markers, tags=self.target.tags))
        except pylock.PylockValidationError as error:
            raise MalformedError(f"it is not a valid lock file: {error}") from error
        except pylock.PylockSelectError as error:
            raise NotFoundError(f"it cannot be installed for this Python: {error}") from error
        for package, file in chosen:
            if isinstance(file, pylock.PackageWheel | pylock.PackageArchive):
                address = file.url or os.path.join(folder, file.path or "")
                if address.startswith("file:"):
                    address = url2pathname(urlsplit(address).path)
                wheel = Wheel(address, file.hashes.get("sha256"), file.size)
                if wheel.file_name.endswith(".whl"):
                    found.wheels.append(wheel)
                    continue
            found.not_judged[package.name] = _OF_SOURCE
        return found


def _with_metadata_of(sites: Sequence[str], folder: str) -> str:
    """A folder that looks to uv like those, and holds nothing to run."""
    os.makedirs(folder)
    for site in sites:
        for path in glob(os.path.join(escape(site), "*.dist-info", "METADATA")):
            copy = os.path.join(folder, os.path.basename(os.path.dirname(path)))
            with suppress(OSError):
                os.mkdir(copy)
                shutil.copy(path, copy)
    return folder
