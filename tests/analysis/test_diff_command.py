"""`gpuobj diff` as a user runs it."""

import os
import subprocess

import pytest

from tests import fixtures
from tests.builders import nvidia
from tests.command import GPUOBJ, run

OLD, NEW = (fixtures.path(f"cuda/libversions.so.{number}") for number in (1, 2))


def test_the_table_leads_with_lost_gpus_and_fits():
    result = run("diff", OLD, NEW)
    assert result.status == 0
    assert result.stdout.startswith("GPUs lost        T4")
    assert "argument 2: int -> long" in result.stdout
    assert "unchanged" not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_json_and_a_failed_gate():
    result = run("diff", OLD, NEW, "--json", "--fail-on", "spills,size", "--fail-on", "shared")
    answer = result.json
    assert result.status == 1
    assert answer["targets"] == {"added": [], "removed": ["sm_75"]}
    assert set(answer["gpus"]) == {"gained", "lost"}
    assert set(answer["kernels"]) >= {"added", "removed", "signature_changed", "changed"}
    assert [(v["gate"], v["name"]) for v in answer["violations"]] == [("spills", "_Z9new_spillPf")]


def test_a_saved_baseline_passes(tmp_path):
    assert run("diff", "--save-baseline", tmp_path / "base", NEW).status == 0
    result = run("diff", "-", NEW, "--fail-on", "spills", stdin=(tmp_path / "base").read_bytes())
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.startswith("No changes")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([OLD], 2),
        (["-", "-"], 2),
        ([OLD, NEW, "--fail-on", "speed"], 2),
        ([OLD, "missing.so", "--fail-on", "spills"], 3),
        ([OLD, __file__], 3),
        ([OLD, OLD, "--fail-on", "spills", "--name", "typo"], 1),
    ],
)
def test_exit_status(arguments, status):
    result = run("diff", *arguments)
    assert result.status == status
    assert result.stderr


def test_markdown_keeps_names_as_text_and_fits_a_comment(tmp_path):
    for side in ("old", "new"):
        names = [f"`|<img src=x>\\|\n@team {side}{n}{'é' * 300}" for n in range(500)]
        kernels = [nvidia.Kernel(name, spills=1, stack=8) for name in names]
        (tmp_path / side).write_bytes(nvidia.cubin(kernels))
    result = run(
        *("diff", tmp_path / "old", tmp_path / "new"),
        *("--format", "markdown", "--fail-on", "spills,kernel-removed"),
    )
    assert len(result.stdout.encode()) < 65_536
    assert "Removed kernels (500)" in result.stdout
    assert "`\\x60\\|<img src=x>\\x5c\\|\\n@team old0" in result.stdout
    outside_code = "".join(result.stdout.split("`")[::2])
    assert "<img" not in outside_code
    assert "@team" not in outside_code


def test_a_closed_pipe_keeps_a_failed_gate():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        command = [*GPUOBJ, "diff", OLD, NEW, "--fail-on", "spills"]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_summary_is_refused_with_the_options_that_diff_needs():
    summary = run("inspect", OLD).stdout.encode()
    assert "--analysis kernels --detail complete" in run("diff", "-", NEW, stdin=summary).stderr
