"""Code objects without HSA metadata: version 1, PAL, and those that hold only functions."""

import pytest

from tests import fixtures
from tests.builders import amd, elf
from tests.formats.amd.helpers import bytes_at, code, codes, names, read


def test_version_1():
    data = amd.code_object_v1(["&first", "&second"])
    report = read(data)
    row = code(report)
    assert (row.target, row.inspection, row.relocatable) == ("gfx700", "complete", False)
    assert (row.producer.code_object_version, names(report)) == (1, ["&first", "&second"])
    for kernel in report.kernels:
        assert (kernel.registers.sgpr, kernel.registers.vgpr, kernel.shared_bytes) == (9, 5, 32)
        assert bytes_at(data, kernel.code_location) == b"\xbf" * 64


@pytest.mark.parametrize(
    ("isa", "target"),
    [((8, 0, 0), "gfx802"), ((8, 0, 3), "gfx803"), ((9, 0, 7), "gfx906"), ((9, 0, 99), None)],
)
def test_the_isa_note_gives_a_target_that_the_header_lacks(isa, target):
    row = code(read(amd.code_object_v1(isa=isa, version=2, flags=2), "inventory"))
    assert (row.target, row.producer.code_object_version) == (target, 2)


def test_a_compiled_pal_object():
    """The figures are those that llvm-readelf prints."""
    report = read(fixtures.path("amd/pal.o"))
    [kernel] = report.kernels
    assert (kernel.name, kernel.target, kernel.code_bytes) == ("with_local", "gfx906", 120)
    assert (kernel.registers.sgpr, kernel.registers.vgpr, kernel.private_bytes) == (12, 2, 0)
    assert (kernel.shared_bytes, kernel.parameter_count) == (None, None)
    # The source has a second kernel, which the note leaves out.
    assert codes(code(report)) == ["kernel-coverage-unknown"]


def test_each_stage_of_a_pal_pipeline_is_a_kernel():
    stages = {
        ".vs": {".vgpr_count": 8},
        ".gs": {".wavefront_size": 64},
        ".cs": {".entry_point": "main", ".lds_size": 512, ".threadgroup_dimensions": [8, 8, 1]},
    }
    report = read(amd.pal_object(stages, ["_amdgpu_vs_main", "main"]))
    assert (names(report), code(report).inspection) == (["_amdgpu_vs_main", "main"], "complete")
    compute = report.kernels[1]
    assert (compute.shared_bytes, compute.launch.required_block) == (512, (8, 8, 1))


def test_an_object_without_a_note_is_complete_only_without_descriptors():
    text = elf.Section(".text", bytes(64), flags=6)
    header = {"machine": elf.EM_AMDGPU, "os_abi": amd.OSABI_HSA, "abi_version": 2, "flags": 0x2C}
    functions = elf.elf([text], [elf.Symbol("abs", ".text", 0, 64)], type=elf.ET_REL, **header)
    assert code(read(functions)).inspection == "complete"
    for unclear in (amd.code_object(notes=b""), elf.elf([text], type=elf.ET_REL, **header)):
        assert codes(code(read(unclear))) == ["kernel-coverage-unknown"]
