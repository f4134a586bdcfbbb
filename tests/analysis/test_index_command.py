import json
import os
import subprocess
import sys
import time

import pytest

from tests import fixtures
from tests.command import GPUOBJ, run
from tests.trees import write

WITHOUT = (
    "import sys; sys.modules[sys.argv.pop(1)] = None; from gpuobj.__main__ import main; main()"
)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    assert run("index", fixtures.EXAMPLE, "-o", folder).status == 0
    return folder


def without(module, *arguments):
    command = [sys.executable, "-c", WITHOUT, module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("command", [("targets", "--kernels"), ("check", "--gpu", "v100,h100")])
def test_commands_take_an_index_for_paths(index, command):
    assert run(*command, index) == run(*command, fixtures.EXAMPLE)


def test_query_formats_keep_text_as_text(index):
    sql = """SELECT '=1+1' AS "a.b", chr(27) || chr(155) AS "=x", 1.5 AS n, [1, 2] AS n, NULL z"""
    row = {"a.b": "=1+1", "=x": "\x1b\x9b", "n": 1.5, "n_1": [1, 2], "z": None}
    forms = ("table", "csv", "json", "jsonl")
    results = {form: run("query", index, sql, "--format", form) for form in forms}
    assert results["json"].json["rows"] == [json.loads(results["jsonl"].stdout)] == [row]
    assert results["csv"].stdout == "a.b,'=x,n,n_1,z\n'=1+1,\\x1b\\x9b,1.5,\"[1,2]\",\n"
    assert all(each.stdout.replace("\n", "").isprintable() for each in results.values())


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGTERM")
def test_a_signal_stops_an_endless_query(index, tmp_path):
    command = [*GPUOBJ, "query", index, f"SELECT count(*) FROM range({10**15}) WHERE range % 7 = 3"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        try:
            while process.poll() is None and not any(tmp_path.glob("gpuobj-*")):
                time.sleep(0.05)
            time.sleep(1)
            process.terminate()
            assert process.wait(60) == 130
        finally:
            process.kill()


def test_exit_statuses(index, tmp_path):
    assert run("query", index, "SELECT absent FROM files").status == 2
    assert run("query", tmp_path, "FROM files", "--json").json["error"]["code"] == "not-found"
    assert run("index", "-", "-o", tmp_path / "index").status == 2
    tree = write(tmp_path / "tree", {"cut": fixtures.read("cuda/stored.fatbin")[:100]})
    assert run("index", tree, "-o", tmp_path / "index").status == 3
    named = run("index", tree / "cut", "-o", tmp_path / "index")
    assert named.status == 3
    assert f"error: {tree / 'cut'}: " in named.stderr


def test_a_missing_extra_says_how_to_install_it(index, tmp_path):
    indexing = "index", fixtures.EXAMPLE, "-o", tmp_path
    for result, extra in [
        (without("duckdb", *indexing), "index"),
        (without("duckdb", "query", index, "FROM files"), "index"),
        (without("duckdb", "targets", index), "index"),
        (without("distributed", *indexing, "--scheduler", "unused"), "cluster"),
    ]:
        assert result.returncode == 3
        assert f'pip install ".[{extra}]"' in result.stderr


@pytest.mark.parametrize("arguments", [("index", "--help"), ("query", "-h"), ("check", "examples")])
def test_other_commands_import_no_extra(arguments):
    result = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, cwd=fixtures.EXAMPLE.parents[1])
    assert "gpuobj.cli" in result.stderr
    assert "duckdb" not in result.stderr
    assert "distributed" not in result.stderr
