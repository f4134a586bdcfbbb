"""Runs uv so that it builds nothing, and reads what it says."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from gpuobj.remote.indexes import Indexes

_TRACE = re.compile(r"^TRACE .*\n", re.MULTILINE)
_CANDIDATE = re.compile(
    r"Found candidate for package (\S+) .* (\S+) version$|incompatible candidate for package (\S+)",
    re.MULTILINE,
)


class Reply(NamedTuple):
    failed: bool
    output: str
    remarks: str
    passed_over: list[tuple[str, Version]]
    """The releases that it would have chosen, if they had a wheel that it could use."""


def run_uv(arguments: Sequence[str], indexes: Indexes, lines: Sequence[str] = ()) -> Reply:
    from uv import find_uv_bin

    # Left to itself, uv would run the Python of the environment that it finds.
    own = ["--python", sys.executable, "--no-python-downloads", "--no-cache", "--color=never"]
    tracing = {"RUST_LOG": "uv_resolver::candidate_selector=trace"}
    done = subprocess.run(
        [find_uv_bin(), *arguments, "--no-build", *own],
        input="\n".join(lines),
        env=indexes.variables_for_uv() | os.environ | tracing,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    remarks = _TRACE.sub("", done.stderr).removeprefix("error:")
    return Reply(bool(done.returncode), done.stdout, remarks, list(_passed_over(done.stderr)))


def _passed_over(trace: str) -> Iterator[tuple[str, Version]]:
    latest = {}
    for found, version, unusable in _CANDIDATE.findall(trace):
        if found:
            latest[found] = version
        elif unusable in latest:
            yield unusable, Version(latest[unusable])
