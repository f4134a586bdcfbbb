import gc
import json
import os
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpuobj
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Progress
from gpuobj.mcp.cache import Cache, memory_of
from gpuobj.mcp.session import Call, Session
from gpuobj.mcp.tools import TOOLS
from tests import fixtures
from tests.builders import nvidia as nv
from tests.mcp.client import CHECK, DIFF, DRIVES, INSPECT, KERNEL, SIZE

PATH = str(fixtures.EXAMPLE)


@pytest.fixture
def reads(monkeypatch):
    """Grows with each pass of the engine."""
    passes, nodes = [], Reading.nodes
    monkeypatch.setattr(Reading, "nodes", lambda *given: passes.append(1) or nodes(*given))
    return passes


@pytest.fixture
def ask():
    session = Session({"jobs": 1}, 1 << 30)
    return lambda tool, **arguments: TOOLS[tool].run(session, arguments, Call(DRIVES))


def test_an_answer_from_an_index_follows_its_files(ask, later, tmp_path):
    library = tmp_path / "library.so"
    library.write_bytes(fixtures.read("cuda/libreference.so"))
    gpuobj.build_index(library, tmp_path / "index", jobs=1)
    question = {"paths": [str(tmp_path / "index")], "gpus": ["h100"]}
    assert "native" in repr(ask(CHECK, **question))
    library.write_bytes(fixtures.read("amd/libvaried.so"))
    assert "no code for NVIDIA" in repr(ask(CHECK, **question))


@pytest.fixture
def later(monkeypatch):
    """As if every file had been written a minute ago."""
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)


@pytest.mark.parametrize(
    ("tool", "arguments", "paging"),
    [
        (INSPECT, {"path": PATH, "analysis": "kernels"}, {"view": {"collection": "kernels"}}),
        (INSPECT, {"path": PATH}, {"detail": "complete"}),
        (KERNEL, {"path": PATH, "name": "saxpy"}, {"page": {"at": "rows", "offset": 1}}),
        (CHECK, {"paths": [str(fixtures.EXAMPLE.parent)]}, {"page": {"at": "verdicts"}}),
        (SIZE, {"paths": [PATH]}, {"page": {"at": "rows"}}),
        (DIFF, {"old": PATH, "new": PATH}, {"page": {"at": "kernels.added"}}),
    ],
)
def test_paging_does_not_read_again(ask, reads, tool, arguments, paging):
    ask(tool, **arguments)
    assert reads
    reads.clear()
    ask(tool, **arguments, **paging)
    assert not reads


def test_equal_calls_at_once_share_one_read(ask, reads):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: ask(INSPECT, path=PATH, analysis="kernels"), range(6)))
    assert len(reads) == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of the last change")
@pytest.mark.usefixtures("later")
def test_a_rewrite_that_keeps_size_and_date_is_noticed(ask, reads, tmp_path):
    (path := tmp_path / "module.ptx").write_bytes(nv.ptx(target="sm_80"))
    before = path.stat()
    for _ in range(2):
        assert ask(INSPECT, path=str(path))["targets"][0]["target"] == "sm_80"
    assert len(reads) == 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(nv.ptx(target="sm_90"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ask(INSPECT, path=str(path))["targets"][0]["target"] == "sm_90"


def test_a_file_written_this_instant_is_not_kept(ask, reads, tmp_path, monkeypatch):
    (path := tmp_path / "module.ptx").write_bytes(nv.ptx())
    monkeypatch.setattr(time, "time_ns", lambda: path.stat().st_mtime_ns)
    for _ in range(2):
        ask(INSPECT, path=str(path))
    assert len(reads) == 2


@pytest.mark.usefixtures("later")
def test_a_file_added_deep_in_a_folder_is_noticed(ask, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    for count in (1, 2):
        (inner / f"{count}.ptx").write_bytes(nv.ptx())
        assert ask(SIZE, paths=[str(tmp_path)])["file_bytes"] == count * len(nv.ptx())


def test_the_least_recently_used_goes_first():
    report = gpuobj.inspect(PATH, analysis="kernels")
    cache = Cache(memory_of(report) * 5 // 2)
    for question in "aba":
        assert cache.get(question, 0) or cache.put(question, 0, report)
    cache.put("c", 0, report)
    assert [cache.get(question, 0) is report for question in "abc"] == [True, False, True]
    assert not Cache(memory_of(report) // 2).put("a", 0, report)


def test_the_size_is_that_of_real_memory():
    cubin = nv.cubin([nv.Kernel(f"kernel_{n}") for n in range(500)])
    text = nv.ptx(f"// {'x' * 1_000_000}\n{nv.REFERENCE_ENTRY}")
    data = nv.fatbin(nv.ptx_entry(text), *[nv.cubin_entry(cubin)] * 10)
    tracemalloc.start()
    try:
        report = gpuobj.inspect(data, analysis="kernels", jobs=1)
        estimate = memory_of(report)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del report
        gc.collect()
        freed = held - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert freed <= estimate < 1.5 * freed


def test_progress_only_grows_over_two_passes():
    call, seen = Call(DRIVES), []
    for progress in [(5, 10), (10, 10), (2, 20), (20, 20)]:
        call.advance(Progress(*progress))
        seen.append(call.progress)
    assert seen == [(5, 10), (10, 10), (12, 30), (30, 30)]


@pytest.mark.usefixtures("later")
def test_a_change_to_tritons_record_beside_a_cubin_is_noticed(ask, tmp_path):
    (path := tmp_path / "kernel.cubin").write_bytes(fixtures.read("symbols/plain.cubin"))
    for shared in (512, 16384):
        record = {"name": "regrade", "num_warps": 4, "shared": shared}
        (tmp_path / "kernel.json").write_text(json.dumps(record))
        [row] = ask(KERNEL, path=str(path), name="regrade", gpus=["h100"])["rows"]
        assert row["dynamic_shared_bytes"] == shared
