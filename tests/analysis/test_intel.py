"""Intel's code. The answers follow from intel.cl, intel_double.cl and sycl_host.c."""

import stat
from contextlib import suppress

import pytest
import yaml

import gpuobj
from tests import fixtures, oracles
from tests.builders import archives, others
from tests.command import run

ARCHIVE, ZEBIN, PLAIN, PACKED, MIXED = (
    fixtures.path(f"intel/{name}")
    for name in ("kernels.ar", "pvc.zebin", "libplain.so", "libpacked.so", "libmixed.so")
)
COMPILED = {(t, n) for t in ("tgl", "acm-g10", "pvc") for n in ("scale", "rotate_tile")}


def verdict(inputs, gpu):
    return gpuobj.check(inputs, gpus=gpu).verdicts[0]


@pytest.mark.parametrize("path", [PLAIN, PACKED])
def test_every_image_of_a_library_is_read(path):
    answer = gpuobj.list_kernels(path)
    assert {(row.target, row.name) for row in answer.rows} == {*COMPILED, ("spir64", "halve")}
    assert (answer.limitations, answer.files[0].limitations) == ([], [])
    assert [row.name for row in gpuobj.list_kernels(path, uses="fp64").rows] == ["halve"]
    assert len(gpuobj.list_kernels(path, targets="12.60.7").rows) == 2
    with gpuobj.open(path) as file:
        assert [each.kind for each in file.code_objects()] == [*["zebin"] * 3, "spirv"]


def test_a_kernel_has_the_arguments_and_resources_of_its_source():
    [scale], [tile], [spilling] = (
        gpuobj.find_kernel(ZEBIN, name).rows for name in ("scale", "rotate_tile", "spilling")
    )
    assert [(each.name, each.type, each.size) for each in scale.parameters] == [
        ("data", "float*", 8),
        ("factor", "float", 4),
        ("options", "Options", 8),
    ]
    launch = tile.launch
    assert (tile.shared_bytes, launch.wavefront_size, launch.required_block) == (
        256,
        16,
        (64, 1, 1),
    )
    # This ocloc does not say how much of a kernel's scratch is for spills.
    assert (scale.spills, spilling.spills, spilling.private_bytes > 0) == (0, None, True)
    assert gpuobj.list_kernels(others.zebin(), spills=True).rows[0].spills == 96
    assert "SIMD16" in run("show", ZEBIN, "rotate_tile").stdout


@pytest.mark.oracle
def test_kernels_are_those_of_oclocs_dump(tmp_path):
    oracles.run(
        "ocloc", "disasm", "-file", ZEBIN, "-dump", tmp_path, "-device", "pvc", cwd=tmp_path
    )
    dumped = yaml.safe_load((tmp_path / ".ze_info").read_text())["kernels"]
    assert len(dumped) == 3
    for each in dumped:
        [row], facts = gpuobj.find_kernel(ZEBIN, each["name"]).rows, each["execution_env"]
        assert (row.registers.physical, row.launch.wavefront_size, row.shared_bytes) == (
            facts["grf_count"],
            facts["simd_size"],
            facts.get("slm_size", 0),
        )
        arguments = (
            x for x in each["payload_arguments"] if x["arg_type"][:4] == "arg_" and x["size"]
        )
        assert {x["arg_index"]: x["offset"] for x in arguments} == {
            x.ordinal: x.offset for x in row.parameters
        }
        assert row.private_bytes == sum(
            x["size"] for x in each.get("per_thread_memory_buffers", ())
        )


@pytest.mark.parametrize("path", [PLAIN, PACKED])
def test_verdicts(path):
    assert [verdict(path, gpu).verdict for gpu in ("max1550", "b580", "a770", "h100")] == [
        *("jit", "jit", "partial", "no")
    ]
    found = verdict(path, "a770")
    assert (found.files[0].missing_examples, "fp64" in found.reason) == (["halve"], True)
    assert verdict(fixtures.EXAMPLE, "b580").reason == "there is no code for Intel GPUs"


