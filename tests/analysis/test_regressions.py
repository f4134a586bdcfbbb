"""`regressions` catches harm and passes ordinary edits. The answers follow from regressions.cu."""

import shutil
from pathlib import Path

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.builders import amd, archives, elf, nvidia, others
from tests.command import run
from tests.gpu_code import fatbin, library

OLD, NEW, RELEASE, DEBUG = (
    fixtures.path(f"gates/{name}.cubin") for name in ("old", "new", "release", "debug")
)
STORED = Path(__file__).parents[1] / "stored"


def violations(old=OLD, new=NEW, fail_on="regressions", **options):
    answer = gpuobj.diff(old, new, fail_on=fail_on, **options)
    assert answer.passed == (not answer.violations)
    return [(each.gate, each.message) for each in answer.violations]


@pytest.fixture(params=["binary", "baseline"])
def old(request, tmp_path):
    if request.param == "binary":
        return OLD
    return gpuobj.save_baseline(OLD, tmp_path / "gpu.baseline").path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fewer_threads", [("launch", "a launch of 512 threads no longer works; 256 is the most")]),
        ("guarded_away", [("stub", "it is now empty")]),
        ("double_literal", [("features", "gained fp64")]),
        ("without_mma", [("features", "lost tensor")]),
        ("larger_tile", []),
        ("lambda_above", []),
        ("host_before|host_after", []),
        ("line_moved", []),
        ("file_moved", []),
    ],
)
def test_each_edit(old, name, expected):
    assert violations(old, name=name) == expected


def test_a_given_launch_decides():
    assert violations(name="larger_tile", block_size=128) == [
        ("occupancy", "occupancy 100% -> 19%")
    ]
    assert violations(name="fewer_threads", block_size=256) == []
    [(_, message)] = violations(name="fewer_threads", block_size=512, fail_on="launch")
    assert "allow at most 256 threads, not 512" in message
    [(_, message)] = violations(name="larger_tile", dynamic_shared="8K", fail_on="launch")
    assert message.startswith("the launch now needs the opt-in")


def test_a_lambda_pairs_by_its_code():
    answer = gpuobj.diff(OLD, NEW, name="each<", fail_on="kernel-removed,layout,code")
    assert (answer.passed, len(answer.kernels.added), len(answer.kernels.renamed)) == (True, 1, 2)


def test_another_wave_size():
    waves = [fixtures.path(f"gates/wave{lanes}.hsaco") for lanes in (32, 64)]
    assert violations(*waves) == [("launch", "the wave size changed from 32 to 64")]
    assert "No changes" not in run("diff", *waves).stdout


def test_another_shape_of_as_many_required_threads(tmp_path):
    square, row = (
        nvidia.ptx(f".visible .entry k() .reqntid {shape} {{ ret; }}")
        for shape in ("16, 16", "256")
    )
    saved = gpuobj.save_baseline(square, tmp_path / "gpu.baseline").path
    assert violations(saved, row) == [("launch", "it must now be launched with blocks of 256x1x1")]
    assert violations(saved, square) == []


def test_debug_information_left_on():
    assert "debug" in dict(violations(RELEASE, DEBUG))
    assert violations(DEBUG, RELEASE, "debug") == []


def ptx_of_version(version):
    text = fixtures.read("cuda/reference.ptx").replace(b".version 9.0", b".version %b" % version)
    assert b".version %b" % version in text
    return text


def test_a_later_driver():
    old, new = ptx_of_version(b"7.0"), ptx_of_version(b"9.0")
    [(gate, message)] = violations(old, new)
    assert (gate, message.startswith("it needs driver 580")) == ("driver", True)
    assert violations(old, new, driver=580) == violations(new, old) == []
    assert gpuobj.diff(old, new, fail_on="regressions").passed_over == [
        "spills",
        "occupancy",
        "private",
    ]


def test_machine_code_that_gives_way_to_ptx():
    both = nvidia.fatbin(nvidia.ptx_entry(sm=80), nvidia.cubin_entry(sm=90))
    only_ptx = nvidia.fatbin(nvidia.ptx_entry(sm=80))
    [(_, message)] = violations(both, only_ptx, "jit")
    assert message.startswith("H100")
    assert violations(only_ptx, both, "jit") == []


