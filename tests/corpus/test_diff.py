"""`diff` on real packages."""

import pytest

from gpuobj.analysis.diff.api import diff, save_baseline
from tests.corpus.packages import SMALL, download, libraries

EVERY_GATE = "gpu-lost,kernel-removed,layout,spills,occupancy,registers,shared,size"


@pytest.mark.corpus
def test_nvjpeg_12_against_13():
    answer = diff(download("nvjpeg12"), download("nvjpeg13"))
    kernels = answer.kernels
    assert "V100" in answer.gpus.lost
    assert "T4" not in answer.gpus.lost
    assert (len(kernels.signature_changed), len(kernels.removed), len(kernels.added)) == (96, 1, 2)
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
