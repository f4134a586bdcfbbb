import pytest

from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin_names import lacks_name
from tests import fixtures
from tests.builders import nvidia

CUBINS = ["cuda/reference.sm_90.cubin", "cuda/reference.abi7.sm_80.cubin", "cuda/spills.cubin"]


@pytest.mark.parametrize("step", [1, 7, 4096])
@pytest.mark.parametrize("name", CUBINS)
def test_only_an_absent_name_is_ruled_out(name, step):
    cubin = Region.of(fixtures.read(name))
    assert not any(lacks_name(cubin.chunks(step), each["name"]) for each in fixtures.kernels(name))
    assert lacks_name(cubin.chunks(step), "absent")


def test_nothing_is_ruled_out_for_another_layout_or_a_cut():
    real = fixtures.read(CUBINS[0])
    others = [nvidia.cubin(), fixtures.read("cuda/rdc.cubin"), real[:300], b""]
    assert [lacks_name(iter([each]), "absent") for each in others] == [False] * 4


def test_another_layout_is_not_decoded_past_its_start():
    pieces = iter([nvidia.cubin(), b"rest"])
    assert not lacks_name(pieces, "absent")
    assert list(pieces) == [b"rest"]
