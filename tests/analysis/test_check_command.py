import os
import subprocess

import pytest

from tests import fixtures
from tests.builders import amd, archives, nvidia
from tests.command import GPUOBJ, run

PARTIAL = fixtures.path("cuda/libpartial.so")
PTX_ONLY = fixtures.path("cuda/libptx_only.so")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([PARTIAL], 0),
        ([PARTIAL, "--gpu", "a100,h100"], 1),
        ([PARTIAL, "--gpu", "h100", "--allow-partial"], 0),
        ([PARTIAL, "--gpu", "v100", "--allow-partial"], 1),
        ([PTX_ONLY, "--gpu", "8.0;9.0"], 0),
        ([PTX_ONLY, "--gpu", "8.0;9.0+PTX"], 1),
        ([PTX_ONLY, "--gpu", "h100", "--require-native"], 1),
        ([PTX_ONLY, "--gpu", "h100", "--driver", "535"], 1),
        ([PTX_ONLY, "--gpu", "h100", "--driver", "12.4"], 2),
        ([PTX_ONLY, "--gpu", "h1000"], 2),
        ([PTX_ONLY, "--gpu", ""], 2),
        (["missing.so", "--gpu", "h100"], 3),
        ([PTX_ONLY, "missing.so", "--gpu", "h100"], 3),
    ],
)
def test_exit_status(arguments, status):
    assert run("check", *arguments).status == status


def test_a_wheel_with_one_unreadable_library_fails(tmp_path):
    good = fixtures.read("cuda/libreference.so")
    wheel = tmp_path / "demo-1.0-py3-none-any.whl"
    wheel.write_bytes(archives.zip_archive({"demo/good.so": good, "demo/cut.so": good[:200]}))
    result = run("check", wheel, "--gpu", "h100", "--json")
    (answer,) = result.json["verdicts"]
    assert result.status == 1
    assert [answer[key] for key in ("gpu", "target", "verdict")] == ["H100", "sm_90", "unknown"]
    assert answer["min_driver"] == 580
    assert [(f["path"], f["package"], f["verdict"]) for f in answer["files"]] == [
        (f"{wheel}!demo/cut.so", "demo==1.0", "unknown"),
        (f"{wheel}!demo/good.so", "demo==1.0", "native"),
    ]
    ignoring = run("check", wheel, "--gpu", "h100", "--ignore", "cut.so", "--strict")
    assert ignoring.status == 0
    assert "warning" not in ignoring.stderr


def test_the_page_names_the_kernel_and_the_remedy():
    page = run("check", PARTIAL, "--gpu", "h100").stdout
    for text in ("partial", "50%", "A100", "1 kernel: scale", "arch=compute_90,code=sm_90", "580"):
        assert text in page


def test_conditions_are_printed_in_the_matrix_too():
    bundle = amd.bundle_for("gfx90a:xnack-")
    for gpus in (["--gpu", "mi250"], []):
        assert "runs with xnack-" in run("check", "-", *gpus, stdin=bundle).stdout


def test_many_files_fit_a_screen_with_failures_first(tmp_path):
    for number in range(60):
        entry = nvidia.cubin_entry(sm=80 if number == 42 else 90)
        (tmp_path / f"lib{number}.so").write_bytes(nvidia.library(nvidia.fatbin(entry)))
    lines = run("check", tmp_path, "--gpu", "h100").stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert "lib42.so" in next(line for line in lines if ".so" in line)
    assert run("check", tmp_path, "--gpu", "h100", "--all-files").stdout.count("native") == 59
    assert len(run("check", tmp_path, "--gpu", "h100", "--format", "csv").csv) == 60


def test_names_cannot_drive_the_terminal():
    cubin = nvidia.cubin([nvidia.Kernel("a\x1b[2Jb")], sm=80)
    page = run("check", "-", "--gpu", "h100", stdin=cubin).stdout
    assert "\x1b" not in page
    assert "[2Jb" in page


@pytest.mark.skipif(os.name == "nt", reason="a closed pipe is another error there")
def test_a_closed_pipe_does_not_open_the_gate():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        done = subprocess.run([*GPUOBJ, "check", PARTIAL, "--gpu", "h100"], stdout=closed)
    assert done.returncode == 1


def test_a_failed_gate_is_explained_in_every_format():
    request = ("check", PTX_ONLY, "--require-native", "--gpu", "h100,b200")
    assert run(*request).stdout.count("--require-native refuses") == 2
    assert "--require-native refuses" in run(*request, "--format", "csv").stderr


def test_an_old_driver_is_not_called_missing_code():
    page = run("check", PTX_ONLY, PARTIAL, "--gpu", "a100", "--driver", "535").stdout
    assert "the driver is too old for" in page
    assert "100% with a newer driver" in page
    assert "Missing" not in page
    assert page.count("Cause") == 1


def test_partial_with_nothing_served_is_explained():
    wheel = archives.zip_archive({"a.so": PARTIAL.read_bytes(), "b.so": PARTIAL.read_bytes()[:200]})
    assert "partial, and not no, because" in run("check", "-", "--gpu", "v100", stdin=wheel).stdout
