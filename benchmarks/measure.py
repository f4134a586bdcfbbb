"""Times whole commands, and finds the peak memory of any one of their processes."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | os.PathLike[str]]

GPUOBJ = [os.path.join(sysconfig.get_path("scripts"), "gpuobj")]


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float
    cpu_seconds: float = 0
    own_cpu_seconds: float = 0
    """Those of the first process, which coordinates any others."""


def measure(command: Command, *, statuses: Sequence[int] = (0,)) -> Cost:
    """Run in an empty folder, with the output going through a pipe to a reader that drops it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        figures, launcher = Path(folder, ".cost"), Path(__file__).with_name("launch.py")
        launched = [sys.executable, "-S", launcher, figures, *command]
        with subprocess.Popen(
            launched, cwd=folder, stdout=subprocess.PIPE, stderr=errors
        ) as process:
            subprocess.run(["cat"], stdin=process.stdout, stdout=subprocess.DEVNULL, check=True)
        if process.returncode not in statuses:
            errors.seek(0)
            sys.exit(f"{command} exited with {process.returncode}: {errors.read()[-2000:]!r}")
        return Cost(*map(float, figures.read_text().split()))
