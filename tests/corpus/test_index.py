import pytest

from gpuobj.analysis.check.api import check
from gpuobj.analysis.index.api import build_index
from gpuobj.analysis.listing.api import list_targets
from tests.analysis.index_helpers import assert_same_kernels, without_payload_coverage
from tests.corpus import packages


@pytest.mark.corpus
def test_an_index_of_the_small_packages_answers_as_they_do(tmp_path):
    paths = [packages.download(name) for name in packages.SMALL]
    build_index(paths, tmp_path)
    assert_same_kernels(tmp_path, paths)
    assert list_targets(tmp_path) == list_targets(paths)
    assert without_payload_coverage(check(tmp_path)) == without_payload_coverage(check(paths))


@pytest.mark.large
@pytest.mark.parametrize("name", packages.LARGE)
def test_an_index_of_a_large_package_has_its_kernels(tmp_path, name):
    build_index(packages.unpacked(name), tmp_path)
    assert_same_kernels(tmp_path, packages.unpacked(name))