@pytest.mark.parametrize(
    ("member", "gpu", "expected"),
    [
        ("64.20.1.0", "b580", "native"),
        ("64.20.1.0", "lunar lake", "no"),
        ("64.bmg", "lunar lake", "native"),
        ("64.bmg", "Arc Pro B70", "native"),
        ("64.bmg", "pvc", "no"),
    ],
)
def test_an_archive_is_searched_by_name(member, gpu, expected):
    assert verdict(archives.ar({member: others.zebin()}), gpu).verdict == expected


def test_a_gpu_takes_one_image_of_a_kernel_and_each_loose_file(tmp_path):
    twice = archives.ar({"64.bmg": others.zebin(), "64.20.1.0": others.zebin()})
    assert [row.name for row in gpuobj.list_kernels(twice, gpus="b580").rows] == ["add_one"]
    names = [row.name for row in gpuobj.list_kernels(PLAIN, gpus="b580").rows]
    assert sorted(names) == ["halve", "rotate_tile", "scale"]
    for name in ("first.zebin", "second.zebin"):
        (tmp_path / name).write_bytes(others.zebin())
    assert len(gpuobj.list_kernels(tmp_path, gpus="b580").rows) == 2


@pytest.mark.oracle
@pytest.mark.parametrize("device", ["rkl", "adl-s", "adl-p", "adl-n", "dg1"])
def test_a_zebin_without_an_ip_version_is_for_the_gpu_that_ocloc_was_given(tmp_path, device):
    (tmp_path / "k.cl").write_text("kernel void k(global int* x) { x[0] = 1; }")
    options = f"compile -q -file k.cl -device {device} --format zebin -output_no_suffix -output k"
    oracles.run("ocloc", *options.split(), cwd=tmp_path)
    assert verdict(tmp_path / "k", device).verdict == "native"


def test_compatibility_goes_one_way_and_spirv_fills_in():
    assert verdict(others.zebin((12, 55, 8)), "a380").verdict == "native"
    assert verdict(others.zebin((12, 56, 5)), "a770").verdict == "no"
    assert verdict(others.zebin((12, 56, 5), with_spirv=True), "a770").verdict == "jit"
    assert gpuobj.check(ARCHIVE, expect="tgl,12.55.8,pvc")
    assert verdict(ZEBIN, "b580").served_by == ["spirv in zebin pvc"]


@pytest.mark.oracle
@pytest.mark.parametrize(
    "kernel",
    [
        "kernel void k(global float* x) { x[0] /= 3; }",
        "kernel void k(global double* x) { x[0] /= 3; }",
        "__attribute__((intel_reqd_sub_group_size(8))) kernel void k(global int* x) { x[0] = 1; }",
    ],
    ids=["plain", "fp64", "narrow"],
)
def test_a_zebin_serves_the_gpus_for_which_ocloc_compiles_it(tmp_path, kernel):
    (tmp_path / "k.cl").write_text(kernel)
    devices = ("acm-g10", "acm-g11", "acm-g12", "pvc")
    for each in devices:
        options = f"compile -q -file k.cl -device {each} --format zebin -output_no_suffix"
        with suppress(RuntimeError):
            oracles.run("ocloc", *options.split(), "-output", each, cwd=tmp_path)
    built = [each for each in devices if (tmp_path / each).exists()]
    assert built
    for each in built:
        assert [row.target for row in gpuobj.list_targets(tmp_path / each).rows] == [each]
        assert [gpu for gpu in devices if verdict(tmp_path / each, gpu)] == built


def test_doctor_fails_no_package_for_fp64_and_one_for_another_vendor():
    def codes(path, gpu):
        return [each.code for each in gpuobj.doctor(path, gpus=gpu).gpus[0].packages]

    assert codes(PLAIN, "a770") == ["specialised"]
    assert "fp64" in gpuobj.doctor(PLAIN, gpus="a770").gpus[0].packages[0].reason
    assert codes(PLAIN, "h100") == codes(fixtures.EXAMPLE, "b580") == ["other-vendor"]


def test_intels_libraries_for_cpus_fail_no_other_gpu(tmp_path):
    (tmp_path / "libmkl_sycl.so.4").write_bytes(PLAIN.read_bytes())
    assert gpuobj.doctor([tmp_path, fixtures.EXAMPLE], gpus="h100")


