"""The `gpu` group's own code works, so that its first run on a GPU tests gpuobj and not itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import fixtures, oracles
from tests.prune.runtime import cuda_toolkit

pytestmark = pytest.mark.oracle
FOLDER = Path(__file__).parent


@pytest.mark.parametrize("extra_registers", [0, 1])
def test_the_group_passes_only_on_a_driver_that_agrees(tmp_path, extra_registers):
    kernel = next(k for k in fixtures.kernels("cuda/libreference.so") if k["target"] == "sm_80")
    headers = cuda_toolkit() / "include"
    options = [
        "-shared",
        "-fPIC",
        f"-I{headers}",
        f"-DREGISTERS={kernel['registers'] + extra_registers}",
    ]
    oracles.run("gcc", *options, FOLDER / "stand_in_driver.c", "-o", tmp_path / "libcuda.so.1")
    chosen = "libreference or zstd.fatbin or sm_120.fatbin"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-m",
            "gpu",
            "-k",
            chosen,
            "-p",
            "no:cacheprovider",
            FOLDER,
        ],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    failed = re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", done.stdout, re.MULTILINE)
    assert failed == ["test_resources"] * 3 * extra_registers, done.stdout
    assert f"{43 - 3 * extra_registers} passed" in done.stdout
