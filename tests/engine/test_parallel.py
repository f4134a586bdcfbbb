"""The pool must change nothing but the time taken. Thresholds are lowered so that it is used."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
from functools import partial

import pytest

import gpuobj
from gpuobj.engine.parallel import jobs, schedule
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Request
from gpuobj.system import pool
from tests.builders import amd, archives, elf
from tests.builders import nvidia as nv
from tests.reports import of_kind, read
from tests.trees import write

FATBINS = b"".join(
    nv.fatbin(nv.ptx_entry(sm=sm, codec="lz4"), nv.cubin_entry(sm=sm, codec="zstd"))
    for sm in range(70, 90)
)
LIBRARY = elf.host({".nv_fatbin": FATBINS, ".hip_fatbin": amd.ccob() + amd.bundle()})


@pytest.fixture(autouse=True)
def submitted(monkeypatch):
    monkeypatch.setattr(jobs, "JOB_COST", 5000)
    monkeypatch.setattr(schedule, "POOL_COST", 0)
    calls, submit = [], pool.WorkerPool.submit
    monkeypatch.setattr(pool.WorkerPool, "submit", lambda *a: calls.append(a) or submit(*a))
    return calls


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "lib.so"
    path.write_bytes(LIBRARY)
    return path


@pytest.mark.parametrize(
    "data",
    [
        LIBRARY,
        archives.zip_archive({"a.so": LIBRARY, "b.txt": b"text", "c.cubin": nv.cubin()}),
        archives.tar({"a.so": LIBRARY, "b.so": LIBRARY}, "gzip"),
    ],
    ids=["library", "zip", "tar.gz"],
)
def test_the_report_is_the_same_whatever_the_jobs(data, tmp_path, submitted):
    path = tmp_path / "input"
    path.write_bytes(data)
    alone = read(path, jobs=1)
    assert not submitted
    assert read(path, jobs=3) == alone
    assert read(data, jobs=2).kernels == alone.kernels
    assert len(submitted) > 4


def test_the_total_limit_ends_at_the_same_object_whatever_the_jobs(library):
    limits = gpuobj.Limits(total_bytes=20_000)
    report = read(library, jobs=2, limits=limits)
    assert report == read(library, jobs=1, limits=limits)
    assert {row.inspection for row in of_kind(report, "cubin")} == {"complete", "capacity"}
    assert sum(row.decoded_size for row in report.objects if row.sha256) <= 20_000


def die_on(target, once_marker, parent, visit):
    if visit.object and visit.object.target == target and visit.object.kind == "cubin":
        assert os.getpid() != parent
        if once_marker is None or not once_marker.exists():
            if once_marker:
                once_marker.touch()
            os._exit(9)


@pytest.mark.parametrize("only_once", [True, False])
def test_a_dead_worker_costs_at_most_the_object_that_kills_it(library, tmp_path, only_once):
    probe = partial(die_on, "sm_80", tmp_path / "died" if only_once else None, os.getpid())
    with Reading(Request("kernels", probe=probe), {"jobs": 2}) as reading:
        rows = [node.object for node in reading.nodes(reading.find(library)) if node.object]
    lost = [row for row in rows if row.inspection != "complete"]
    assert [row.id for row in rows] == [row.id for row in read(library, jobs=1).objects]
    assert [(row.target, row.inspection) for row in lost] == [("sm_80", "capacity")] * (
        not only_once
    )
    assert all("worker process died" in row.limitations[0] for row in lost)


def test_where_no_process_can_start_the_work_stays_here(library, monkeypatch, submitted):
    alone = read(library, jobs=1)
    monkeypatch.setattr(sys, "executable", str(library.with_name("missing")))
    assert read(library, jobs=2) == alone
    assert submitted


def time_out_in_a_worker(parent, visit):
    if os.getpid() != parent:
        raise TimeoutError("the file server does not answer")


def test_a_timeout_in_a_job_is_raised_and_not_waited_for(library):
    request = Request("kernels", probe=partial(time_out_in_a_worker, os.getpid()))
    with Reading(request, {"jobs": 2}) as reading, pytest.raises(TimeoutError, match="file server"):
        list(reading.nodes(reading.find(library)))


def is_well_under_way(progress):
    return progress.done > progress.total / 3


def truncate(path):
    os.truncate(path, 100)


def replace(path):
    path.with_suffix(".new").write_bytes(LIBRARY)
    os.replace(path.with_suffix(".new"), path)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(LIBRARY[:64])
    os.utime(path, ns=(1, 1))


@pytest.mark.skipif(os.name == "nt", reason="an open file cannot be replaced")
@pytest.mark.parametrize("change", [truncate, replace, overwrite])
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_file_that_changes_during_the_read(library, change, jobs):
    pending = [change]

    def meddle(progress):
        while pending and is_well_under_way(progress):
            pending.pop()(library)

    with pytest.raises(gpuobj.ChangedError, match=r"lib\.so") as caught:
        read(library, jobs=jobs, progress=meddle)
    assert caught.value.partial.artifact.file_identity == "unverified"
    assert caught.value.partial.kernels


@pytest.mark.parametrize("jobs", [1, 2])
def test_cancelling_keeps_what_was_read(library, jobs):
    stop = threading.Event()

    def cancel(progress):
        if is_well_under_way(progress):
            stop.set()

    with pytest.raises(gpuobj.CancelledError) as caught:
        read(library, jobs=jobs, cancel=stop, progress=cancel)
    assert 0 < len(caught.value.partial.kernels) < len(read(library, jobs=1).kernels)


def test_progress_rises_to_the_size_of_the_input(library):
    seen = []
    read(library, jobs=2, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == (len(LIBRARY), len(LIBRARY))


UNGUARDED = """
    import multiprocessing, sys, gpuobj
    from gpuobj.engine.parallel import jobs, schedule
    jobs.JOB_COST, schedule.POOL_COST = 5000, 0
    multiprocessing.set_start_method(sys.argv[2])
    print("started")
    print(len(gpuobj.inspect(sys.argv[1], analysis="kernels", jobs=2).kernels))
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_script_without_a_main_guard_runs_once(library, tmp_path, method):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(UNGUARDED))
    done = subprocess.run([sys.executable, script, library, method], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["started", "42"], "")


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="finds the workers in /proc")
def test_ctrl_c_stops_the_workers_and_removes_temporary_files(tmp_path):
    padded = nv.cubin(extra_sections=[elf.Section(".pad", bytes(8 << 20))])
    fatbin = nv.fatbin(*[nv.cubin_entry(padded, codec="zstd")] * 20_000)
    wheel, scratch = tmp_path / "big.zip", tmp_path / "scratch"
    wheel.write_bytes(archives.zip_archive({"lib.so": nv.library(fatbin + bytes(40 << 20))}))
    scratch.mkdir()
    command = [sys.executable, "-m", "gpuobj", "kernels", wheel, "--format", "csv", "--jobs", "2"]
    process = subprocess.Popen(
        [*command, "--max", "expansion=100000000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(scratch)},
        start_new_session=True,
    )
    for _ in range(100):
        process.stdout.readline()
    assert list(scratch.iterdir())
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.strip()) == (130, b"error: interrupted")
    assert not list(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def pid_and_id(visit):
    return os.getpid(), visit.object and visit.object.id


@pytest.fixture
def mixed_folder(tmp_path):
    layers = [archives.tar({"a.so": LIBRARY, "b.so": LIBRARY}), archives.tar({".wh.a.so": b""})]
    files = {
        "a.so": LIBRARY,
        "b.txt": b"small",
        "c.tar": archives.tar({"inner.so": LIBRARY, "inner.txt": b"text"}),
        "d.zip": archives.zip_archive({"inner.so": LIBRARY}),
        "e.so": LIBRARY[: len(LIBRARY) // 2],
        "f.tar": archives.tar(archives.oci_files(layers)),
        "g.so": LIBRARY,
    }
    return write(tmp_path / "folder", files)


@pytest.mark.parametrize("limits", [gpuobj.Limits(), gpuobj.Limits(total_bytes=20_000)])
@pytest.mark.parametrize("ask", [gpuobj.list_targets, gpuobj.list_kernels, gpuobj.check])
def test_a_folder_of_large_files_gives_the_same_whatever_the_jobs(
    mixed_folder, ask, limits, monkeypatch
):
    split = ask(mixed_folder, jobs=2, limits=limits)
    monkeypatch.setattr(jobs, "JOB_COST", 1 << 40)
    assert split == ask(mixed_folder, jobs=1, limits=limits)


def test_workers_open_the_large_libraries_of_a_folder(library):
    library.with_name("other.so").write_bytes(LIBRARY)
    with Reading(Request("kernels", probe=pid_and_id), {"jobs": 2}) as reading:
        nodes = list(reading.nodes(reading.find(library.parent)))
    assert [node.probed[1] for node in nodes] == [node.object and node.object.id for node in nodes]
    assert os.getpid() not in {node.probed[0] for node in nodes}


def test_a_file_that_changes_after_a_worker_split_it_costs_only_itself(library):
    library.with_name("other.so").write_bytes(LIBRARY)
    with Reading(Request("kernels"), {"jobs": 2}) as reading:
        nodes = reading.nodes(reading.find(library.parent))
        next(nodes)
        overwrite(library)
        list(nodes)
    changed, other = reading.tracker.files
    assert (changed.error.code, other.error, other.undecoded) == ("changed", None, 0)
