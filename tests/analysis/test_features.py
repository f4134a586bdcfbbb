"""Each fixture kernel is named for the feature that its source uses."""

import json
import random
import shutil
from contextlib import suppress

import pytest

import gpuobj
from gpuobj import RequestError, list_kernels
from gpuobj.analysis.rows.kernels import CODE_FIELDS
from gpuobj.model.kernel import FEATURES
from tests import fixtures, oracles, sass
from tests.builders import archives, nvidia
from tests.command import run

CUDA = fixtures.path("code/features.fatbin")
AMD = fixtures.path("code/features.hipfb")
ROUNDS = 60
FEATURELESS = ("plain", "exits", "traps", "traps_sometimes")


def named_feature(name):
    return [each for each in FEATURES if name.replace("_", "-").startswith(each)]


def uses_of(source, **request):
    rows = list_kernels(source, fields="name,uses", **request).rows
    assert {row.name for row in rows} > set(FEATURELESS)
    return {row.name: row.uses for row in rows}


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "sm_120", "compute_90a"])
def test_nvidia_kernels_use_what_they_are_named_for(target):
    found = uses_of(CUDA, targets=target)
    assert found == {name: named_feature(name) for name in found}


def test_every_nvidia_feature_has_a_kernel():
    found = {feature for uses in uses_of(CUDA).values() for feature in uses}
    assert found == set(FEATURES) - {"hostcall"}


def test_features_follow_calls_into_other_sections():
    found = uses_of(fixtures.path("code/features_rdc.fatbin"))
    assert "fp64" in found.pop("fp64_in_callee")
    assert found == {name: named_feature(name) for name in found}


def test_a_cubin_without_a_call_graph_names_its_calls_in_its_records():
    [cubin] = gpuobj.read_code_objects(CUDA, targets="sm_80").rows
    graph_type = (0x70000001).to_bytes(4, "little")
    assert cubin.data.count(graph_type) == 1
    found = uses_of(cubin.data.replace(graph_type, bytes(4)))
    assert found == {name: named_feature(name) for name in found}


@pytest.mark.oracle
def test_amd_kernels_use_what_they_are_named_for():
    oracles.tool("llvm-objdump")
    rows = list_kernels(AMD, fields="name,uses").rows
    assert {feature for row in rows for feature in row.uses} == set(FEATURES)
    for row in rows:
        # A function that calls another saves its return address on the stack.
        uses = [each for each in row.uses if each != "local-memory" or "callee" not in row.name]
        assert uses == named_feature(row.name), (row.target, row.name)


@pytest.mark.usefixtures("no_tools")
def test_without_llvm_objdump_only_the_metadata_of_amd_code_speaks():
    answer = list_kernels(AMD, targets="gfx1100", uses="hostcall,fp64")
    assert [(row.name, row.uses, row.instructions) for row in answer.rows] == [
        ("hostcall", None, None)
    ]
    warning, undecided = answer.limitations
    assert undecided.startswith("filter-undecided: ")
    assert warning.startswith("instructions-unknown: 14 kernels")
    assert "needs llvm-objdump" in warning


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize("source", [CUDA, AMD])
def test_stubs_are_the_kernels_that_only_exit_or_trap(source):
    answer = list_kernels(source, fields="name,stub")
    assert {(row.name, row.stub) for row in answer.rows} == {
        (row.name, row.name in ("exits", "traps")) for row in answer.rows
    }
    assert answer.limitations == []


def test_instructions_are_known_from_sm_70_on():
    [volta] = gpuobj.find_kernel(fixtures.path("code/sm_70.cubin"), "add_one").rows
    assert (volta.uses, volta.stub, volta.instruction_mix["EXIT"]) == ([], False, 1)
    assert "unknown" not in volta.instruction_mix
    answer = list_kernels(fixtures.path("code/sm_60.cubin"), fields="uses,stub,instructions")
    assert [(row.uses, row.stub, row.instructions) for row in answer.rows] == [(None, None, None)]
    assert "from sm_70 on" in answer.limitations[0]


def test_an_architecture_newer_than_the_table_is_not_guessed_at():
    answer = list_kernels(nvidia.cubin(sm=130), uses="tensor")
    assert "the instructions of sm_130 are not known" in answer.limitations[0]


def test_an_opcode_that_the_table_lacks_is_counted_as_unknown():
    cubin = bytearray(fixtures.read("code/sm_70.cubin"))
    [before] = gpuobj.find_kernel(bytes(cubin), "add_one").rows
    cubin[before.code_location.offset : before.code_location.offset + 2] = b"\0\0"
    [after] = gpuobj.find_kernel(bytes(cubin), "add_one").rows
    assert (after.instruction_mix["unknown"], after.instructions) == (1, before.instructions)


