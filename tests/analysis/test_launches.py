"""Launches, spills, lines and references. The answers follow from launches.cu and ptxas's log."""

import re

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.command import run
from tests.corpus import packages

CUBIN, HSACO = (fixtures.path(f"gates/launches.{ending}") for ending in ("cubin", "hsaco"))
LOG = fixtures.read("gates/launches.ptxas.txt").decode()


def kernels(*arguments):
    result = run("kernels", CUBIN, *arguments)
    return result.status, " ".join((result.stdout + result.stderr).split())


def test_too_many_registers_for_the_block():
    registers = int(re.search(r"for _Z6hungryPf\n.*\n.*Used (\d+) registers", LOG)[1])
    largest = 16384 // (-(-registers // 8) * 8 * 32) * 4 * 32
    status, text = kernels("--name=hungry", "--gpu=h100", "--block-size=1024")
    assert (status, f"Cannot launch on H100: hungry; its {registers} registers" in text) == (
        1,
        True,
    )
    assert f"at most {largest} threads" in text
    assert kernels("--name=hungry", "--gpu=h100", f"--block-size={largest}")[0] == 0
    assert run("show", CUBIN, "hungry", "--gpu=h100", "--block-size=1024").status == 1
    assert kernels("--gpu=h100", "--block-size=1024", "--fields=name", "--limit=0")[0] == 1


@pytest.mark.parametrize(
    ("size", "status", "words"),
    [("0", 0, "rated with none"), ("64K", 0, "Needs the opt-in"), ("228K", 1, "a block 232,448")],
)
def test_dynamic_shared_memory(size, status, words):
    found, text = kernels(
        "--name=staged", "--gpu=h100", "--block-size=256", "--dynamic-shared", size
    )
    assert (found, words in text) == (status, True)


def test_the_largest_launch():
    for path, gpu, shared in ((CUBIN, "h100", 227 * 1024), (HSACO, "mi300x", 64 * 1024)):
        answer = gpuobj.list_kernels(path, gpus=gpu, name="staged")
        [row] = answer.rows
        assert (row.launch, row.max_block_size, row.max_dynamic_shared_bytes) == (
            "ok",
            1024,
            shared,
        )
        assert "rated with none" in answer.limitations[0]
    assert gpuobj.list_kernels(CUBIN, gpus="h100", name="hungry").limitations == []


def test_launch_bounds_rule_out_a_launch_of_ptx():
    rows = gpuobj.list_kernels(
        fixtures.path("cuda/libvaried.so"), kinds="ptx", gpus="rtx5090", block_size=1024
    ).rows
    assert {row.launch for row in rows} <= {"fails", None}


def test_spills_have_ptxas_bytes_and_a_cause():
    stores, loads = re.search(
        r"_Z7boundedPf\n.* (\d+) bytes spill stores, (\d+) bytes", LOG
    ).groups()
    [row] = gpuobj.list_kernels(CUBIN, spills=True, gpus="h100").rows
    assert (row.spill_store_bytes, row.spill_load_bytes) == (int(stores), int(loads))
    assert (row.occupancy, row.next_step) == (0.5, None)
    text = kernels("--spills")[1]
    assert f"{stores}+{loads} B" in text
    assert "the launch bounds cap its registers" in text
    assert {row.register_cap for row in gpuobj.list_kernels(HSACO, spills=True).rows} == {
        "launch-bounds"
    }


@pytest.mark.parametrize("path", [CUBIN, HSACO])
def test_spills_belong_to_the_inlined_function(path):
    [row] = gpuobj.find_kernel(path, "bounded").rows
    worst = row.lines[0]
    assert re.fullmatch(r".*pressure\.h:(9|11)", worst.line)
    assert ("reverse<150>" in worst.function, worst.spill_instructions > 0) == (True, True)
    assert sum(each.code_bytes for each in row.lines) == row.code_bytes
    answer = gpuobj.size(path, by="line,function")
    assert sum(each.stored_bytes for each in answer.rows) == path.stat().st_size
    assert worst.code_bytes in [
        each.stored_bytes for each in answer.rows if each.key[0] == worst.line
    ]
    page = run("show", path, "bounded").stdout
    assert ("Costliest lines" in page, "Source bytes" in page) == (True, False)