def test_another_ptx_version_is_a_change():
    answer = gpuobj.diff(ptx_of_version(b"7.0"), ptx_of_version(b"7.1"))
    assert [(each.field, each.added) for each in answer.builds] == [("ptx_version", ["7.1"])]


def test_a_library_may_change_its_own_launches_and_loose_code_may_not():
    old, new = (fixtures.path(f"cuda/libversions.so.{number}") for number in (1, 2))
    asked = {"name": "layout_changed|signature_changed", "targets": "sm_90"}
    assert violations(old, new, **asked) == []
    cubins = [gpuobj.read_code_objects(each, targets="sm_90").rows[0].data for each in (old, new)]
    assert [gate for gate, _ in violations(*cubins, **asked)] == ["layout", "layout"]


def test_an_older_baseline_says_what_it_cannot_compare():
    stored = STORED / "format2.baseline"
    answer = gpuobj.diff(stored, stored, fail_on="regressions")
    assert (answer.passed, answer.passed_over) == (True, ["stub", "features"])
    assert any("empty kernels, features and cluster" in each for each in answer.limitations)
    assert [gate for gate, _ in violations(stored, stored, "stub,features")] == ["stub", "features"]


def test_the_stored_baseline_of_format_3_records_the_same_as_its_binary():
    assert violations(STORED / "format3.baseline") == violations() != []


def causes(old, new, name):
    oracles.tool("nvdisasm")
    return [cause for each in gpuobj.diff_code(old, new, name).targets for cause in each.causes]


@pytest.mark.oracle
def test_a_changed_literal_is_named():
    assert causes(OLD, NEW, "line_moved") == ["the literal 0x12c (300) became 0x12e (302)"]
    assert causes(OLD, NEW, "file_moved") == ['the string "first.cu" became "second.cu"']


@pytest.mark.oracle
def test_scheduling_bits_are_no_callee():
    data = bytearray(RELEASE.read_bytes())
    data[gpuobj.find_kernel(RELEASE, "scale").rows[0].code_location.offset + 16 + 14] ^= 0x20
    [cause] = causes(RELEASE, bytes(data), "scale")
    assert cause.startswith("only scheduling bits changed, in the instruction at 0x10")


@pytest.mark.oracle
@pytest.mark.parametrize(
    ("edit", "kernel", "words"),
    [("indirect", "calls", "changed"), ("setting", "calls", "floating-point mode")],
)
def test_a_callee_or_a_setting_of_amd_code(edit, kernel, words):
    oracles.tool("llvm-objdump")
    old, new = (fixtures.path(f"code/hidden/{name}.hsaco") for name in ("none", edit))
    assert words in causes(old, new, kernel)[0]


@pytest.mark.oracle
def test_the_comment_names_files_and_folds_in_instructions(tmp_path):
    oracles.tool("nvdisasm")
    new = shutil.copy(NEW, tmp_path / "kernels.cubin")
    text = run("diff", OLD, new, "--format=markdown", "--fail-on=regressions").stdout
    assert "| `stub` | `guarded_away(int*)` | `sm_80` | `kernels.cubin` |" in text
    assert "```diff\n--- OLD sm_80" in text


def instances(size, **facts):
    """Of `template <class T, int N> void k()`, in a library."""
    kernels = [nvidia.Kernel(f"_Z1kI{kind}Li{size}EEvv", **facts) for kind in "fi"]
    return nvidia.library(nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin(kernels))))


@pytest.mark.parametrize(
    ("old", "new", "gates"),
    [
        (instances(4), instances(8), set()),
        (instances(4, spills=20, stack=64), instances(8, spills=10, stack=64), set()),
        (instances(4), instances(8, spills=10, stack=64), {"spills"}),
        (instances(4, registers=32), instances(8, registers=64), {"occupancy"}),
        (instances(4, max_threads=(256, 1, 1)), instances(8, max_threads=(128, 1, 1)), {"launch"}),
        (instances(256, max_threads=(256, 1, 1)), instances(128, max_threads=(128, 1, 1)), set()),
    ],
    ids=range(6),
)
def test_a_tuned_instance_is_held_to_the_one_before(old, new, gates):
    assert dict(violations(old, new)).keys() == gates