@pytest.mark.oracle
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "sm_120"])
def test_mixes_equal_nvdisasms(target):
    [cubin] = gpuobj.read_code_objects(CUDA, targets=target, kinds="cubin").rows
    assert sass.our_mixes(cubin.data) == sass.mixes(cubin.data)


def test_ptx_counts_statements_and_not_what_only_looks_like_them():
    text = nvidia.ptx(""".entry k(.param .u64 p) {
        .reg .f64 atom; // atom.add.u32
        .pragma "tex.1d;";
    again:
        .loc 1 2 3
        mov.b64 {lo , hi}, %rd1; /* mma.sync; */
        @!%p1 ld.shared::cta.f64 atom, [%r1];
        { @q bra again; }
        ret;
    }""")
    [row] = gpuobj.find_kernel(text, "k").rows
    assert (row.instruction_mix, row.uses) == ({"bra": 1, "ld": 1, "mov": 1, "ret": 1}, [])


def test_the_costly_fields_are_there_only_when_named():
    costly = {"uses", "stub", "instructions", "code_sha256"}

    def keys(*arguments):
        return costly.intersection(run("kernels", CUDA, "--json", *arguments).json["rows"][0])

    assert keys() == set()
    assert keys("--uses", "fp64") == {"uses"}
    assert keys("--sort", "instructions") == {"instructions"}
    assert keys("--fields", "all") == costly


def test_uses_keeps_kernels_with_any_of_the_features():
    listed = run("kernels", CUDA, "--target=sm_80", "--uses=tensor,FP64", "--uses=printf")
    names = {line.split()[-1] for line in listed.stdout.splitlines()[1:]}
    assert names == {"tensor", "fp64", "fp64_in_callee", "printf_"}
    nothing = run("kernels", CUDA, "--uses=hostcall").stdout
    assert nothing == "No kernels are known to use hostcall.\n"
    with pytest.raises(RequestError, match="unknown feature 'tensors'; use tensor, fp64"):
        list_kernels(CUDA, uses="tensors")


def test_amd_spills_say_where_they_go():
    path = fixtures.path("code/spills.hsaco")
    rows = {row.name: row for row in list_kernels(path).rows}
    assert {name: (row.spills_to, row.dynamic_stack) for name, row in rows.items()} == {
        "clean": (None, False),
        "to_memory": ("memory", False),
        "to_lanes": ("registers", False),
        "grows": (None, True),
    }
    assert (rows["to_lanes"].vgpr_spills, rows["to_memory"].sgpr_spills) == (0, 0)
    table = [line.split()[-4:] for line in run("kernels", path, "--spills").stdout.splitlines()]
    assert [(unit, to, name) for unit, to, _, name in table[1:3]] == [
        ("regs", "memory", "to_memory"),
        ("regs", "registers", "to_lanes"),
    ]


@pytest.fixture
def triton_cache(tmp_path):
    (tmp_path / "add.cubin").write_bytes(
        nvidia.cubin([nvidia.Kernel("add", registers=32, shared=0)])
    )
    record = {"name": "add", "shared": 65536, "num_warps": 4, "num_stages": 3}
    (tmp_path / "add.json").write_text(json.dumps(record))
    return tmp_path


def launch(source, **request):
    [row] = list_kernels(source, gpus="h100", **request).rows
    return row.block_size, row.block_size_source, row.dynamic_shared_bytes, row.occupancy


def test_a_triton_kernels_launch_comes_from_its_json(triton_cache):
    # Three blocks of 65 KiB fit into 228 KiB, and have 12 of the 64 warps.
    assert launch(triton_cache) == (128, "triton", 65536, 12 / 64)
    assert launch(triton_cache, block_size=256) == (256, "given", 65536, 24 / 64)
    assert launch(triton_cache, dynamic_shared=1024) == (128, "triton", 1024, 1)
    assert "65,536" in run("kernels", triton_cache, "--gpu", "h100").stdout


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "other", "shared": 9, "num_warps": 4}',
        "[1]",
        "{}",
        '{"name": "add", "shared": true}',
    ],
)
def test_other_json_beside_a_cubin_is_no_launch(triton_cache, text):
    (triton_cache / "add.json").write_text(text)
    assert launch(triton_cache)[1:] == ("best", 0, 1)
    assert list_kernels(triton_cache, gpus="h100").limitations == []


