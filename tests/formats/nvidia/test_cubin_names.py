import pytest

from gpuobj.binary.codecs import Encoding
from gpuobj.binary.lazy import decoded_lazily, decoded_so_far
from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.cubin.names import kernel_names, lacks_name
from tests import fixtures
from tests.builders import nvidia
from tests.builders.common import compress

CUBINS = ["cuda/reference.sm_90.cubin", "cuda/reference.abi7.sm_80.cubin", "cuda/spills.cubin"]


def packed(cubin, step):
    encoding = Encoding("zstd", decoded_size=len(cubin))
    return decoded_lazily(encoding, Region.of(compress(cubin, "zstd")), step=step)


@pytest.mark.parametrize("step", [1, 7, 4096])
@pytest.mark.parametrize("name", CUBINS)
def test_only_an_absent_name_is_ruled_out(name, step):
    cubin = packed(fixtures.read(name), step)
    assert not any(lacks_name(cubin, kernel["name"]) for kernel in fixtures.kernels(name))
    assert lacks_name(cubin, "absent")


def test_nothing_is_ruled_out_for_another_layout_or_a_cut():
    real = fixtures.read(CUBINS[0])
    others = [nvidia.cubin(), fixtures.read("cuda/rdc.cubin"), real[:300], b""]
    assert [lacks_name(Region.of(each), "absent") for each in others] == [False] * 4


def test_the_search_ends_with_a_cut_cubin_of_undeclared_size():
    stored = Region.of(compress(fixtures.read(CUBINS[0])[:300], "zstd"))
    assert not lacks_name(decoded_lazily(Encoding("zstd"), stored), "absent")


def test_another_layout_is_not_decoded_past_its_start():
    cubin = packed(nvidia.cubin() + bytes(1 << 20), 4096)
    assert not lacks_name(cubin, "absent")
    assert decoded_so_far(cubin) == 4096


def in_pieces(data, step):
    """The first holds the headers, as a block of zstd does."""
    return iter([data[:128], *(data[at : at + step] for at in range(128, len(data), step))])


@pytest.mark.parametrize("step", [1, 7, 4096])
@pytest.mark.parametrize("name", [each for each in fixtures.names() if each.endswith(".cubin")])
def test_the_names_of_the_sections_give_the_kernels_that_cuobjdump_lists(name, step):
    pieces = in_pieces(fixtures.read(name), step)
    expected = sorted(kernel["name"] for kernel in fixtures.kernels(name))
    assert sorted(kernel_names(pieces, is_relocatable=True)) == expected


def test_no_names_come_from_another_layout_a_cut_or_a_cubin_that_is_not_as_declared():
    real = fixtures.read(CUBINS[0])
    for cubin in (nvidia.cubin(), fixtures.read("cuda/rdc.cubin"), real[:300], b""):
        assert kernel_names(in_pieces(cubin, 64), is_relocatable=False) is None
