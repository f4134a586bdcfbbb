"""Child processes on machines that are not set up as ours are."""

import os
import sys
import time
from contextlib import closing

import pytest

from gpuobj.system import worker as workers
from tests import fixtures
from tests.command import run

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a shell script")


@pytest.mark.parametrize(
    "noise", ["print('site', flush=True)", "print('site')", "import os; os.write(1, b'x' * 99999)"]
)
def test_what_python_prints_as_it_starts_does_not_reach_the_pipe(tmp_path, monkeypatch, noise):
    (tmp_path / "sitecustomize.py").write_text(noise)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with closing(workers.Worker()) as worker:
        assert worker.call(len, bytes(1 << 20)) == 1 << 20
        assert worker.call(print, "more") is None


def test_commands_work_under_a_sitecustomize_that_prints(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('site', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "24 kernels" in run("index", fixtures.EXAMPLE, "-o", tmp_path / "index").stdout
    assert "saxpy(int" in run("kernels", fixtures.EXAMPLE, "-j2", "--format", "csv").stdout


@posix_only
def test_a_process_that_dies_at_once_never_started(tmp_path, monkeypatch):
    program = tmp_path / "python"
    program.write_text("#!/bin/sh\necho no\nexit 7\n")
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    with closing(workers.Worker()) as worker, pytest.raises(workers.NoWorkerError):
        worker.call(len, "", deadline=60)


def test_a_death_and_a_missed_deadline_are_told_apart():
    with closing(workers.Worker()) as worker, pytest.raises(workers.WorkerTimeoutError):
        worker.call(time.sleep, 60, deadline=0.01)
    with closing(workers.Worker()) as worker, pytest.raises(workers.WorkerLostError) as caught:
        worker.call(os._exit, 9, deadline=60)
    assert (type(caught.value), str(caught.value)) == (
        workers.WorkerLostError,
        "it ended with status 9",
    )
