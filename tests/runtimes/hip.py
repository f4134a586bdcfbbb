"""Asks AMD's real HIP runtime, with no GPU, which code it loads from a library.

The runtimes are conda environments of `hip-runtime-amd`, named `hip-VERSION`. They lie in the
folder that GPUOBJ_HIP_RUNTIMES names, or else in the virtual environment.
"""

import functools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import oracles

VERSIONS = ("6.1.0", "6.3.3")
SOURCES = [Path(__file__).with_name(name) for name in ("load_with_hip.c", "stand_in_hsa.c")]


class CrashError(Exception):
    pass


class Loaded(NamedTuple):
    code_objects: list[bytes]
    """In the order in which the runtime handed them over."""
    kernels: dict[str, int]
    """Those that can be launched, each with how many blocks of `block_size` fit on a CU."""


def load(version, library, gpus, *, block_size=0, **variables):
    """What each of `gpus`, a computer's devices in their order, gets from the library.

    A GPU is spelled with all its modes, as `gfx1100` or `gfx942:sramecc+:xnack-`. One that the
    runtime does not know, or that `variables` such as HIP_VISIBLE_DEVICES hide, gets None.
    A runtime that crashes raises CrashError, as 6.1 does on a compressed bundle.
    """
    _, program = _loader(version)
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [program, Path(library).resolve(), str(block_size)],
            cwd=folder,
            env={"STAND_IN_GPUS": ",".join(gpus), "TMPDIR": folder, **variables},
            capture_output=True,
            text=True,
        )
        if -done.returncode in (signal.SIGSEGV, signal.SIGABRT):
            raise CrashError(done.stderr)
        assert done.returncode == 0, (done.returncode, done.stderr)
        found = [None] * len(gpus)
        for word, *values in map(str.split, done.stdout.splitlines()):
            if word == "device":
                saved = sorted(Path(folder).glob(f"{values[0]}-*.hsaco"))
                found[int(values[0])] = device = Loaded([path.read_bytes() for path in saved], {})
            elif word == "kernel":
                device.kernels[values[0]] = int(values[1])
        return found


def require(version):
    """The runtime's environment; skips the running test when it is not installed."""
    prefix = Path(os.environ.get("GPUOBJ_HIP_RUNTIMES", sys.prefix), f"hip-{version}").resolve()
    if not prefix.exists():
        pytest.skip(f"the HIP runtime {version} is not installed")
    return prefix


@functools.cache
def _loader(version):
    """The folder, which lasts as long as it is held, and the program in it."""
    prefix = require(version)
    runtime = prefix / "lib" / "libamdhip64.so"
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "load_with_hip")
    # The program exports the stand-in's functions, which so come before those of the real HSA.
    oracles.run(
        *("gcc", "-std=gnu2x", "-Wall", "-Werror", "-rdynamic", *SOURCES, "-o", program),
        *("-idirafter", prefix / "include", runtime, "-ldl", f"-Wl,-rpath,{runtime.parent}"),
    )
    return folder, program
