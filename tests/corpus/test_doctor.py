"""`doctor` and the gates on real packages.

The right answers are model-labelled, from each package's toolkit and declared targets.
"""

import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

import gpuobj
from tests.command import run
from tests.corpus.packages import cache_folder, download, environment, torch_environment

pytestmark = [pytest.mark.corpus, pytest.mark.large]


def by_gpu(inputs, gpus, **keywords):
    answer = gpuobj.doctor(inputs, gpus=gpus, **keywords)
    return {gpu: each.packages for gpu, each in zip(gpus, answer.gpus, strict=True)}


def named(rows, name):
    (row,) = (each for each in rows if each.name == name)
    return row


def test_the_torch_environment():
    supported = ["h100", "a100", "rtx4090", "rtx5090", "b200"]
    others = ["t4", "v100", "gtx1080", "rx7900xtx", "dgx spark"]
    rows = by_gpu(torch_environment(), supported + others)
    assert {row.status for gpu in supported for row in rows[gpu]} == {"ok"}
    (warned,) = (row for row in rows["t4"] if row.status != "ok")
    assert (warned.name, warned.code) == ("torch", "gap")
    assert "libtorch_cuda_linalg.so" in warned.reason
    for first in (rows["v100"][0], rows["gtx1080"][0]):
        assert (first.name, first.status, "CUDA 12" in first.remedy) == ("torch", "fail", True)
    assert named(rows["rx7900xtx"], "torch").code == "other-vendor"
    assert named(rows["rx7900xtx"], "triton").code == "runtime-compiled"
    assert named(rows["dgx spark"], "torch").code == "wrong-cpu"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [(["--gpu=h100"], 0, "13 ok"), (["--gpu=h100", "--driver=535"], 1, "needs driver 580")],
)
def test_the_answer_fits_a_screen(options, status, words):
    result = run("doctor", torch_environment(), *options)
    lines = result.stdout.splitlines()
    assert (result.status, words in result.stdout) == (status, True)
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 100


def beside_torch(folder, *names):
    """The environment as it is after installing these wheels into it."""
    shutil.copytree(torch_environment(), folder, copy_function=os.link, dirs_exist_ok=True)
    for name in names:
        with zipfile.ZipFile(download(name)) as wheel:
            for member in wheel.namelist():
                if not member.endswith("/"):
                    (folder / member).unlink(missing_ok=True)
            wheel.extractall(folder)
    return folder


@pytest.fixture
def folder():
    """On the file system of the environment, whose files it links."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name:
        yield Path(name)


def test_packages_beside_torch(folder):
    beside_torch(folder, "bitsandbytes51", "cupy12")
    rows = by_gpu(folder, ["rtx5090", "h100", "rx7900xtx"])
    quantiser, cupy = named(rows["rtx5090"], "bitsandbytes"), named(rows["h100"], "cupy-cuda12x")
    assert (quantiser.status, "cuda130" in quantiser.reason) == ("ok", True)
    assert (cupy.code, "libnvrtc.so.12" in cupy.reason) == ("missing-library", True)
    assert named(rows["rx7900xtx"], "torch").code == "other-vendor"


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("onnxruntime-gpu", {"h100": "ok", "a100": "ok", "rtx5090": "ok", "v100": "fail"}),
        ("aiter", {"mi300x": "ok", "rx6900xt": "fail"}),
        ("flashinfer", {"b200": "ok", "h100": "fail"}),
        ("vllm", {"h100": "ok", "a100": "ok", "rtx5090": "ok", "v100": "fail"}),
        ("cusparse12", {"h100": "ok"}),
        ("xformers-windows", {"t4": "warn"}),
        ("gpt4all", {"rx7900xtx": "ok"}),
        ("torch1", {"h100": "fail"}),
        ("tensorflow", {"rtx5090": "fail"}),
    ],
)
def test_wheels(name, statuses):
    rows = by_gpu(download(name), list(statuses))
    assert {gpu: row.status for gpu, (row,) in rows.items()} == statuses


@pytest.mark.parametrize(
    ("name", "gpu", "status", "code"),
    [
        ("torch-windows", "rtx3060", "fail", "cpu-build"),
        ("triton3.1", "rtx5090", "fail", "compiler"),
        ("triton3.1", "h100", "ok", "runtime-compiled"),
    ],
)
def test_the_cause_in_a_wheel(name, gpu, status, code):
    assert [(row.status, row.code) for row in by_gpu(download(name), [gpu])[gpu]] == [
        (status, code)
    ]


def test_an_older_torch_with_its_pinned_helpers():
    assert gpuobj.doctor(environment("torch2.6"), gpus="t4,v100")
    assert gpuobj.doctor(environment("torch2.6"), gpus="a100,rtx4090,h100", driver=535)


@pytest.mark.parametrize("name", ["torch", "torch2.6", "jax", "tensorflow"])
def test_a_healthy_environment_has_no_finding_about_loading(name):
    rows = by_gpu(environment(name), ["a100"])["a100"]
    of_code = {"native", "jit", "specialised", "runtime-compiled", "gap"}
    assert {each.code for row in rows for each in row.findings} <= of_code


@pytest.mark.parametrize(
    ("wheel", "name", "status", "code"),
    [
        ("torchvision0.24", "torchvision", "fail", "missing-library"),
        ("nccl12", "nvidia-nccl-cu13", "fail", "overwritten"),
        ("ctranslate2", "ctranslate2", "warn", "missing-library"),
    ],
)
def test_a_package_that_does_not_fit_the_environment(folder, wheel, name, status, code):
    first = by_gpu(beside_torch(folder, wheel), ["h100"])["h100"][0]
    assert (first.name, first.status, first.code) == (name, status, code)


def test_wheels_that_do_not_fit_each_other():
    first = by_gpu([download("cusparse12"), download("nvjitlink12")], ["h100"])["h100"][0]
    assert (first.status, first.code) == ("fail", "missing-symbol")


def test_a_pruned_wheel(tmp_path):
    pruned = tmp_path / download("torchvision").name
    gpuobj.prune(download("torchvision"), gpus="sm_86", output=pruned)
    assert [row.status for row in by_gpu(pruned, ["t4"])["t4"]] == ["fail"]


def test_wheels_without_compiled_kernels():
    assert [row.code for row in by_gpu(download("openmm"), ["h100"])["h100"]] == [
        "runtime-compiled"
    ]
    assert not gpuobj.doctor(download("xformers"), gpus="h100")


def test_loose_cubins_with_kernels_for_each_gpu_are_native():
    assert gpuobj.check(download("flashinfer"), gpus="b200").verdicts[0].verdict == "native"


def test_a_gpu_that_was_partly_served_can_still_lose():
    assert "T4" in gpuobj.size(download("cusparse"), drop="sm_75").drop.gpus_lost
