"""ROCm's releases and HIP's order of devices. tests/runtimes has these answers from HIP itself."""

import sys

import pytest

import gpuobj
from gpuobj.gpus.detect import select_gpus
from gpuobj.model.errors import NotFoundError
from tests import gpu_code
from tests.builders import amd, elf
from tests.runtimes import mock_rocm

with_mock_tools = pytest.mark.skipif(sys.platform == "win32", reason="they are sh scripts")


@pytest.fixture
def library(tmp_path):
    def write(*targets, compressed=False, needs=()):
        bundle = amd.bundle_for(*targets)
        path = tmp_path / "app" / "libdemo.so"
        path.parent.mkdir(exist_ok=True)
        content = amd.ccob(bundle, version=2) if compressed else bundle
        path.write_bytes(gpu_code.library(content, needs=needs))
        return path

    return write


@pytest.fixture
def computer(tmp_path, monkeypatch):
    def install(*gpus, release=None):
        mock_rocm.install(tmp_path / "rocm", monkeypatch, gpus, release)

    return install


def on(target, path, **options):
    answer = gpuobj.check(path, gpus="auto", **options)
    return next(each for each in answer.verdicts if each.target == target)


@pytest.mark.parametrize(
    ("target", "gpu", "too_old", "first"),
    [
        ("gfx11-generic", "rx7900xtx", "6.3", "6.4"),
        ("gfx950", "gfx950", "6.3", "6.4"),
        ("gfx1201", "gfx1201", "6.1", "6.2"),
    ],
)
def test_first_release(library, target, gpu, too_old, first):
    (before,) = gpuobj.check(library(target), gpus=gpu, rocm=too_old).verdicts
    assert (before.verdict, before.remedies) == ("no", [f"update ROCm to {first} or later"])
    assert gpuobj.check(library(target), gpus=gpu, rocm=first).passed


@pytest.mark.parametrize(
    ("vgprs", "threads", "expected"),
    [(72, 1024, 0.5), (80, 1024, 0.5), (96, 512, 0.5), (72, 256, 0.875), (136, 1024, 0)],
)
def test_registers_hold_whole_workgroups(tmp_path, vgprs, threads, expected):
    path = tmp_path / "vgprs.hsaco"
    path.write_bytes(amd.code_object([amd.Kernel(vgpr=vgprs)], target="gfx942"))
    (row,) = gpuobj.list_kernels(path, gpus="mi300x", block_size=threads).rows
    assert (row.occupancy, row.occupancy_limiter) == (expected, "registers")


@with_mock_tools
class TestOrderOfDevices:
    def test_a_gpu_behind_one_without_code_gets_nothing(self, library, computer):
        computer("gfx1036", "gfx1100", "gfx1100")
        verdict = on("gfx1100", library("gfx1100"))
        assert (verdict.verdict, verdict.remedies) == (
            "no",
            ["set HIP_VISIBLE_DEVICES=1,2, which hides the other GPUs"],
        )
        assert "device 0 (gfx1036)" in verdict.reason

    def test_the_other_order_works(self, library, computer, monkeypatch):
        computer("gfx1036", "gfx1100")
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1,0")
        assert on("gfx1100", library("gfx1100")).verdict == "native"

    def test_the_remedy_counts_within_what_rocr_leaves(self, library, computer, monkeypatch):
        computer("gfx906", "gfx900", "gfx1036", "gfx1100")
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1,2,3")
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1,2")
        assert "HIP_VISIBLE_DEVICES=2," in on("gfx1100", library("gfx1100")).remedies[0]

    @pytest.mark.parametrize(("release", "expected"), [("6.3", "native"), ("7.2", "unknown")])
    def test_a_compressed_bundle(self, library, computer, release, expected):
        computer("gfx1036", "gfx1100", release=release)
        verdict = on("gfx1100", library("gfx1100", compressed=True))
        assert (verdict.verdict, len(verdict.remedies)) == (expected, expected == "unknown")

    def test_named_gpus_have_no_order(self, library, computer):
        computer("gfx1036", "gfx1100")
        answer = gpuobj.check(library("gfx1100"), gpus="gfx1036,gfx1100")
        assert [each.verdict for each in answer.verdicts] == ["no", "native"]

    def test_doctor_and_kernels_apply_it(self, library, computer):
        computer("gfx1036", "gfx1100")
        path = library("gfx1100")
        (package,) = gpuobj.doctor(path.parent).gpus[0].packages
        assert (package.status, package.code) == ("fail", "runtime")
        assert "HIP_VISIBLE_DEVICES=1" in package.remedy
        assert gpuobj.list_kernels(path, gpus="auto").rows == []


