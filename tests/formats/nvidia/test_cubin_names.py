import pytest

from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin_names import lacks_name
from tests import fixtures
from tests.builders import nvidia

CUBINS = ["cuda/reference.sm_90.cubin", "cuda/reference.abi7.sm_80.cubin", "cuda/spills.cubin"]


@pytest.mark.parametrize("name", CUBINS)
def test_only_an_absent_name_is_ruled_out(name):
    cubin = Region.of(fixtures.read(name))
    assert not any(lacks_name(cubin, kernel["name"]) for kernel in fixtures.kernels(name))
    assert lacks_name(cubin, "absent")


def test_nothing_is_ruled_out_for_another_layout_or_a_cut():
    real = fixtures.read(CUBINS[0])
    others = [nvidia.cubin(), fixtures.read("cuda/rdc.cubin"), real[:300], b""]
    assert [lacks_name(Region.of(each), "absent") for each in others] == [False] * 4
