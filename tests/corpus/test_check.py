import pytest

from gpuobj.analysis.check.api import check
from tests.corpus import packages

GPUS = ["V100", "H100", "RTX 5090", "MI300X"]


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nvjpeg11", "native native jit no"),
        ("nvjpeg12", "native native native no"),
        ("nvjpeg12-windows", "native native native no"),
        ("nvjpeg13", "no native native no"),
        ("jax-rocm7", "no no no native"),
        ("librocrand1", "no no no no"),
    ],
)
def test_verdicts(name, expected):
    answer = check(packages.download(name), gpus=GPUS)
    assert [each.verdict for each in answer.verdicts] == expected.split()


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "gpu", "driver"),
    [
        ("nvjpeg11", "H100", 450),
        ("nvjpeg11", "RTX 5090", 520),
        ("nvjpeg12", "H100", 525),
        ("nvjpeg13", "H100", 580),
    ],
)
def test_minimum_driver(name, gpu, driver):
    assert check(packages.download(name), gpus=gpu).verdicts[0].min_driver == driver


@pytest.mark.large
def test_a_package_for_three_vendors():
    answer = check(packages.unpacked("bitsandbytes"), gpus="H100,MI300X")
    assert [each.verdict for each in answer.verdicts] == ["native", "native"]


def assert_as_deep(inputs, gpus):
    default, deep = (check(inputs, gpus=gpus, deep=each).verdicts for each in (False, True))
    for ours, theirs in zip(default, deep, strict=True):
        assert [(f.path, f.verdict, f.kernels, f.best, f.min_driver) for f in ours.files] == [
            (f.path, f.verdict, f.kernels, f.best, f.min_driver) for f in theirs.files
        ]


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["nvjpeg11", "nvjpeg12", "nvjpeg13"])
def test_the_default_judges_as_deep_does(name):
    assert_as_deep(packages.unpacked(name), "V100,H100")


@pytest.mark.large
def test_the_default_judges_torchs_environment_as_deep_does():
    assert_as_deep(packages.torch_environment(), "H100")


@pytest.mark.large
def test_tensorflows_ptx_is_only_for_hopper():
    answer = check(packages.download("tensorflow"), gpus="H100,RTX 5090")
    hopper, blackwell = (each.kernels.missing for each in answer.verdicts)
    assert (hopper, blackwell > 0) == (0, True)