def test_json_beside_a_library_is_not_tritons(tmp_path):
    (tmp_path / "libk.so").write_bytes(nvidia.library(nvidia.fatbin(nvidia.cubin_entry())))
    (tmp_path / "libk.json").write_text("// settings")
    assert launch(tmp_path)[1:] == ("best", 0, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tritons_json_may_be_saved_again(triton_cache, encoding):
    path = triton_cache / "add.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding, newline="\r\n")
    assert launch(triton_cache) == (128, "triton", 65536, 12 / 64)


@pytest.mark.parametrize("pack", [archives.zip_archive, lambda files: archives.tar(files, "gzip")])
def test_tritons_json_is_found_in_an_archive(triton_cache, pack):
    files = {f"cache/{each.name}": each.read_bytes() for each in sorted(triton_cache.iterdir())}
    assert launch(pack(files)) == (128, "triton", 65536, 12 / 64)
    assert launch(pack({**files, "cache/add.json": b'{"name'}))[3] is None


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:30],
        lambda text: "",
        lambda text: text + " " * (1 << 20),
        lambda text: text.replace('"shared"', '"smem"'),
        lambda text: text.replace("65536", "-1"),
    ],
    ids=["cut", "empty", "too large", "no size", "impossible size"],
)
def test_without_tritons_json_the_occupancy_is_unknown(triton_cache, spoil):
    path = triton_cache / "add.json"
    path.write_text(spoil(path.read_text()))
    shown = gpuobj.find_kernel(triton_cache, "add", gpus="h100")
    for answer in (list_kernels(triton_cache, gpus="h100"), shown):
        assert [(row.occupancy, row.next_step) for row in answer.rows] == [(None, None)]
        [text] = answer.limitations
        assert text.startswith(f"metadata-missing: {path} ")
    assert launch(triton_cache, block_size=128, dynamic_shared=65536)[3] == 12 / 64


def test_tritons_json_is_not_read_outside_the_roots(triton_cache):
    inner = triton_cache / "inner"
    inner.mkdir()
    shutil.copy(triton_cache / "add.cubin", inner)
    (inner / "add.json").symlink_to(triton_cache / "add.json")
    assert launch(inner)[1] == "triton"
    assert launch(inner, roots=[inner]) == (None, None, 0, None)


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("code/base/cuda.fatbin", "sm_120"),
        ("code/base/cuda.fatbin", "compute_80"),
        ("code/base/hip.hipfb", "gfx942"),
        ("cuda/rdc.cubin", ()),
        ("amd/unlinked.o", ()),
    ],
)
def test_damaged_code_gives_an_answer_or_a_clear_error(monkeypatch, name, target):
    monkeypatch.setenv("GPUOBJ_DEBUG", "1")
    data = gpuobj.read_code_objects(fixtures.path(name), targets=target).rows[0].data
    chance, answered = random.Random(1), 0
    for _ in range(ROUNDS):
        damaged = bytearray(data)
        for _ in range(6):
            damaged[chance.randrange(len(data))] = chance.choice([0, 1, 0x7F, 0xFF, ord("{")])
        with suppress(gpuobj.GpuobjError):
            answered += bool(list_kernels(bytes(damaged), fields=CODE_FIELDS, jobs=1).rows)
    assert answered > ROUNDS // 10


def stubs_of(source):
    return {(row.name, row.stub) for row in list_kernels(source, fields="name,stub").rows}


@pytest.mark.parametrize("name", ["breakpoints.fatbin", "breakpoints.hsaco"])
def test_a_kernel_that_goes_on_after_a_breakpoint_is_no_stub(name):
    found = stubs_of(fixtures.path(f"code/{name}"))
    assert found == {("empty", True), ("ignores", True), ("pauses", False)}


def test_unoptimised_code_is_not_said_to_have_a_body():
    found = stubs_of(fixtures.path("code/unoptimised.hsaco"))
    assert found == {("empty", True), ("ignores", None), ("pauses", None)}


@pytest.mark.oracle
def test_nor_is_code_built_with_device_debugging(tmp_path):
    source, cubin = fixtures.FOLDER / "sources" / "breakpoints.cu", tmp_path / "cubin"
    oracles.run("nvcc", "-G", "-cubin", "-arch=sm_90", source, "-o", cubin)
    assert False not in {stub for _, stub in stubs_of(cubin)}


@pytest.mark.oracle
def test_a_hostcall_may_be_an_inlined_printf():
    oracles.tool("llvm-objdump")
    statuses = {
        feature: run("kernels", AMD, "--name=^hostcall", f"--uses={feature}").status
        for feature in ("printf", "assert", "fp64")
    }
    assert statuses == {"printf": 3, "assert": 3, "fp64": 0}
