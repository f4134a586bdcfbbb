"""`diff` on real packages."""

from collections import Counter

import pytest

from gpuobj.analysis.diff.api import diff, save_baseline
from tests import oracles
from tests.corpus.packages import SMALL, download, libraries

EVERY_GATE = "gpu-lost,kernel-removed,layout,spills,occupancy,registers,shared,size"


def vendor_kernels(package):
    """From cuobjdump and llvm-cxxfilt: each kernel's signature, and its name without parameters."""
    objects = [each for path in libraries(package) for each in oracles.cuda_objects(path)]
    names = sorted({kernel["name"] for each in objects for kernel in each["kernels"]})
    signatures = oracles.run("llvm-cxxfilt", *names).splitlines()
    plain = oracles.run("llvm-cxxfilt", "--no-params", *names).splitlines()
    return dict(zip(signatures, plain, strict=True))


@pytest.mark.corpus
def test_nvjpeg_12_against_13():
    answer = diff(download("nvjpeg12"), download("nvjpeg13"))
    kernels = answer.kernels
    assert "V100" in answer.gpus.lost
    assert "T4" not in answer.gpus.lost
    old, new = vendor_kernels("nvjpeg12"), vendor_kernels("nvjpeg13")
    gone = Counter(old[name] for name in old.keys() - new.keys())
    came = Counter(new[name] for name in new.keys() - old.keys())
    expected = (gone & came).total(), (gone - came).total(), (came - gone).total()
    assert (len(kernels.signature_changed), len(kernels.removed), len(kernels.added)) == expected
    assert expected == (96, 1, 2)
    assert all(each.old_name != each.name for each in kernels.signature_changed)
    assert [(each.old, each.new) for each in answer.min_driver] == [(525, 580)]
    assert answer.paths.added == answer.paths.removed == []


@pytest.mark.corpus
@pytest.mark.parametrize("name", SMALL)
def test_a_package_equals_itself_and_its_baseline(name, tmp_path):
    package = download(name)
    save_baseline(package, tmp_path / "baseline")
    for old in (package, tmp_path / "baseline"):
        answer = diff(old, package, fail_on=EVERY_GATE)
        assert (answer.is_empty, answer.violations) == (True, [])


@pytest.mark.large
@pytest.mark.parametrize("name", ["torch", "nccl", "bitsandbytes"])
def test_a_large_package_equals_its_baseline(name, tmp_path):
    save_baseline(libraries(name), tmp_path / "baseline")
    answer = diff(tmp_path / "baseline", libraries(name))
    assert answer.is_empty
    assert answer.old.kernel_count == answer.new.kernel_count > 0
