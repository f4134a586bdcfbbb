"""Runs and workers that are killed, on this machine."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from gpuobj import CapacityError
from gpuobj.analysis.index import dispatch
from gpuobj.analysis.index.api import build_index, query_index
from tests import fixtures
from tests.analysis.index_helpers import (
    CUDA,
    TABLES,
    all_rows,
    column,
    copies,
    deadly_job,
    plain_rows,
)
from tests.trees import write

KILLED_RUN = """
import os, signal, sys
from gpuobj.analysis.index import dispatch
from gpuobj.analysis.index.api import build_index

def kill_once_rows_are_in(progress):
    if len(os.listdir(os.path.join(sys.argv[2], "files"))) > 1:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

dispatch.COMMIT_SECONDS, dispatch.JOB_COST = 0, 1
build_index(sys.argv[1], sys.argv[2], jobs=1, progress=kill_once_rows_are_in)
"""


def test_a_killed_run_continues_and_ends_with_the_same_rows(tmp_path):
    tree, index = copies(tmp_path / "tree", 30), tmp_path / "index"
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, tree, index], capture_output=True)
    assert killed.returncode
    assert not killed.stderr
    (kept,) = column(index, "SELECT count(*) FROM files")
    assert 0 < kept < 30
    summary = build_index(tree, index)
    assert (summary.unchanged, summary.read) == (kept, 30 - kept)
    build_index(tree, tmp_path / "undisturbed")
    assert all_rows(index) == all_rows(tmp_path / "undisturbed")
    assert os.listdir(index / "staging") == []


def test_the_index_is_valid_at_every_step_of_an_update(tmp_path, monkeypatch):
    """Only renames and deletions change what readers see, so a copy is taken before each."""
    tree, index, numbers = copies(tmp_path / "tree", 3), tmp_path / "index", count()
    build_index(tree, index)
    old = all_rows(index)
    (tree / "lib000.so").unlink()
    write(tree, {"lib001.so": fixtures.read(CUDA)})

    def copying(step):
        def copy_first(path, *rest, **keywords):
            if str(path).endswith((".json", ".parquet", ".ids", ".state")) or rest:
                shutil.copytree(index, tmp_path / f"moment-{next(numbers)}")
            return step(path, *rest, **keywords)

        return copy_first

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying(os.replace))
        patch.setattr(os, "unlink", copying(os.unlink))
        build_index(tree, index)
    new, moments = all_rows(index), sorted(tmp_path.glob("moment-*"))
    assert len(moments) > 10
    for moment in moments:
        for table in TABLES:
            rows = plain_rows(moment, table)
            assert all(row in old[table] for row in rows) or all(row in new[table] for row in rows)
            assert len(set(map(repr, rows))) == len(rows)
        paths = ", ".join(f"(SELECT list(DISTINCT path ORDER BY path) FROM {t})" for t in TABLES)
        files, objects, kernels = query_index(moment, f"SELECT {paths}").rows[0].values()
        assert files == objects == kernels
    for moment in moments[::3]:
        build_index(tree, moment, jobs=1)
        assert all_rows(moment) == new


def test_a_dead_worker_costs_a_retry_and_a_killer_only_itself(tmp_path, monkeypatch):
    tree, index = copies(tmp_path / "tree", 10), tmp_path / "index"
    write(tree, {"a/once.so": fixtures.read(CUDA), "z/killer.so": fixtures.read(CUDA)})
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "run_job", deadly_job)
        assert build_index(tree, index, jobs=1).failed_files == 1
    (failed,) = query_index(index, "FROM files WHERE status <> 'complete'").rows
    assert (Path(failed["path"]).name, failed["error_code"]) == ("killer.so", "capacity")
    assert column(index, "SELECT count(DISTINCT path) FROM kernels") == [11]
    summary = build_index(tree, index)
    assert (summary.read, summary.failed_files) == (1, 0)


def blaming_job(task):
    """As on Dask, where a job that waits behind the killer is lost with it."""
    names = {Path(source.path).name for each in task.inputs for source in each.sources}
    losses = list(Path(task.spool).glob("blamed-*"))
    if "innocent.so" in names and len(losses) < 2:
        Path(task.spool, f"blamed-{len(losses)}").touch()
        os._exit(9)
    return deadly_job(task)


def test_a_file_that_was_lost_beside_the_killer_is_not_blamed(tmp_path, monkeypatch):
    tree, index = tmp_path / "tree", tmp_path / "index"
    write(tree, {"innocent.so": fixtures.read(CUDA), "killer.so": fixtures.read(CUDA)})
    monkeypatch.setattr(dispatch, "run_job", blaming_job)
    build_index(tree, index, jobs=2)
    failed = column(index, "SELECT path FROM files WHERE status = 'failed'")
    assert failed == [str(tree / "killer.so")]


def test_no_file_is_blamed_when_no_worker_can_start(tmp_path, monkeypatch):
    tree, index = copies(tmp_path / "tree", 2), tmp_path / "index"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "missing"))
        with pytest.raises(CapacityError, match="needs a worker process"):
            build_index(tree, index)
    assert column(index, "SELECT count(*) FROM files") == [0]