def test_an_image_for_nvidia_goes_to_that_reader():
    assert verdict(MIXED, "h100").verdict == "native"


def test_tensor_instructions_are_declared_and_other_features_are_not():
    assert [row.name for row in gpuobj.list_kernels(others.zebin(), uses="tensor").rows] == [
        "add_one"
    ]
    assert run("kernels", ZEBIN, "--uses=atomics").status == 3


def test_the_other_commands(tmp_path):
    assert (
        sum(x.stored_bytes for x in gpuobj.size(PACKED, by="kernel").rows) == PACKED.stat().st_size
    )
    assert len(gpuobj.extract(PACKED, tmp_path / "code", targets="pvc").rows) == 1
    saved = gpuobj.save_baseline(PLAIN, tmp_path / "gpu.baseline").path
    assert gpuobj.diff(saved, PLAIN).is_empty
    assert [x.name for x in gpuobj.diff(saved, ARCHIVE, fail_on="regressions").violations] == [
        "halve"
    ]
    gpuobj.build_index(PLAIN, tmp_path / "index")
    assert verdict(tmp_path / "index", "a770").verdict == "partial"
    twice = archives.ar({"64.bmg": others.zebin(), "64.20.1.0": others.zebin()})
    assert [each.copies for each in gpuobj.size(twice, duplicates=True).duplicates] == [2]


def test_what_is_left_out_says_so(tmp_path):
    for arguments, words in (
        (["disasm", ZEBIN, "scale"], "does not disassemble"),
        (["prune", PLAIN, "--gpu=a770", "-o", tmp_path / "cut.so"], "does not cut Intel"),
        (["prune", PLAIN, "--drop=pvc", "-o", tmp_path / "cut.so"], "does not cut Intel"),
        (["kernels", ZEBIN, "--gpu=pvc"], "does not rate Intel"),
    ):
        result = run(*arguments)
        assert words in result.stdout + result.stderr


def test_a_shader_has_an_entry_point_and_a_size_and_no_verdict():
    [row] = gpuobj.list_kernels(others.spirv()).rows
    assert (row.name, row.target, row.code_bytes) == ("main", None, len(others.spirv()))
    assert verdict(others.spirv(), "b580").verdict == "unknown"


LISTINGS = {
    "sycl-ls": "[level_zero:gpu][level_zero:0] Intel(R) oneAPI Unified Runtime over Level-Zero,"
    " Intel(R) Arc(TM) B580 Graphics 20.1.0 [1.6.32224]\n"
    "[level_zero:gpu][level_zero:1] Intel(R) oneAPI Unified Runtime over Level-Zero,"
    " Intel(R) UHD Graphics 770 12.2.0 [1.6.32224]\n"
    "[opencl:gpu][opencl:1] Intel(R) OpenCL Graphics, Intel(R) Arc(TM) B580 Graphics OpenCL 3.0",
    "xpu-smi": "| 0         | Device Name: Intel(R) Arc(TM) B580 Graphics        |",
    "clinfo": " `-- Device #0: Intel(R) Arc(TM) B580 Graphics",
}


OLDER = "[level_zero:gpu:0] Intel(R) Level-Zero, Intel(R) Arc(TM) B580 Graphics 1.3 [1.3.29138]"


@pytest.mark.parametrize(("tool", "listing"), [*LISTINGS.items(), ("sycl-ls", OLDER)])
def test_auto_finds_the_discrete_gpu(tmp_path, tool, listing):
    (tmp_path / tool).write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / tool).chmod(stat.S_IRWXU)
    answer = run("check", PLAIN, "--gpu=auto", "--json", env={"PATH": str(tmp_path)}).json
    assert [(each["gpu"], each["target"]) for each in answer["verdicts"]] == [
        ("Arc B580", "bmg-g21")
    ]


def test_portable_code_can_be_expected():
    """The archive's two kernels are machine code, and the third is only SPIR-V."""
    library = fixtures.path("intel/libplain.so")
    [file] = gpuobj.check(library, expect="pvc,spir64").expectation
    assert file.reasons == ["1 kernel lacks pvc", "2 kernels lack spir64"]
