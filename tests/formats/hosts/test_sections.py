import pytest

import gpuobj
from tests import fixtures
from tests.builders import amd, elf, pe
from tests.builders import nvidia as nv
from tests.reports import codes, of_kind, read

FATBIN = nv.fatbin(nv.cubin_entry())


def assert_one_section(data, name, index):
    report = read(data)
    section, fatbin, _ = report.objects
    assert (section.kind, section.parent_id) == ("native-section", None)
    assert (section.location.section_name, section.location.section_index) == (name, index)
    assert data[section.location.offset :].startswith(FATBIN)
    assert (fatbin.location.container_id, fatbin.location.offset) == (section.id, 0)
    assert (len(report.kernels), report.coverage.payloads) == (1, "complete")
    return report


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("extended", [False, True])
def test_elf_hosts(bits, order, extended):
    data = nv.library(FATBIN, bits=bits, order=order, machine=21, extended_numbering=extended)
    assert assert_one_section(data, ".nv_fatbin", 2).format == "elf"


@pytest.mark.parametrize("bits", [32, 64])
def test_a_pe_section_ends_at_its_virtual_size(bits):
    data = pe.image({".text": b"\xc3", ".nv_fatbin": FATBIN}, bits=bits, filler=b"\xcc")
    assert assert_one_section(data, ".nv_fatb", 1).format == "pe"


def test_a_pe_section_with_virtual_size_0():
    assert_one_section(pe.image([pe.Section(".nv_fatbin", FATBIN, virtual_size=0)]), ".nv_fatb", 0)


def test_a_coff_object_has_long_names():
    data = pe.coff_object({".text": b"\xc3", ".nv_fatbin": FATBIN})
    assert assert_one_section(data, ".nv_fatbin", 1).format == "coff"


def test_a_host_without_gpu_code_is_an_answer():
    report = read(elf.host({".rodata": b"hello"}))
    assert (report.objects, report.coverage.discovery) == ([], "complete")
    assert (report.coverage.examined_sections, report.coverage.unknown_section_names) == (4, 0)


def test_aliased_sections_count_once():
    first = elf.Section(".nv_fatbin", FATBIN)
    data = elf.elf([first, elf.Section("__nv_relfatbin", alias_of=1)])
    assert len(read(data).kernels) == 1


@pytest.mark.parametrize("host", [nv.library(FATBIN), pe.image({".nv_fatbin": FATBIN})])
@pytest.mark.parametrize("scan", [True, False])
def test_a_truncated_library_is_never_without_gpu_code(host, scan):
    for length in range(8, host.index(FATBIN) + len(FATBIN), 7):
        try:
            report = read(host[:length], scan=scan)
        except gpuobj.MalformedError as error:
            assert "truncated" in error.message  # noqa: PT017
        else:
            assert report.coverage.discovery == "partial"
            assert "truncated" in codes(report)


def test_code_that_was_moved_out_is_external():
    report = read(amd.kpack_host())
    [row] = report.objects
    assert (row.kind, row.inspection, codes(row)) == ("external", "partial", ["external-code"])
    assert ".kpack" in row.limitations[0]
    assert report.coverage.discovery == "partial"


def test_a_nobits_section_is_not_read():
    data = elf.elf([elf.Section(".hip_fatbin", type=elf.SHT_NOBITS, size=1 << 40)])
    assert [row.kind for row in read(data).objects] == ["external"]


def test_a_hipk_wrapper_alone_means_external():
    assert len(of_kind(read(pe.image({".hipFatBinSegment": b"HIPK" + bytes(20)})), "external")) == 1


def test_rdc_sections_hold_relocatable_bitcode():
    rows = of_kind(read(amd.rdc_object("gfx90a", "gfx1100"), "inventory"), "bitcode")
    assert [(row.target, row.relocatable) for row in rows] == [("gfx90a", True), ("gfx1100", True)]


def test_a_sycl_section_without_descriptors_is_searched():
    module = fixtures.read("intel/double.spv")
    report = read(elf.host({"__CLANG_OFFLOAD_BUNDLE__sycl-spir64": module + bytes(16) + module}))
    assert [(each.name, each.target) for each in report.kernels] == [("halve", "spir64")] * 2


@pytest.mark.parametrize("triple", ["spir64", "nvptx64-nvidia-cuda"])
def test_sycl_code_in_an_unknown_form_is_a_gap(triple):
    report = read(elf.host({f"__CLANG_OFFLOAD_BUNDLE__sycl-{triple}": b"\x28\xb5\x2f\xfd"}))
    [row] = of_kind(report, "unknown")
    assert (codes(row), report.coverage.payloads) == (["unsupported"], "partial")
