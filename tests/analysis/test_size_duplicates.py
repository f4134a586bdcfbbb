"""`size --duplicates`, against the fixtures' sources and their symbol tables."""

from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile

from gpuobj import size
from tests import fixtures
from tests.builders import amd, archives, elf, nvidia
from tests.command import run

LIBRARY = nvidia.library(nvidia.fatbin(nvidia.cubin_entry()))
FILL = "_Z4fillIfEvPT_S0_"


def libraries(*names):
    return [str(fixtures.path(f"sizes/lib{name}.so")) for name in names]


def exports_fill(path):
    with open(path, "rb") as file:
        return bool(ELFFile(file).get_section_by_name(".dynsym").get_symbol_by_name(FILL))


def test_a_header_kernel_in_three_translation_units_has_two_wasted_copies():
    name = "cuda/libheader.so"
    ((kernel, copies),) = Counter(each["name"] for each in fixtures.kernels(name)).items()
    answer = size(fixtures.path(name), by="kernel", duplicates=True)
    (duplicate,) = answer.duplicates
    assert (duplicate.name, duplicate.copies, duplicate.wasted_copies) == (kernel, copies, 2)
    (row,) = (row for row in answer.rows if row.key == [kernel])
    assert duplicate.stored_bytes * 3 == row.stored_bytes * 2


def test_amd_duplicates_are_listed_for_each_target():
    bundle = amd.bundle_for("gfx908", "gfx90a")
    found = size(elf.host({".hip_fatbin": bundle * 2}), duplicates=True).duplicates
    assert {(each.target, each.wasted_copies) for each in found} == {("gfx908", 1), ("gfx90a", 1)}


@pytest.mark.parametrize(
    "data",
    [
        fixtures.read("cuda/libreference.so"),
        fixtures.read("cuda/librdc.so"),
        archives.zip_archive({"a.cubin": nvidia.cubin(), "b.cubin": nvidia.cubin()}),
    ],
    ids=["other targets and PTX", "relocatable copy", "loose code objects"],
)
def test_these_are_no_duplicates(data):
    assert size(data, duplicates=True).duplicates == []


@pytest.mark.parametrize(("vendor", "kinds"), [("cuda", ["cubin", "ptx"]), ("hip", ["amdgpu"])])
def test_a_table_in_two_translation_units_is_repeated_data(vendor, kinds):
    found = size(libraries(f"table_{vendor}"), duplicates=True).duplicates
    assert sorted(each.kind for each in found) == kinds
    for each in found:
        assert (each.what, each.copies) == ("data", 2)
        assert (each.demangled_name or each.name) == "table"
        assert each.kind == "ptx" or each.decoded_bytes == 256 * 4


def test_looking_for_duplicates_changes_no_row():
    path = libraries("table_cuda")
    assert size(path, by="kernel", duplicates=True).rows == size(path, by="kernel").rows


def test_a_kernel_that_two_libraries_hold_and_export():
    paths = libraries("one", "two")
    assert all(map(exports_fill, paths))
    (duplicate,) = size(paths, duplicates=True).duplicates
    assert (duplicate.name, duplicate.target, duplicate.wasted_copies) == (FILL, "sm_80", 1)
    assert duplicate.paths == duplicate.exported_by == paths
    (alone,) = (row for row in size(paths[0], by="kernel").rows if row.key == [FILL])
    assert duplicate.stored_bytes == alone.stored_bytes
    printed = run("size", *paths, "--duplicates").stdout
    assert "libone.so, libtwo.so" in printed
    assert "Several libraries export 1 kernel." in printed


def test_a_hidden_copy_is_held_but_not_exported():
    paths = libraries("one", "hidden")
    assert list(map(exports_fill, paths)) == [True, False]
    (duplicate,) = size(paths, duplicates=True).duplicates
    assert (duplicate.paths, duplicate.exported_by) == (paths, paths[:1])
    assert "libraries export" not in run("size", *paths, "--duplicates").stdout


def test_exports_clash_although_the_targets_differ():
    paths = libraries("one", "newer")
    (duplicate,) = size(paths, duplicates=True).duplicates
    assert (duplicate.target, duplicate.stored_bytes, duplicate.exported_by) == (None, 0, paths)


def test_no_copy_is_wasted_twice():
    twice = nvidia.library(*[nvidia.fatbin(nvidia.cubin_entry())] * 2)
    answer = size(archives.tar({"a.so": twice, "b.so": LIBRARY}), by="kernel", duplicates=True)
    assert sorted(each.paths for each in answer.duplicates) == [["-!a.so"], ["-!a.so", "-!b.so"]]
    (row,) = (row for row in answer.rows if row.key == ["add_one"])
    assert sum(each.stored_bytes for each in answer.duplicates) * 3 == row.stored_bytes * 2
