"""Real compilers' output, against what LLVM's tools say about it."""

import random

import pytest

from gpuobj.model.errors import GpuobjError
from tests import fixtures, oracles
from tests.formats.amd.helpers import code, codes, of_kind, read

NOT_HSA = ("amd/pal.o", "amd/mesa.o")
READABLE = [name for name in fixtures.names("amd/") if name not in NOT_HSA]


def as_readelf_prints(kernel, version):
    facts = {
        "name": kernel.name,
        "registers": kernel.registers.vgpr,
        "sgpr": kernel.registers.sgpr,
        "shared_bytes": kernel.shared_bytes,
        "private_bytes": kernel.private_bytes,
        "wavefront_size": kernel.launch.wavefront_size,
        "parameter_bytes": kernel.parameter_bytes,
    }
    if version == 2:
        rows = [[None, p.size, p.kind.title().replace("_", "")] for p in kernel.parameters]
        return facts | {"parameters": rows}
    return facts | {
        "agpr": kernel.registers.agpr,
        "vgpr_spills": kernel.vgpr_spills,
        "sgpr_spills": kernel.sgpr_spills,
        "parameters": [[p.offset, p.size, p.kind] for p in kernel.parameters],
    }


@pytest.mark.parametrize("name", READABLE)
def test_objects_and_kernels_equal_the_tools(name):
    report, expected = read(fixtures.path(name)), fixtures.objects(name)
    rows = of_kind(report, "amdgpu", "bitcode", "spirv")
    assert sorted((o.kind, o.target, o.bundle_id or "", o.decoded_size) for o in rows) == sorted(
        (o["kind"], o["target"], o["bundle_id"] or "", o["size"]) for o in expected
    )
    by_digest = {each["sha256"]: each for each in expected}
    for row in of_kind(report, "amdgpu"):
        version = by_digest[row.sha256]["version"]
        kernels = [kernel for kernel in report.kernels if kernel.object_id == row.id]
        assert [as_readelf_prints(k, version) for k in kernels] == by_digest[row.sha256]["kernels"]
        assert (row.producer.code_object_version, row.inspection) == (version, "complete")
        for kernel in kernels:
            assert kernel.code_bytes > 0
            assert version == 2 or kernel.descriptor.allocated_vgprs >= kernel.registers.vgpr
    assert report.coverage.discovery == "complete"


def test_mesa_code_keeps_its_target():
    entry = code(read(fixtures.path("amd/mesa.o")))
    assert (entry.target, entry.inspection) == ("gfx906", "unsupported")


@pytest.mark.parametrize(("name", "relocatable"), [("unlinked.o", True), ("v6.hsaco", False)])
def test_an_unlinked_object_is_relocatable(name, relocatable):
    assert code(read(fixtures.path(f"amd/{name}"))).relocatable == relocatable


@pytest.mark.parametrize("name", ["v2.hsaco", "v6.hsaco", "xnack.hipfb", "ccob_v3.hipfb"])
def test_damage_gives_a_report_or_a_typed_error(name):
    original, dice = fixtures.read(f"amd/{name}"), random.Random(name)
    places = [offset for offset, byte in enumerate(original) if byte]
    for _ in range(150):
        data = bytearray(original)
        for offset in dice.sample(places, 3):
            data[offset] = dice.randrange(256)
        try:
            report = read(bytes(data))
        except GpuobjError:
            continue
        assert not any("internal-error" in codes(each) for each in report.objects)


@pytest.mark.parametrize("analysis", ["inventory", "kernels"])
def test_only_a_stripped_object_is_said_to_lack_its_string_table(analysis, tmp_path):
    for name in READABLE:
        for row in of_kind(read(fixtures.path(name), analysis), "amdgpu"):
            assert "string-table-missing" not in codes(row)
    stripped = tmp_path / "stripped.hsaco"
    oracles.run("llvm-strip", fixtures.path("amd/v5.hsaco"), "-o", stripped)
    assert codes(code(read(stripped, analysis))) == ["string-table-missing"]
