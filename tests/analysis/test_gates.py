"""Where `check` and `diff` draw the line between passing and failing."""

import pytest

import gpuobj
from gpuobj import check, diff, size
from tests.builders import amd, nvidia
from tests.command import run
from tests.gpu_code import bundle, cubin, entry, fatbin, library
from tests.trees import write

CLAIM = library(fatbin("scale", "sm_75", "sm_80", "sm_90"))


def test_allow_empty_passes_only_what_was_read_whole(tmp_path):
    def passes(name, data):
        return check(write(tmp_path / name, {"a.so": data}), gpus="h100", allow_empty=True).passed

    assert passes("cpu", library())
    assert not passes("other-vendor", library(bundle("k", "gfx942")))
    assert not passes("cut", CLAIM[:200])
    assert not check(tmp_path / "cpu", gpus="h100").passed


def test_a_floor_for_the_share():
    source = library(fatbin("a b c", "sm_90"), fatbin("d", "sm_80"))
    passed = {at: check(source, gpus="h100", min_share=at).passed for at in (0, 75, 75.1)}
    assert passed == {0: True, 75: True, 75.1: False}
    assert not check(source, gpus="t4", min_share=0).passed
    assert run("check", "-", "--gpu", "h100", "--min-share", "75%", stdin=source).status == 0
    for wrong in ("101", "nan", "most"):
        assert run("check", "-", "--gpu", "h100", "--min-share", wrong, stdin=source).status == 2


def test_allow_partial_warns_of_next_to_nothing():
    many = " ".join(f"k{n}" for n in range(20))
    source = library(fatbin("helper", "sm_75"), fatbin(many, "sm_90"))
    starved, fed = (check(source, gpus=gpu, allow_partial=True) for gpu in ("t4", "h100"))
    assert (starved.passed, fed.passed, fed.limitations) == (True, True, [])
    assert "1 of 21 kernels" in starved.limitations[0]


@pytest.mark.parametrize(
    ("claim", "missing", "extra"),
    [
        ("8.0;8.6;9.0+PTX", ["sm_86", "compute_90"], ["sm_75"]),
        ("7.5 8.0 9.0", [], []),
        ("75-real;80-real;90-real", [], []),
        ("75-real;80;90-virtual", ["compute_80", "compute_90"], ["sm_90"]),
        ("sm_75,sm_80,sm_90a", ["sm_90a"], ["sm_90"]),
        ("Turing;8.0;9.0", ["compute_75"], []),
        ("gfx942", ["gfx942"], ["sm_75", "sm_80", "sm_90"]),
    ],
)
def test_expect(claim, missing, extra):
    answer = check(CLAIM, expect=claim)
    assert [(each.missing, each.extra) for each in answer.expectation] == [(missing, extra)]
    assert answer.passed == (not missing and not extra)


def test_the_list_of_targets_is_what_expect_takes(tmp_path):
    hip = library(bundle("k", "gfx90a:xnack-", "gfx942"))
    write(tmp_path, {"cuda.so": library(fatbin("k", "sm_90", "compute_90")), "hip.so": hip})
    listed = run("targets", tmp_path, "--list").stdout
    assert listed.split() == ["sm_90", "compute_90", "gfx90a:xnack-", "gfx942"]
    assert run("check", tmp_path, "--expect", listed).status == 0
    result = run("check", tmp_path / "cuda.so", "--expect", listed)
    assert (result.status, "gfx942" in result.stdout) == (1, True)
    write(tmp_path, {"cut.so": CLAIM[:200]})
    assert run("check", tmp_path, "--expect", listed).status == 1


@pytest.mark.parametrize("claim", ["", "all-major", "native", "8.0;latest"])
def test_a_claim_must_be_spelled_out(claim):
    with pytest.raises(gpuobj.RequestError):
        check(CLAIM, expect=claim)


def test_expect_needs_some_gpu_code():
    assert not check(library(), expect="9.0").passed
    assert check(library(), expect="9.0", allow_empty=True).passed


def test_adding_loose_code_is_a_gain(tmp_path):
    old = write(tmp_path / "old", {"k80.cubin": cubin("scale", "sm_80")})
    new = write(tmp_path / "new", {f"k{n}.cubin": cubin("scale", f"sm_{n}") for n in (80, 90)})
    answer = diff(old, new, fail_on="gpu-lost")
    assert (answer.violations, "H100" in answer.gpus.gained) == ([], True)
    assert "H100" in diff(new, old).gpus.lost


@pytest.mark.parametrize("new_name", ["old.so", "quite_another_name.so"])
def test_a_gpu_that_was_partial_can_lose_a_kernel(tmp_path, new_name):
    rest = fatbin("hopper_only", "sm_90a"), fatbin("helper", "compute_75")
    both = {"steady.so": library(fatbin("steady", "sm_80"))}
    old = write(tmp_path / "a", both | {"old.so": library(fatbin("bulk", "sm_80", "sm_90"), *rest)})
    new = write(tmp_path / "b", both | {new_name: library(fatbin("bulk", "sm_90"), *rest)})
    for lost in (diff(old, new).gpus.lost, size(old / "old.so", drop="sm_80").drop.gpus_lost):
        assert ("A100" in lost, "H100" in lost, "T4" in lost) == (True, False, False)


