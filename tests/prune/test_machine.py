"""What an override and this computer's other AMD GPUs add to the code that stays."""

import sys

import pytest

import gpuobj
from tests.prune.samples import bundle, fatbin
from tests.runtimes import mock_rocm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the tools are shell scripts")

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
PRESENT = ("gfx942", "gfx1030", "gfx1031", "gfx1036", "gfx1100")


@pytest.fixture
def computer(tmp_path, monkeypatch):
    def install(devices, **variables):
        mock_rocm.install(tmp_path / "rocm", monkeypatch, devices.split())
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return install


@pytest.mark.parametrize(
    ("devices", "variables", "gpu", "kept"),
    [
        ("", {OVERRIDE: "10.3.0"}, "rx6700xt", "gfx1030 gfx1031"),
        ("gfx1031", {OVERRIDE: "10.3.0"}, "auto", "gfx1030"),
        ("gfx1036 gfx1100", {}, "auto", "gfx1036 gfx1100"),
        ("gfx1036 gfx1100", {}, "rx7900xtx", "gfx1036 gfx1100"),
        ("gfx1036 gfx1100", {}, "mi300x", "gfx942"),
        ("gfx1036 gfx1100", {"HIP_VISIBLE_DEVICES": "1"}, "rx7900xtx", "gfx1100"),
        ("gfx1103 gfx1100", {}, "auto", "gfx1100"),
        ("gfx1103 gfx1100", {}, "rx7900xtx", "gfx1100"),
    ],
)
def test_what_stays(cut, computer, devices, variables, gpu, kept):
    computer(devices, **variables)
    answer, result = cut(bundle(*PRESENT), gpus=gpu)
    assert result == bundle(*kept.split())
    warnings = ["gpu-unserved: no code serves gfx1103"] if "gfx1103" in devices else []
    assert answer.limitations == warnings


def test_code_for_the_override_alone_is_enough(cut, computer):
    computer("", **{OVERRIDE: "10.3.0"})
    answer, result = cut(bundle("gfx1030", "gfx1100"), gpus="rx6700xt")
    assert (result, answer.limitations) == (bundle("gfx1030"), [])


def test_an_override_for_one_device_is_followed(cut, computer, tmp_path):
    computer("", **{f"{OVERRIDE}_2": "10.3.0"})
    agents = ((1, "gfx1036", "AMD Radeon Graphics"), (2, "gfx1030", "AMD Radeon RX 6700 XT"))
    tool = tmp_path / "rocm" / "bin" / "rocminfo"
    lines = (
        f"echo '{line}'\n"
        for node, target, name in agents
        for line in (f"Agent {node}", f"Name: {target}", f"Marketing Name: {name}", f"Node: {node}")
    )
    tool.write_text("#!/bin/sh\n" + "".join(lines))
    tool.chmod(0o755)
    assert cut(bundle(*PRESENT), gpus="rx6700xt")[1] == bundle("gfx1030", "gfx1031", "gfx1036")


@pytest.mark.parametrize(
    ("devices", "variables", "request_", "message"),
    [
        ("gfx1103 gfx1201", {}, {"gpus": "auto"}, "no code serves gfx1103 or gfx1201"),
        ("gfx1036 gfx1201", {}, {"gpus": "gfx1201"}, "no code serves gfx1201"),
        ("gfx1036 gfx1100", {}, {"gpus": "gfx1100", "drop": "gfx1036"}, "gfx1036 is to be kept"),
        ("", {OVERRIDE: "gfx1030"}, {"gpus": "rx6700xt"}, "is not like 10.3.0"),
    ],
)
def test_refusals(cut, computer, devices, variables, request_, message):
    computer(devices, **variables)
    with pytest.raises(gpuobj.RequestError, match=message):
        cut(bundle(*PRESENT), **request_)


def test_no_tool_is_asked_about_an_nvidia_gpu(cut, computer, tmp_path):
    computer("")
    (tmp_path / "rocm" / "bin" / "amdgpu-arch").write_text(f"#!/bin/sh\n: > '{tmp_path}/asked'\n")
    cut(fatbin(), gpus="h100")
    assert not (tmp_path / "asked").exists()