@with_mock_tools
class TestSystemRocm:
    def test_it_is_read_and_applied(self, library, computer):
        computer("gfx1100", release="6.3.3")
        path = library("gfx11-generic", needs=["libamdhip64.so.6"])
        for answer in (gpuobj.check(path, gpus="auto"), gpuobj.doctor(path.parent)):
            assert (answer.passed, answer.rocm) == (False, "6.3")

    def test_a_given_release_wins(self, library, computer):
        computer("gfx1100", release="6.3.3")
        verdict = on("gfx1100", library("gfx11-generic"), rocm="6.4")
        assert (verdict.verdict, verdict.conditions) == ("native", [])

    def test_hipconfig_answers_where_no_file_does(self, computer, tmp_path):
        computer("gfx1100")
        tool = tmp_path / "rocm" / "bin" / "hipconfig"
        tool.write_text("#!/bin/sh\nprintf 6.1.40091-a8dbc0c19\n")
        tool.chmod(0o755)
        assert select_gpus("auto").rocm == (6, 1)

    @pytest.mark.parametrize("needed", ["libamdhip64.so.7", "libamdhip64-1a2b.so", "libc10_hip.so"])
    def test_code_that_links_another_runtime_passes(self, library, computer, needed):
        computer("gfx1100", release="6.3.3")
        verdict = on("gfx1100", library("gfx11-generic", needs=[needed]))
        assert verdict.verdict == "native"
        assert verdict.conditions == ["it has a HIP runtime other than the system's 6.3"]

    @pytest.mark.parametrize("folder", [".", "rocm"])
    def test_code_that_comes_with_a_runtime_passes(self, library, computer, folder):
        computer("gfx1100", release="6.3.3")
        path = library("gfx11-generic")
        (path.parent / folder).mkdir(exist_ok=True)
        (path.parent / folder / "libamdhip64.so").write_bytes(elf.elf([]))
        named = path if folder == "." else path.parent
        for answer in (gpuobj.check(named, gpus="auto"), gpuobj.doctor(named)):
            assert (answer.passed, answer.rocm) == (True, None)


@with_mock_tools
@pytest.mark.parametrize(
    ("reported", "value", "expected"),
    [
        ("gfx1031", "10.3.0", "gfx1030"),
        ("gfx1031", "", "gfx1031"),
        ("gfx1012:xnack-", "10.3.0", "gfx1030"),
        ("gfx908:xnack-", "9.0.10", "gfx90a:xnack-"),
    ],
)
def test_override(computer, monkeypatch, reported, value, expected):
    computer(reported)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", value)
    assert [str(gpu.target) for gpu in select_gpus("auto").gpus] == [expected]


@with_mock_tools
def test_override_of_one_node(computer, monkeypatch, tmp_path):
    computer()
    agents = "Agent 1\n Name: gfx1031\n Node: 1\nAgent 2\n Name: gfx1103\n Node: 2"
    tool = tmp_path / "rocm" / "bin" / "rocminfo"
    tool.write_text(f"#!/bin/sh\necho '{agents}'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0")
    assert [str(gpu.target) for gpu in select_gpus("auto").gpus] == ["gfx1030", "gfx1100"]


@with_mock_tools
def test_an_override_that_the_runtime_refuses_is_named(computer, monkeypatch):
    computer("gfx1031")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "gfx1030")
    with pytest.raises(NotFoundError, match="HSA_OVERRIDE_GFX_VERSION='gfx1030'"):
        select_gpus("auto")
