"""Runs the real `gpuobj` command, as a user would."""

import csv
import io
import json
import os
import subprocess
import sys
from typing import NamedTuple

from tests.effort import THOROUGH
from tests.warm_start import run_warm

GPUOBJ = [sys.executable, "-m", "gpuobj"]


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def csv(self):
        return list(csv.DictReader(io.StringIO(self.stdout)))


def run(*arguments, stdin=b"", env=None, cwd=".", **keywords):
    words = list(map(str, arguments))
    if stdin or env or keywords or THOROUGH or sys.platform != "linux":
        done = subprocess.run(
            [*GPUOBJ, *words],
            input=stdin,
            capture_output=True,
            cwd=cwd,
            env={**os.environ, "PYTHONIOENCODING": "utf-8", **(env or {})},
            timeout=600,
            **keywords,
        )
        status, stdout, stderr = done.returncode, done.stdout, done.stderr
    else:
        status, stdout, stderr = run_warm(words, cwd)
    result = Result(status, stdout.decode(), stderr.decode())
    assert "Traceback" not in result.stderr, result.stderr
    return result
