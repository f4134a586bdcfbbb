"""Runs programs against the stand-in runtime, and reads what they registered."""

import hashlib
import os
import re
import struct
import subprocess
from pathlib import Path

from tests import oracles
from tests.prune.loading import entries

SOURCES = Path(__file__).with_name("sources")
STAND_IN = SOURCES / "stand_in_runtime.c"


def cuda_toolkit():
    """The folder of the toolkit. The `nvcc` on the path may be a script that stands elsewhere."""
    command = [oracles.tool("nvcc"), "--dryrun", "-c", SOURCES / "unit.cu"]
    plan = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return Path(re.search(r"TOP=(.*)", plan)[1])


def registrations(command, log, **environment):
    """The command's output, and each name or container (as `{label: digest}`) in order."""
    log.unlink(missing_ok=True)
    environment = os.environ | {"REGISTRATIONS": str(log)} | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    found = []
    with log.open("rb") as file:
        while header := file.read(9):
            kind, size = struct.unpack("<cQ", header)
            data = file.read(size)
            found.append(_digests(data) if kind == b"C" else data.decode())
    log.unlink()
    return done.stdout, found


def _digests(container):
    return {label: hashlib.sha256(data).digest() for label, data in entries(container).items()}


def keeping(found, label):
    """The same registrations, with only that entry in each container."""
    return [each if isinstance(each, str) else {label: each[label]} for each in found]
