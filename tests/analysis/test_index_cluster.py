"""A real Dask cluster that loses workers, results or its scheduler."""

import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import distributed
import psutil
import pytest

from gpuobj import NotFoundError
from gpuobj.analysis.index import cluster as cluster_module
from gpuobj.analysis.index import dispatch, job
from gpuobj.analysis.index.api import build_index
from tests import fixtures
from tests.analysis.index_helpers import CUDA, all_rows, column, copies, deadly_job
from tests.command import run
from tests.trees import write

ROOT = Path(__file__).parents[2]


def stalling_job(task):
    """The first worker to get here reports its process, and waits to be killed."""
    try:
        with open(Path(task.spool, "stalled"), "x") as file:
            file.write(f"{os.getpid()}\n")
    except FileExistsError:
        return job.run_job(task)
    time.sleep(600)
    raise AssertionError("this worker was to be killed")


class DiesWhenFetched:
    def __reduce__(self):
        os._exit(9)


def vanishing_job(task):
    """Its first result is lost with the worker, and so are both of Dask's tries to recompute it."""
    runs = len(list(Path(task.spool).glob("run-*")))
    Path(task.spool, f"run-{runs}").touch()
    if runs in (1, 2):
        os._exit(9)
    return job.run_job(task) if runs else DiesWhenFetched()


class Cluster(NamedTuple):
    address: str
    scheduler: psutil.Process
    workers: psutil.Process
    """The nannies' process, whose children are the workers."""


def family(process):
    return [process, *process.children(recursive=True)]


def kill(process):
    with suppress(psutil.NoSuchProcess):
        # So that it starts no new child meanwhile.
        process.suspend()
        for each in reversed(family(process)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers as the docs start them: on 127.0.0.1, without dashboards.

    They are killed at the end, since a cluster that has lost a part can hang while it closes.
    """
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    }
    contact = str(tmp_path / "scheduler.json")
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with ExitStack() as resources:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", contact]
            process = psutil.Popen([*command, *local], env=environment)
            resources.callback(kill, process)
            return process

        scheduler = start("scheduler", "--port=0")
        workers = start("worker", "--nworkers=2", "--nthreads=1")
        with distributed.Client(scheduler_file=contact, set_as_default=False) as client:
            client.wait_for_workers(2)
            address = client.scheduler.address
        yield Cluster(address, scheduler, workers)


def test_a_dask_cluster_that_loses_workers_gives_the_local_rows(tmp_path, cluster, monkeypatch):
    tree, index = copies(tmp_path / "tree", 24), tmp_path / "index"
    build_index(tree, tmp_path / "local")
    expected, address = all_rows(tmp_path / "local"), cluster.address
    pids = [each.pid for each in cluster.workers.children()]
    processes = [cluster.scheduler, *family(cluster.workers)]
    sockets = [socket for each in processes for socket in each.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}

    assert run("index", tree, "-o", tmp_path / "calm", "--scheduler", address).status == 0
    assert all_rows(tmp_path / "calm") == expected

    killed = []

    def kill_the_stalled_worker(_):
        for report in index.glob("staging/*/stalled"):
            if not killed and report.read_text().endswith("\n"):
                killed.append(int(report.read_text()))
                assert killed[0] in pids
                psutil.Process(killed[0]).kill()

    monkeypatch.setattr(dispatch, "run_job", stalling_job)
    build_index(tree, index, scheduler=address, progress=kill_the_stalled_worker)
    assert killed
    assert all_rows(index) == expected

    write(tree, {"killer.so": fixtures.read(CUDA), "other.so": fixtures.read(CUDA)})
    monkeypatch.setattr(dispatch, "run_job", deadly_job)
    assert build_index(tree, index, scheduler=address).read == 2
    failed = column(index, "SELECT path FROM files WHERE status = 'failed'")
    assert failed == [str(tree / "killer.so")]


def test_a_result_that_is_lost_while_it_is_fetched_is_read_again(tmp_path, cluster, monkeypatch):
    tree = copies(tmp_path / "tree", 1)
    build_index(tree, tmp_path / "local")
    monkeypatch.setattr(dispatch, "run_job", vanishing_job)
    build_index(tree, tmp_path / "index", scheduler=cluster.address)
    assert all_rows(tmp_path / "index") == all_rows(tmp_path / "local")


@pytest.mark.parametrize(
    ("part", "message"), [("workers", "has no workers"), ("scheduler", "is gone")]
)
def test_a_cluster_that_goes_away_ends_the_run(tmp_path, cluster, monkeypatch, part, message):
    tree, index = copies(tmp_path / "tree", 24), tmp_path / "index"
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "WORKER_WAIT_SECONDS", 1)
        patch.setattr(dispatch, "JOB_COST", 1)
        with pytest.raises(NotFoundError, match=message):
            build_index(
                tree,
                index,
                scheduler=cluster.address,
                progress=lambda _: kill(getattr(cluster, part)),
            )
    summary = build_index(tree, index)
    assert summary.unchanged > 0, "the rows that had arrived are kept"
    build_index(tree, tmp_path / "local")
    assert all_rows(index) == all_rows(tmp_path / "local")


def test_a_failed_connection_leaves_no_loop_running(tmp_path):
    before = set(threading.enumerate())
    with pytest.raises(NotFoundError, match="no Dask scheduler answers"):
        build_index(copies(tmp_path / "tree", 1), tmp_path / "index", scheduler="no-port")
    assert "IO loop" not in [each.name for each in set(threading.enumerate()) - before]