def folder(path, files):
    path.mkdir()
    for name, data in files.items():
        (path / name).write_bytes(data)
    return path


def gates_between(tmp_path, old, new):
    return {
        gate for gate, _ in violations(folder(tmp_path / "a", old), folder(tmp_path / "b", new))
    }


def relocatable(*targets, kernels="k"):
    code = fatbin(kernels, *targets, relocatable=True)
    return elf.host({"__nv_relfatbin": code}, type=elf.ET_REL)


def device_linked(*targets):
    inputs = fatbin("k", *targets, "compute_80", relocatable=True)
    return elf.host({".nv_fatbin": fatbin("k", *targets), "__nv_relfatbin": inputs})


PLAIN = fatbin("k", "sm_80", "compute_80")
LAMBDA = fatbin("_Z3runIZ2goPfEUlvE_EvT_", "sm_80", "compute_80")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (device_linked("sm_80", "sm_90"), device_linked("sm_80")),
        (library(PLAIN), library(PLAIN, fatbin("added", "compute_80"))),
        (
            archives.ar({"64.bmg": others.zebin()}),
            archives.ar({"64.12.60.7": others.zebin((12, 60, 7), with_spirv=True)}),
        ),
    ],
    ids=["device link", "added source", "zebin"],
)
def test_jit_fails_where_check_goes_from_native_to_jit(old, new):
    was, now = (gpuobj.check(each, gpus="a100,h100,b580").verdicts for each in (old, new))
    [gpu] = (a.gpu for a, b in zip(was, now, strict=True) if a.verdict == "native" != b.verdict)
    [(_, message)] = violations(old, new, "jit")
    assert gpu in message
    assert violations(new, old, "jit") == []


def test_a_lambda_may_go_and_its_library_may_not(tmp_path):
    assert violations(library(PLAIN, LAMBDA), library(PLAIN)) == []
    kept = {"liba.so": library(PLAIN)}
    assert gates_between(tmp_path, kept | {"libb.so": library(LAMBDA)}, kept) == {"kernel-removed"}


def test_code_for_others_to_link_is_held_to_its_targets():
    both, one = relocatable("sm_80", "sm_90"), relocatable("sm_80")
    assert "H100" in dict(violations(both, one))["gpu-lost"]
    assert violations(one, both) == []
    assert "gpu-lost" in dict(violations(library(fatbin("k", "sm_80")), one))


def test_an_added_object_for_others_to_link_loses_no_gpu(tmp_path):
    kept = {"liba.so": library(PLAIN)}
    assert gates_between(tmp_path, kept, kept | {"k.o": relocatable("sm_80")}) == set()


@pytest.mark.parametrize("left", ["j k", "j"], ids=["a source is added", "a source is split"])
def test_a_static_library_of_relocatable_code_may_gain_a_member(left):
    old = archives.ar({"a.o": relocatable("sm_80", kernels="j k")})
    new = archives.ar({"a.o": relocatable("sm_80", kernels=left), "b.o": relocatable("sm_80")})
    assert violations(old, new) == []


def test_a_device_link_beside_plain_code_equals_its_baseline(tmp_path):
    built = fixtures.path("verdicts/librdc_mixed.so")
    saved = gpuobj.save_baseline(built, tmp_path / "gpu.baseline").path
    changes = gpuobj.diff(saved, built).gpus
    assert (changes.gained, changes.lost) == ([], [])


def test_tuning_excuses_only_a_block_size_that_the_name_gives():
    def tuned(tile, **facts):
        kernel = nvidia.Kernel(f"_Z1kILi256ELi{tile}EEvv", max_threads=(256, 1, 1), **facts)
        return nvidia.library(nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin([kernel]))))

    old, new = tuned(1, shared=1024), tuned(32, shared=32768, code_bytes=512)
    [(_, message)] = violations(old, new, "launch", dynamic_shared="200K")
    assert message.startswith("the launch now fails")


@pytest.mark.oracle
def test_an_inlined_printf_of_amd_code_is_a_gain():
    oracles.tool("llvm-objdump")
    hidden = amd.argument(0, 8, "hidden_hostcall_buffer")
    old, new = (amd.code_object([amd.Kernel(arguments=each)]) for each in ([], [hidden]))
    assert violations(old, new, "features") == [("features", "gained hostcall, as for printf")]
