import sys

import pytest

from gpuobj.gpus.detect import select_gpus
from gpuobj.model.errors import NotFoundError, RequestError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the mock tools are sh scripts")

ROCMINFO = """
*******
Agent 1
*******
  Name:                    AMD EPYC 7763
  Marketing Name:          AMD EPYC 7763
*******
Agent 2
*******
  Name:                    gfx90a
  Marketing Name:          AMD Instinct MI250X
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-
*******
Agent 3
*******
  Name:                    gfx1100
  Marketing Name:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx1100
    ISA 2
      Name:                    amdgcn-amd-amdhsa--gfx11-generic
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    for name in ("HIP_PATH", *(f"{each}_VISIBLE_DEVICES" for each in ("CUDA", "HIP", "ROCR"))):
        monkeypatch.delenv(name, raising=False)

    def write(name, script):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    return write


def selected(values):
    selection = select_gpus(values)
    return [str(gpu) for gpu in selection.gpus], selection.driver


def test_nvidia_capability_decides_over_the_name(install):
    install("nvidia-smi", "for i in 1 2; do echo 'NVIDIA Z1, 9.0, 535.104.05'; done")
    assert selected("AUTO,t4") == (["NVIDIA Z1 (sm_90)", "T4 (sm_75)"], 535)


def test_old_nvidia_smi_without_capability(install):
    install("nvidia-smi", "case $1 in *compute_cap*) exit 2;; esac; echo 'Tesla K80, 470.82.01'")
    assert selected("auto") == (["K80 (sm_37)"], 470)


def test_rocminfo_outside_the_path(install):
    install("rocm/bin/rocminfo", f"echo '{ROCMINFO}'")
    assert selected("auto") == (["AMD Instinct MI250X (gfx90a:sramecc+:xnack-)", "gfx1100"], None)


def test_next_rocm_tool_answers_beside_nvidia(install):
    install("nvidia-smi", "echo 'Tesla T4, 7.5, [N/A]'")
    install("rocminfo", "exit 1")
    install("rocm_agent_enumerator", "echo gfx000; echo gfx942")
    assert selected("auto") == (["T4 (sm_75)", "gfx942"], None)


TWO_GPUS = """case $1 in *uuid) echo GPU-aa11; echo GPU-bb22;;
*) echo 'Tesla T4, 7.5, 580.1'; echo 'NVIDIA H100 NVL, 9.0, 580.1';; esac"""


@pytest.mark.parametrize(
    ("mask", "expected"),
    [("1", "H100"), ("1,0", "H100 T4"), ("0,7,1", "T4"), ("GPU-bb", "H100"), ("MIG-1", "T4 H100")],
)
def test_cuda_visible_devices(install, monkeypatch, mask, expected):
    install("nvidia-smi", TWO_GPUS)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert [gpu.name for gpu in select_gpus("auto").gpus] == expected.split()


@pytest.mark.parametrize("mask", ["", "-1"])
def test_hidden_gpus_are_named_as_the_cause(install, monkeypatch, mask):
    install("nvidia-smi", TWO_GPUS)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    with pytest.raises(NotFoundError, match="CUDA_VISIBLE_DEVICES"):
        select_gpus("auto")


def test_hip_counts_within_what_rocr_leaves(install, monkeypatch, tmp_path):
    install("sdk/bin/offload-arch", "echo gfx1036; echo gfx1100; echo gfx942")
    monkeypatch.setenv("HIP_PATH", str(tmp_path / "sdk"))
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1,2")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert selected("auto") == (["gfx942"], None)


def test_one_bad_device_does_not_cost_the_others(install):
    lines = "Unable to determine the device handle", "Z9, [N/A], 580.1", "Tesla T4, 7.5, 580.1"
    install("nvidia-smi", "".join(f"echo '{line}'; " for line in lines) + "exit 15")
    assert selected("auto") == (["T4 (sm_75)"], 580)
    assert len(select_gpus("auto").notes) == 2


@pytest.mark.parametrize("path", ["", ".", "bin"])
def test_no_program_is_run_from_the_current_folder(install, monkeypatch, tmp_path, path):
    for name in ("nvidia-smi", "bin/nvidia-smi", "bin/rocminfo"):
        install(name, "echo 'gfx942, 9.0, 580.1'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("ROCM_PATH", ".")
    with pytest.raises(NotFoundError):
        select_gpus("auto")


def test_no_tool(install):
    with pytest.raises(NotFoundError, match="nvidia-smi is not installed; no ROCm tool"):
        select_gpus("auto")


def test_failing_tools_are_quoted(install):
    install("nvidia-smi", "echo 'No devices were found'; exit 6")
    install("rocminfo", "echo nothing")
    with pytest.raises(NotFoundError, match=r"No devices were found.*rocminfo lists no GPU"):
        select_gpus("auto")


def test_names_alone_give_no_driver(install):
    install("nvidia-smi", "echo 'Tesla T4, 7.5, 535.1'")
    assert selected("h100") == (["H100 (sm_90)"], None)


@pytest.mark.parametrize("values", ["", " ;, ", []])
def test_an_empty_list_is_an_error(values):
    with pytest.raises(RequestError, match="no GPU is named"):
        select_gpus(values)
