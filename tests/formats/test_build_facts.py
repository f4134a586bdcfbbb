"""Expected values are the command lines in fixtures/symbols_recipes.py."""

import pytest

import gpuobj
from gpuobj.formats.dwarf.facts import main_source
from tests import fixtures
from tests.builders import nvidia
from tests.command import run

FOLDER = fixtures.path("symbols")
FACTS = {
    "plain.cubin": ("-arch sm_90", None, "none"),
    "lines.cubin": ("-lineinfo -maxrregcount 32 -arch sm_90", "symbols.cu", "lines"),
    "debug.cubin": ("-g -arch sm_90", "symbols.cu", "full"),
    "plain.ptx": (None, None, "none"),
    "lines.ptx": (None, "symbols.cu", "lines"),
    "debug.ptx": (None, "symbols.cu", "full"),
    "plain.hsaco": (None, None, "none"),
    "lines.hsaco": (None, "symbols.cu", "lines"),
    "dwarf4.hsaco": (None, "symbols.cu", "full"),
}


def facts(producer):
    return producer.options, producer.source, producer.debug


def words(found):
    """ptxas records its options in an order of its own."""
    return found[0] and sorted(found[0].split()), *found[1:]


@pytest.mark.parametrize("name", FACTS)
def test_the_report_objects_and_show_agree_with_the_build(name):
    path = FOLDER / name
    producers = [
        gpuobj.inspect(path, analysis="kernels").objects[0].producer,
        gpuobj.list_objects(path).rows[0].producer,
        gpuobj.find_kernel(path, "grade").rows[0].producer,
    ]
    assert [words(facts(each)) for each in producers] == [words(FACTS[name])] * 3


def test_a_recorded_clang_command_line_loses_its_files():
    options, source, debug = facts(gpuobj.list_objects(FOLDER / "debug.hsaco").rows[0].producer)
    assert {"-O2", "-g", "--offload-arch=gfx942"} <= set(options.split())
    assert not {"-o", "symbols.cu", "symbols/debug.hsaco"} & set(options.split())
    assert (options[:2], source, debug) == ("-x", "symbols.cu", "full")


def test_an_entrys_header_and_its_payload_both_count():
    path = FOLDER / "named.fatbin"
    for rows in (gpuobj.list_objects(path).rows, gpuobj.inspect(path, analysis="kernels").objects):
        assert {row.kind: facts(row.producer) for row in rows[1:]} == {
            "cubin": ("-arch sm_90", "named.cu", "none"),
            "ptx": ("-maxrregcount=40", "named.cu", "none"),
        }


def test_quick_objects_decode_nothing_and_so_know_only_the_headers():
    rows = run("objects", FOLDER / "named.fatbin", "--quick", "--json").json["rows"]
    [producer] = [row["producer"] for row in rows if row["kind"] == "cubin"]
    assert (producer["options"], producer["source"], producer["debug"]) == (None, "named.cu", None)


def test_a_linked_cubin_has_its_compilers_options_not_the_linkers():
    rows = gpuobj.list_objects(fixtures.path("cuda/librdc.so"), kinds="cubin").rows
    [linked] = [row for row in rows if row.kind == "cubin" and not row.relocatable]
    assert linked.producer.options == "-arch sm_90 -m 64 -c"


def test_an_old_cubin_records_no_options():
    [row] = gpuobj.list_objects(fixtures.path("cuda/reference.abi7.sm_80.cubin")).rows
    assert facts(row.producer) == (None, None, "none")


@pytest.mark.parametrize("command", [["objects"], ["show", "grade"]])
def test_the_tables_name_what_is_unusual(command):
    def printed(name):
        return " ".join(run(command[0], FOLDER / name, *command[1:]).stdout.split())

    assert "full debug information, -g, from symbols.cu" in printed("debug.cubin")
    assert "-maxrregcount 32" in printed("lines.cubin")
    assert "-arch" not in printed("plain.cubin")


def test_a_source_is_named_only_where_no_other_file_could_be_it():
    assert main_source(["cuda_fp16.hpp", "a.cu", "cmath", "a.cu"]) == "a.cu"
    assert main_source(["standard.py", "attention.py"]) is None
    assert main_source(["kernels.cuh"]) is None


def test_a_file_directive_in_a_comment_is_no_line_information():
    text = nvidia.ptx(nvidia.REFERENCE_ENTRY) + b'\n// .file 1 "a.cu"\n'
    assert facts(gpuobj.list_objects(text).rows[0].producer) == (None, None, "none")


@pytest.mark.parametrize(("flags", "target"), [(0x3C0D3C, "sm_60"), (0x5A0D5A, "sm_90a")])
def test_flag_0x800_of_an_old_cubin_is_a_suffix_only_from_sm_90_on(flags, target):
    cubin = bytearray(fixtures.read("cuda/reference.abi7.sm_80.cubin"))
    cubin[48:52] = flags.to_bytes(4, "little")
    assert gpuobj.inspect(bytes(cubin)).objects[0].target == target
