"""`doctor` and the gates on real packages.

The right answers are model-labelled, from each package's toolkit and declared targets.
"""

import zipfile

import pytest

import gpuobj
from tests.command import run
from tests.corpus.packages import download, torch_environment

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


def test_packages_beside_torch(tmp_path):
    for name in ("bitsandbytes51", "cupy12"):
        with zipfile.ZipFile(download(name)) as wheel:
            wheel.extractall(tmp_path)
    for entry in torch_environment().iterdir():
        if not (tmp_path / entry.name).exists():
            (tmp_path / entry.name).symlink_to(entry)
    rows = by_gpu(tmp_path, ["rtx5090", "h100", "rx7900xtx"])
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
    ],
)
def test_wheels(name, statuses):
    rows = by_gpu(download(name), list(statuses))
    assert {gpu: row.status for gpu, (row,) in rows.items()} == statuses


def test_wheels_without_compiled_kernels():
    assert [row.code for row in by_gpu(download("openmm"), ["h100"])["h100"]] == [
        "runtime-compiled"
    ]
    assert by_gpu(download("xformers"), ["h100"]) == {"h100": []}


def test_loose_cubins_with_kernels_for_each_gpu_are_native():
    assert gpuobj.check(download("flashinfer"), gpus="b200").verdicts[0].verdict == "native"


def test_a_gpu_that_was_partly_served_can_still_lose():
    assert "T4" in gpuobj.size(download("cusparse"), drop="sm_75").drop.gpus_lost
