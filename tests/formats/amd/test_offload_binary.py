import pytest

from gpuobj.model.errors import MalformedError, UnsupportedError
from tests.builders import amd, elf, nvidia
from tests.builders.amd import Image, offload_binary
from tests.builders.common import patch
from tests.formats.amd.helpers import code, of_kind, read, statuses

IMAGES = [
    (Image(arch="gfx90a:xnack+", kind=0), "amdgpu", "gfx90a:xnack+"),
    (Image(amd.BITCODE, "gfx1100"), "bitcode", "gfx1100"),
    (Image(amd.SPIRV, "amdgcnspirv"), "spirv", "amdgcnspirv"),
    (Image(nvidia.cubin(), "sm_90"), "cubin", "sm_90"),
    (Image(nvidia.ptx() + b"\0", "sm_90"), "ptx", "sm_90"),
    (Image(nvidia.fatbin(nvidia.cubin_entry()), "sm_90"), "cuda-fatbin", None),
    (Image(elf.host({}), ""), "host", None),
]


@pytest.mark.parametrize("version", [1, 2])
def test_every_kind_of_image(version):
    images = [image for image, _, _ in IMAGES]
    binaries = map(offload_binary, images) if version == 1 else [offload_binary(*images, version=2)]
    report = read(amd.offloading_host(*binaries))
    parents = {each.id for each in of_kind(report, "offload-binary")}
    found = [(each.kind, each.target) for each in report.objects if each.parent_id in parents]
    assert found == [(kind, target) for _, kind, target in IMAGES]
    assert [kernel.target for kernel in report.kernels] == ["gfx90a:xnack+", *["sm_90"] * 3]
    assert report.coverage.discovery == "complete"


def test_an_image_that_is_a_compressed_bundle():
    report = read(offload_binary(Image(amd.ccob())))
    assert [kernel.target for kernel in report.kernels] == ["gfx900"]


def test_without_an_arch_the_payload_gives_the_target():
    report = read(offload_binary(Image(amd.code_object(target="gfx906"), "")))
    assert (code(report).target, code(report).target_consistency) == ("gfx906", "single-source")


def test_an_entry_without_an_image_is_no_object():
    report = read(offload_binary(Image(b"", flags=1), Image(), version=2))
    assert [each.kind for each in report.objects] == ["offload-binary", "amdgpu"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"version": 4}, UnsupportedError),
        ({"size": 8}, MalformedError),
        ({"size": 1 << 40}, MalformedError),
    ],
)
def test_a_bad_header(options, error):
    with pytest.raises(error):
        read(offload_binary(**options))


@pytest.mark.parametrize("field", [8, 16, 24, 32])
def test_a_bad_entry_does_not_cost_the_next(field):
    data = offload_binary(Image(), Image(arch="gfx906"), version=2)
    report = read(patch(data, 32 + field, "<Q", 1 << 60))
    assert [kernel.target for kernel in report.kernels] == ["gfx906"]
    assert "malformed" in statuses(report)


@pytest.mark.parametrize("codec", [None, "zstd", "zlib"])
@pytest.mark.parametrize("analysis", ["inventory", "kernels"])
def test_version_3(codec, analysis):
    binary = offload_binary(Image(), Image(arch="gfx906"), version=3, codec=codec)
    report = read(binary * 2, analysis)
    targets = [row.target for row in report.objects if row.kind == "amdgpu"]
    assert (targets, report.coverage.discovery) == (["gfx900", "gfx906"] * 2, "complete")
    assert len(report.kernels) == (4 if analysis == "kernels" else 0)
