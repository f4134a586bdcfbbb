"""Expected sizes are those of the declarations in fixtures/sources/symbols.cu."""

import json
import zipfile

import pytest

import gpuobj
from gpuobj.analysis.listing.api import list_symbols
from gpuobj.binary.region import Region
from gpuobj.formats.hosts.elf.registration import read_registrations
from tests import fixtures, oracles
from tests.builders import nvidia
from tests.command import run

FOLDER = fixtures.path("symbols")
REGISTERED = json.loads((FOLDER / "registered.json").read_text())
VARIABLES = {
    ("levels", "constant", 6),
    ("tally", "global", 4),
    ("seeds", "global", 24),
    ("mailbox", "managed", 20),
}
BUILDS = ["plain.cubin", "debug.cubin", "rdc.cubin", "plain.hsaco", "plain.ptx", "debug.ptx"]


def ptx_symbols(text):
    answer = list_symbols(f".version 8.0\n.target sm_80\n.address_size 64\n{text}".encode())
    return [(row.name, row.kind, row.size) for row in answer.rows], answer


@pytest.mark.parametrize("name", BUILDS)
def test_each_kind_of_symbol_is_listed_with_its_size(name):
    rows = [row for row in list_symbols(FOLDER / name).rows if "__hip_cuid" not in row.name]
    code = {(r.demangled_name or r.name, r.kind) for r in rows if r.kind in ("kernel", "function")}
    assert code == {
        ("grade(float*)", "kernel"),
        ("regrade", "kernel"),
        ("graded(float)", "function"),
    }
    assert {(r.name, r.kind, r.size) for r in rows if r.kind not in ("kernel", "function")} == (
        VARIABLES
    )
    assert {(row.exported, row.host_address) for row in rows} == {(None, None)}


@pytest.mark.parametrize("name", ["plain.cubin", "rdc.cubin", "plain.hsaco"])
def test_a_variable_points_at_its_initial_value(name):
    places = {row.name: row.location for row in list_symbols(FOLDER / name).rows}
    start = places["levels"].offset
    assert list((FOLDER / name).read_bytes()[start : start + 6]) == [1, 2, 3, 5, 8, 13]
    assert places["tally"] is None


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["plain.cubin", "debug.cubin", "rdc.cubin"])
def test_a_cubins_symbols_equal_the_tools(name):
    rows = list_symbols(FOLDER / name).rows
    [listed] = oracles.cubin_symbols(FOLDER / name)
    facts = oracles.elf_symbols((FOLDER / name).read_bytes())
    assert [(row.name, row.size) for row in rows] == [
        (each, facts[each][1]) for each, _ in listed if ".shared" not in facts[each][2]
    ]


def test_ptx_declarations_in_their_less_common_forms():
    found, _ = ptx_symbols(
        """.extern .global .u32 elsewhere;
        .extern .func (.param .b32 r) declared(.param .b32 a);
        /* .global .u32 commented; */ .pragma "nounroll";
        .visible .global .v4 .f32 vectors[2], single;
        .const[2] .u16 banked[3][2] = {{1, 2}, {3, 4}, {5, 6}};
        .global .u8 open_ended[] = {1, 2};
        .shared .u32 per_block;
        .weak .func .attribute(.unified(1, 2)) called() { { .global .u32 inner; } ret; }
        .entry k() .maxntid 32 .pragma "nounroll"; { ret; }
        .file 1 "a;b.cu"
        .section .debug_info { .b8 1 }"""
    )
    assert found == [
        ("vectors", "global", 32),
        ("single", "global", 16),
        ("banked", "constant", 12),
        ("open_ended", "global", None),
        ("called", "function", None),
        ("k", "kernel", None),
    ]


def test_a_cut_keeps_the_symbols_before_it_and_is_reported():
    found, answer = ptx_symbols(".global .u32 whole;\n.func cut() { ret;")
    assert found == [("whole", "global", 4)]
    assert any(text.startswith("malformed: ") for text in answer.files[0].limitations)


def test_one_bad_object_costs_only_its_own_symbols():
    cubin = (FOLDER / "plain.cubin").read_bytes()
    fatbin = nvidia.fatbin(*(nvidia.cubin_entry(each, sm=90) for each in (cubin[:900], cubin)))
    result = run("symbols", "-", "--strict", "--json", stdin=fatbin)
    assert (result.status, {row["object_id"] for row in result.json["rows"]}) == (3, {"o0.1"})


