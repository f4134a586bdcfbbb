"""`regressions` catches harm and passes ordinary edits. The answers follow from regressions.cu."""

import shutil
from pathlib import Path

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.builders import nvidia
from tests.command import run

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