def test_losing_one_of_two_copies_is_a_loss():
    both, hopper = fatbin("k", "sm_80", "sm_90"), fatbin("new", "sm_90")
    answer = diff(library(both, both, hopper), library(both, fatbin("k", "sm_90"), hopper))
    assert ("A100" in answer.gpus.lost, "H100" in answer.gpus.lost) == (True, False)


def test_a_kernel_that_all_lose_is_no_lost_gpu():
    kept = fatbin("kept", "sm_80", "sm_90")
    assert diff(library(kept, fatbin("gone", "sm_90a")), library(kept)).gpus.lost == []


def test_the_image_to_fall_back_on_may_lack_a_kernel():
    source = nvidia.fatbin(entry("a", "sm_80"), entry("a b", "sm_86"))
    assert "RTX 3090" in size(source, drop="sm_86").drop.gpus_lost


@pytest.mark.parametrize("gate", ["registers", "spills", "occupancy", "shared"])
def test_a_gate_that_compared_nothing_fails(gate):
    answer = diff(cubin("scale", "sm_80"), cubin("scale", "sm_90"), fail_on=gate)
    assert [(each.gate, each.message[:20]) for each in answer.violations] == [
        (gate, "nothing was compared")
    ]
    assert diff(cubin("scale", "sm_80"), cubin("scale", "sm_86"), fail_on="layout").violations == []


@pytest.mark.parametrize("broken", [library(), CLAIM[:200]], ids=["empty", "cut"])
def test_a_bad_build_does_not_replace_a_baseline(tmp_path, broken):
    baseline, build = tmp_path / "gpu.baseline", write(tmp_path / "build", {"a.so": broken})
    gpuobj.save_baseline(CLAIM, baseline)
    saved = baseline.read_bytes()
    assert run("diff", "--save-baseline", baseline, build).status == 3
    assert baseline.read_bytes() == saved


def test_stored_bytes_are_those_in_the_file():
    packed = amd.ccob(bundle("k", "gfx90a", "gfx942"))
    rows = gpuobj.list_targets(packed).rows
    assert sum(row.stored_bytes for row in rows) <= len(packed) < sum(r.encoded_bytes for r in rows)


@pytest.mark.parametrize("selector", ["8.0;9.0", "80-real 90-real", "'8.0;9.0+PTX'"])
def test_targets_are_selected_as_build_systems_spell_them(selector):
    rows = gpuobj.list_targets(CLAIM, targets=selector).rows
    assert [row.target for row in rows] == ["sm_80", "sm_90"]


def test_many_files_do_not_bury_the_summary(tmp_path):
    write(tmp_path, {f"k{n}.cubin": cubin("k", "sm_90") for n in range(200)})
    lines = run("targets", tmp_path).stdout.splitlines()
    assert (len(lines) < 50, lines[-1].split()[:2]) == (True, ["sm_90", "200"])


def test_a_lost_feature_mode_is_a_loss():
    both = library(bundle("k", "gfx90a:xnack-", "gfx90a:xnack+"))
    one = library(bundle("k", "gfx90a:xnack+"))
    assert gpuobj.size(both, drop="gfx90a:xnack-").drop.gpus_lost == ["gfx90a:xnack-"]
    assert gpuobj.diff(both, one).gpus.lost == ["gfx90a:xnack-"]
    assert "gfx90a:xnack-" not in gpuobj.size(both, drop="gfx90a").drop.gpus_lost
    assert gpuobj.diff(library(bundle("k", "gfx90a")), both).gpus.lost == []


def test_dropping_a_real_target_leaves_its_ptx(tmp_path):
    path = tmp_path / "lib.fatbin"
    path.write_bytes(fatbin("k", "sm_80", "sm_90", "compute_90"))
    drop = gpuobj.size(path, drop="90-real").drop
    assert (drop.gpus_lost, "H100" in drop.gpus_jit) == ([], True)
    assert "--drop sm_90-real" in drop.prune_commands[0]
    for spelling in ("90-real", "sm_90-real", "8.0;90-real"):
        gpuobj.prune(path, tmp_path / "out", drop=spelling, force=True)
        assert gpuobj.check(tmp_path / "out", gpus="h100").verdicts[0].verdict == "jit"


@pytest.mark.parametrize(("share", "meanings"), [(0.9, "90% or 0.9%"), ("1", "100% or 1%")])
def test_a_share_that_may_be_a_fraction_is_refused(share, meanings):
    with pytest.raises(gpuobj.RequestError, match=meanings):
        check(nvidia.cubin(sm=90), gpus="h100", min_share=share)
    assert check(nvidia.cubin(sm=90), gpus="h100", min_share=f"{share}%")