def test_code_without_lines_says_how_to_get_them():
    answer = gpuobj.size(fixtures.path("gates/release.cubin"), by="line")
    assert "-lineinfo" in answer.limitations[0]


def test_a_shortened_name_is_true_and_finds_its_kernel(tmp_path):
    table = run(
        "kernels", CUBIN, "--name=gatherinterleaved", "--gpu=h100,gh200", "--sort=code"
    ).stdout
    labels = sorted(set(re.findall(r"gather.*", table)))
    found = {}
    for label in labels:
        [row] = gpuobj.find_kernel(CUBIN, label).rows
        assert [each.name for each in gpuobj.list_kernels(CUBIN, name=label).rows] == [row.name]
        found[label.split("...")[1].split(" @")[0]] = row.parameters[0].type
    assert found == {each: f"{each}*" for each in ("short", "unsigned short", "unsigned char")}
    assert len(gpuobj.extract(CUBIN, tmp_path, name=labels[0], raw=True).rows) == 1


def test_a_whole_name_is_a_pattern_and_capitals_count():
    assert len(gpuobj.list_kernels(CUBIN, name="apply(float*, int)").rows) == 1
    assert gpuobj.list_kernels(CUBIN, name="Apply").rows == []


def test_titles_sort_and_fields_that_were_asked_for_are_whole():
    rows = gpuobj.list_kernels(CUBIN, sort="REGS", fields="KERNEL,arg bytes").rows
    assert rows[0].name == "_Z6hungryPf"
    assert "..." not in kernels("--fields=demangled_name,name,code_sha256")[1]


@pytest.mark.parametrize("path", [CUBIN, HSACO])
def test_references(path):
    rows = {
        row.demangled_name or row.name: row for row in gpuobj.list_symbols(path, sort="size").rows
    }
    assert (rows["greeting"].text, rows["steps"].text) == ("hello, world", None)
    for name in ("greeting", "steps", "halve(float)"):
        assert rows[name].used_by == ["apply(float*, int)"]
    assert "// halve(float), negate(float)" in gpuobj.disassemble(path, "steps").text
    assert gpuobj.list_kernels(path, name="apply").rows[0].parameter_count == 2


def test_references_in_ptx():
    path = fixtures.path("code/hidden/none.fatbin")
    texts = {row.text: row.used_by for row in gpuobj.list_symbols(path, kinds="ptx,global").rows}
    assert texts["north"] == ["strings"]
    assert {row.object_kind for row in gpuobj.list_symbols(path, gpus="h100").rows} == {"cubin"}


@pytest.mark.oracle
def test_instructions_name_arguments_and_variables():
    oracles.tool("nvdisasm")
    notes = set(re.findall(r";  // (.*)", gpuobj.disassemble(CUBIN, "apply").text))
    assert notes == {"argument 0 (float*)", "argument 1 (int)", "steps", '"hello, world"'}


def test_an_address_inside_a_stub_finds_its_kernel():
    path = fixtures.path("amd/libtwo_bundles.so")
    [address] = gpuobj.find_kernel(path, "add_one").rows[0].host_stubs
    [found] = {row.name for row in gpuobj.find_kernel(path, hex(address + 9)).rows}
    assert "add_one" in found
    assert f"Host stub at {address:#x}" in run("show", path, "add_one").stdout


@pytest.mark.corpus
def test_so_does_one_in_a_stripped_library():
    [path] = packages.libraries("nvjpeg13")
    row = gpuobj.list_symbols(path, kinds="kernel", targets="sm_90").rows[0]
    assert gpuobj.find_kernel(path, row.name).rows[0].host_stubs == [row.host_address]
    assert gpuobj.find_kernel(path, hex(row.host_address + 9)).rows[0].name == row.name
