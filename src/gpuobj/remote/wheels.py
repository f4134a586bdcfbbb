"""Has pip download one wheel, and checks its hash."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Self

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gpuobj.model.errors import ChangedError, UnsupportedError
from gpuobj.packages.wheel_record import HASH_ALGORITHMS
from gpuobj.remote.addresses import file_name_of
from gpuobj.remote.failures import network_error
from gpuobj.remote.indexes import PIP, Indexes
from gpuobj.remote.meter import DownloadMeter

_PROGRESS = re.compile(r"Progress (\d+) of (\d+)")


class Wheel(NamedTuple):
    address: str
    """A URL, or a path."""
    sha256: str | None = None
    size: int | None = None
    other_hashes: tuple[tuple[str, str], ...] = ()
    """By algorithm. They are checked where no SHA-256 is stated."""

    @classmethod
    def of(cls, address: str, hashes: Mapping[str, str], size: int | None = None) -> Self:
        known = {name: each.lower() for name, each in hashes.items() if name in HASH_ALGORITHMS}
        return cls(address, known.pop("sha256", None), size, tuple(known.items()))

    @classmethod
    def at(cls, url: str) -> Self:
        address, _, fragment = url.partition("#")
        _accepting(file_name_of(address))
        return cls.of(address, dict(re.findall(r"(\w+)=(\w+)", fragment)))

    @property
    def file_name(self) -> str:
        return file_name_of(self.address.replace(os.sep, "/"))

    @property
    def is_remote(self) -> bool:
        return self.address.startswith(("http://", "https://"))


@contextmanager
def fetched(wheel: Wheel, indexes: Indexes, meter: DownloadMeter) -> Iterator[str]:
    """Its path, until the block ends."""
    with tempfile.TemporaryDirectory(prefix="gpuobj-") as folder:
        path = _download(wheel, folder, indexes, meter) if wheel.is_remote else wheel.address
        for name, stated in [("sha256", wheel.sha256)] if wheel.sha256 else wheel.other_hashes:
            with open(path, "rb") as file:
                found = hashlib.file_digest(file, name).hexdigest()
            if found != stated:
                raise ChangedError(
                    f"{wheel.file_name} has the hash {found}, where {stated} is stated"
                )
        yield path


def _download(wheel: Wheel, folder: str, indexes: Indexes, meter: DownloadMeter) -> str:
    listed, output = os.path.join(folder, "requirements.txt"), os.path.join(folder, "wheel")
    with open(listed, "w", encoding="utf-8") as file:
        file.write(re.sub(r"\s|\$", lambda match: f"%{ord(match[0]):02X}", wheel.address))
    options = ["--no-deps", "--no-cache-dir", "--only-binary=:all:", "--ignore-requires-python"]
    options += ["--progress-bar=raw", "--retries=1", *_accepting(wheel.file_name)]
    # pip's own temporary files go with this folder, even if it is killed.
    variables = os.environ | indexes.variables_for_pip() | {"TMPDIR": folder, "TEMP": folder}
    command = [*PIP, "download", *options, "--dest", output, "--requirement", listed]
    complaints, counted = [], 0
    with subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as pip:
        try:
            for line in pip.stdout or ():
                if match := _PROGRESS.match(line):
                    if wheel.size is None and match[1] == "0":
                        meter.expect(wheel.file_name, int(match[2]))
                    meter.advance(max(0, int(match[1]) - counted))
                    counted = max(counted, int(match[1]))
                elif line.lstrip().startswith(("ERROR", "error")):
                    complaints.append(line.partition(":")[2])
        except BaseException:
            pip.kill()
            raise
    if pip.returncode or not os.listdir(output):
        raise network_error(f"cannot download {wheel.file_name}", "".join(complaints[:1]))
    path = os.path.join(output, os.listdir(output)[0])
    meter.advance(max(0, os.path.getsize(path) - counted))
    return path


def _accepting(file_name: str) -> list[str]:
    """The options with which pip takes a wheel for any Python and platform."""
    try:
        tag = min(parse_wheel_filename(file_name)[3], key=str)
    except InvalidWheelFilename as error:
        raise UnsupportedError(
            f"{file_name!r} is not the name of a wheel; download other files first"
        ) from error
    version = re.search(r"\d*\Z", tag.interpreter)
    python = version[0] if version and len(version[0]) > 1 else "312"
    options = [f"--implementation={tag.interpreter[:2]}", f"--python-version={python}"]
    return [*options, f"--abi={tag.abi}", f"--platform={tag.platform}"]