def test_rows_are_narrowed_by_kind_of_symbol_kind_of_code_and_name():
    def names(**filters):
        return [
            (r.name, r.object_kind) for r in list_symbols(FOLDER / "named.fatbin", **filters).rows
        ]

    assert sorted(names(kinds="managed")) == [("mailbox", "cubin"), ("mailbox", "ptx")]
    assert names(kinds="ptx,constant") == [("levels", "ptx")]
    assert names(kinds="ptx", name=r"^graded\(") == [("_Z6gradedf", "ptx")]
    with pytest.raises(gpuobj.RequestError, match=r"cubin.*managed"):
        names(kinds="variable")


def test_the_inputs_of_a_device_link_are_listed_on_request():
    library = fixtures.path("cuda/librdc.so")
    assert {row.relocatable for row in list_symbols(library).rows} == {False}
    assert {row.relocatable for row in list_symbols(library, include_relocatable=True).rows} == {
        False,
        True,
    }


@pytest.mark.parametrize("host", REGISTERED)
def test_host_addresses_equal_what_a_stand_in_runtime_recorded(host):
    """In the order of the containers, of which each registers a kernel of one name."""
    containers = sorted({container for container, _, _ in REGISTERED[host]})
    expected = {(containers.index(each), address, name) for each, address, name in REGISTERED[host]}
    rows = list_symbols(FOLDER / host, kinds="kernel").rows
    units = [int(row.object_id.split(".")[1]) for row in rows]
    found = {(unit, r.host_address, r.name) for unit, r in zip(units, rows, strict=True)}
    unregistered = {(unit, None, "_Z5shiftILi4EEvPi") for unit in (0, 1) if "hip" not in host}
    assert found == expected | unregistered


def test_each_host_in_a_wheel_keeps_its_own_addresses(tmp_path):
    hosts = ["libcuda_O2.so", "libhip_O2.so", "libcuda_O0.so"]
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for host in hosts:
            wheel.write(FOLDER / host, host)
    rows = list_symbols(tmp_path / "a.whl", kinds="kernel", name="local").rows
    assert {(row.path.partition("!")[2], row.host_address) for row in rows} == {
        (host, address)
        for host in hosts
        for _, address, name in REGISTERED[host]
        if "local" in name
    }


def test_only_a_name_that_the_host_lacks_is_unregistered():
    data = (FOLDER / "libcuda_O2.so").read_bytes()
    found = read_registrations(Region.of(data), gpuobj.Limits(), other_names=True)
    assert [found.is_registered(name) for name in ("one", "_Z5shiftILi4EEvPi")] == [True, False]
    # Without its -1, the first call is no longer understood, but the host still has the name.
    hidden = data.replace(b"\x41\xb8\xff\xff\xff\xff", b"\x41\xb8\xfe\xff\xff\xff", 1)
    found = read_registrations(Region.of(hidden), gpuobj.Limits(), other_names=True)
    assert found.is_registered("one") is None


@pytest.mark.parametrize("name", ["cuda/reference.o", "amd/reference.dll", "amd/reference.hsaco"])
def test_other_hosts_give_null_and_say_why(name):
    answer = list_symbols(fixtures.path(name), kinds="kernel")
    assert {(row.exported, row.host_address) for row in answer.rows} == {(None, None)}
    assert any("x86-64" in text for text in answer.files[0].limitations)


def test_a_host_for_another_cpu_has_exports_but_no_addresses():
    data = bytearray((FOLDER / "libhip_O2.so").read_bytes())
    data[18] = 183
    rows = list_symbols(bytes(data), kinds="kernel").rows
    assert {(row.name, row.exported, row.host_address) for row in rows} == {
        ("one", True, None),
        ("two", True, None),
        ("_ZL5localPi", False, None),
    }


def test_the_table_names_variables_functions_and_addresses():
    lines = [line.split() for line in run("symbols", FOLDER / "plain.cubin").stdout.splitlines()]
    assert lines[0] == ["TARGET", "KIND", "SIZE", "NAME", "USED", "BY"]
    assert ["sm_90", "managed", "20", "mailbox"] in [line[:4] for line in lines]
    [(_, address, _)] = [row for row in REGISTERED["libhip_O2.so"] if row[2] == "one"]
    printed = run("symbols", FOLDER / "libhip_O2.so", "--name", "^one$").stdout.split()
    assert printed[-3:] == [hex(address), "yes", "one"]


def test_csv_has_its_header_even_without_rows():
    printed = run("symbols", FOLDER / "plain.cubin", "--name", "absent", "--format", "csv").stdout
    assert printed.startswith("path,object_id,target,name,demangled_name,kind,size,exported,host_")
