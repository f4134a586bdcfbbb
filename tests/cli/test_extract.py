import json
import os

import pytest

from tests import fixtures
from tests.builders import nvidia
from tests.command import run


def test_a_second_run_needs_force(tmp_path):
    request = ("extract", fixtures.EXAMPLE, "-o", tmp_path, "--id", "o0.0.0")
    assert "Wrote 1 code object" in run(*request).stdout
    refused = run(*request)
    assert refused.status == 3
    assert "--force" in refused.stderr
    printed = run(*request, "--force", "--json").json
    assert printed == json.loads((tmp_path / "manifest.json").read_text())


def test_a_disk_that_fills_leaves_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    large = nvidia.cubin([nvidia.Kernel(code_bytes=1 << 17)])
    fatbin = tmp_path / "in.fatbin"
    fatbin.write_bytes(nvidia.fatbin(nvidia.cubin_entry(sm=80), nvidia.cubin_entry(large)))
    result = run(
        *("extract", fatbin, "-o", tmp_path / "out"),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16)),
    )
    assert result.status == 3
    assert f"cannot write {tmp_path / 'out'}" in result.stderr
    assert os.listdir(tmp_path) == ["in.fatbin"]


@pytest.mark.parametrize(
    ("selector", "status"), [("--target=sm_50", 0), ("--name=absent", 1), ("--gpu=v100", 0)]
)
def test_it_is_said_when_nothing_was_written(tmp_path, selector, status):
    result = run("extract", fixtures.EXAMPLE, "-o", tmp_path, selector)
    assert (result.status, os.listdir(tmp_path)) == (status, [])
    assert "Nothing was written" in result.stdout


def test_an_absent_id_is_wrong_usage(tmp_path):
    assert run("extract", fixtures.EXAMPLE, "-o", tmp_path, "--id", "o9").status == 2
