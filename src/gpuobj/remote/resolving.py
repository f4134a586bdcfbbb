"""Has uv say which wheels an install would bring. Nothing is built, and no package's code runs."""

import os
import re
import shutil
import tempfile
import tomllib
import zipfile
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property
from glob import escape, glob
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from gpuobj.model.errors import MalformedError, NotFoundError, naming
from gpuobj.remote.addresses import without_secrets
from gpuobj.remote.building import Building
from gpuobj.remote.failures import network_error
from gpuobj.remote.indexes import Indexes
from gpuobj.remote.platforms import InstallTarget
from gpuobj.remote.releases import Offers
from gpuobj.remote.requirement_files import Requirements
from gpuobj.remote.running_uv import Reply, run_uv
from gpuobj.remote.wheels import Wheel
from gpuobj.system.files import read_file, shown_path

_WITHOUT_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_NOT_FOUND = re.compile(r"([\w.-]+)\s+was\s+not\s+found\s+in\s+the\s+package")
_ADDED = re.compile(r"^ \+ (\S+(?: @ \S+)?)", re.MULTILINE)
_ADDRESS = re.compile(r"https?://[^\s;]+")
_AS_LOCK = ("--format", "pylock.toml")
_OF_SOURCE = "is source code, which gpuobj never builds"
_FORCED = "is built from source under --no-binary, which gpuobj never does"


class Resolution(NamedTuple):
    wheels: list[Wheel]
    not_judged: dict[str, str]
    """By name, why."""


class Resolver:
    def __init__(self, target: InstallTarget) -> None:
        self.target, self.indexes = target, Indexes.configured()
        self.indexes.require_valid()

    @cached_property
    def offers(self) -> Offers:
        return Offers(self.indexes, self.target)

    def resolve(self, asked: Requirements, sites: Sequence[str] = ()) -> Resolution:
        """What the folders `sites` hold stays, where it meets the requirements."""
        self.indexes = self.indexes.under(asked.settings)
        self.indexes.require_valid()
        not_judged = dict.fromkeys(asked.of_source, _OF_SOURCE)
        building = Building([*self.indexes.against_building, *asked.building])
        with tempfile.TemporaryDirectory(prefix="gpuobj-") as folder:
            lines, options = asked.lines, list[str]()
            if sites:
                copy = _with_metadata_of(sites, os.path.join(folder, "site"))
                trial = ["install", "--dry-run", "--target", copy, "--requirements"]
                remarks = self._ask(trial, lines, folder, not_judged, building).remarks
                added = _ADDED.findall(_with_logins(remarks, lines))
                lines, options = [*(e for e in lines if e[0] == "-"), *added], ["--no-deps"]
            action = ["compile", *_AS_LOCK, *options]
            lock = self._ask(action, lines, folder, not_judged, building).output
            found = self._selected(tomllib.loads(lock), os.getcwd())
            stand_ins = set(os.listdir(folder))
        wheels = []
        for wheel in found.wheels:
            name, version, *_ = parse_wheel_filename(wheel.file_name)
            if wheel.file_name in stand_ins:
                not_judged[name] = self.offers.why_no_wheel(Requirement(f"{name}=={version}"))
            elif building.is_forced(name):
                not_judged[name] = _FORCED
            else:
                wheels.append(wheel)
        return Resolution(wheels, not_judged | found.not_judged)

    def _ask(
        self,
        action: list[str],
        lines: list[str],
        folder: str,
        not_judged: dict[str, str],
        building: Building,
    ) -> Reply:
        """Resolves as an installer would, which builds a release that has no wheel.

        uv here would go back to an older release, of that package or of one that needs it. So an
        empty wheel in `folder` stands in. A package that has no wheel to go back to is left out,
        and entered in `not_judged`.
        """
        options = ["--no-sources", "--python-version", self.target.full_version]
        if self.target.platform:
            options += ["--python-platform", self.target.platform.for_uv]
        if self.indexes.is_set("no-index"):
            options.append("--no-index")
        lines = [*lines, f"--find-links {Path(folder).as_uri()}"]
        while True:
            excluded = Path(folder, "excluded.txt")
            left_out = [name for name in not_judged if re.fullmatch(r"\w[\w.-]*", name)]
            excluded.write_text("\n".join(left_out), encoding="utf-8")
            excludes = ["--excludes", str(excluded)] if left_out else []
            reply = run_uv(["pip", *action, "-", *options, *excludes], self.indexes, lines)
            to_build = [each for each in reply.passed_over if not building.is_avoided(each[0])]
            if reply.failed:
                name = self._without_wheel(reply.remarks, not_judged)
                not_judged[name] = self.offers.why_no_wheel(Requirement(name))
            elif not self._add_stand_ins(to_build, folder):
                return reply

    def _without_wheel(self, complaint: str, known: Container[str]) -> str:
        """The package for want of whose wheel uv failed. Any other failure is raised."""
        for name in _WITHOUT_WHEEL.findall(complaint):
            if name not in known:
                return str(name)
        for missing in _NOT_FOUND.findall(complaint):
            # uv says the same of a refused login, which this raises as such.
            with suppress(NotFoundError):
                self.offers.of(Requirement(missing))
        raise network_error("cannot resolve the requirements", complaint)

    def _add_stand_ins(self, passed_over: list[tuple[str, Version]], folder: str) -> bool:
        """For the newest of each package, unless it is yanked or for another Python."""
        newest: dict[str, Version] = {}
        for name, version in passed_over:
            if name not in newest and version in self.offers.only_as_source(name):
                newest[name] = version
        are_new = [_write_empty_wheel(*each, folder) for each in newest.items()]
        return any(are_new)

    def locked(self, path: str) -> Resolution:
        folder = os.path.dirname(os.path.abspath(path))
        with naming(shown_path(path)):
            text = read_file(path).decode("utf-8-sig", "replace")
            if os.path.basename(path) == "uv.lock":
                export = ["export", "--frozen", "--no-emit-workspace", "--project", folder]
                if (reply := run_uv([*export, *_AS_LOCK], self.indexes)).failed:
                    raise network_error("uv cannot export it", reply.remarks)
                text = reply.output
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
                wheel = Wheel.of(address, file.hashes, file.size)
                if wheel.file_name.endswith(".whl"):
                    found.wheels.append(wheel)
                    continue
            found.not_judged[package.name] = _OF_SOURCE
        return found


def _with_logins(text: str, lines: list[str]) -> str:
    """uv prints an address without the login that it was given."""
    given = {without_secrets(each): each for each in _ADDRESS.findall("\n".join(lines))}
    return _ADDRESS.sub(lambda match: given.get(without_secrets(match[0]), match[0]), text)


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


def _write_empty_wheel(name: str, version: Version, folder: str) -> bool:
    """False if it is there already."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = Path(folder, f"{stem}-py3-none-any.whl")
    if path.exists():
        return False
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
    return True
