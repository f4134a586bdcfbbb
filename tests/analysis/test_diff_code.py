"""Changed code. Each folder of the fixtures is edits.cu with the edit that it is named for."""

import sys
from pathlib import Path

import pytest

import gpuobj
from gpuobj.analysis.diff.api import diff, save_baseline
from gpuobj.analysis.diff.baseline import baseline_lines
from gpuobj.analysis.diff.baseline_parser import parse_baseline
from gpuobj.analysis.diff.instructions import diff_code
from gpuobj.formats.digests import literal_digest
from tests import fixtures, oracles
from tests.builders import nvidia
from tests.command import run

STORED = Path(__file__).parents[1] / "stored"
TARGETS = ["compute_80", "sm_80", "sm_120", "gfx942", "gfx1201", "gfx1250"]
AMD = TARGETS[3:]


def edit(name):
    return fixtures.path(f"code/{name}")


BASE = edit("base")


def changed(rows):
    return {row.demangled_name or row.name: row.targets for row in rows}


def failures(answer):
    return {(each.gate, each.name, each.message) for each in answer.violations}


@pytest.fixture(params=["binaries", "baseline"])
def old(request, tmp_path, monkeypatch):
    """No vendor's tool is needed for either."""
    monkeypatch.setenv("PATH", "")
    if request.param == "binaries":
        return BASE
    save_baseline(BASE, tmp_path / "baseline")
    return tmp_path / "baseline"


@pytest.mark.parametrize(
    ("name", "kernels", "data"),
    [
        ("sign_and_data", ["axpy"], ["weights"]),
        ("callee", ["weigh"], []),
        ("literal", ["says", "scale"], []),
        ("neighbour", [], []),
    ],
)
def test_an_edit_flags_just_what_it_touches_on_every_target(old, name, kernels, data):
    answer = diff(old, edit(name), fail_on="code")
    assert changed(answer.kernels.code_changed) == dict.fromkeys(kernels, TARGETS)
    assert changed(answer.data_changed) == dict.fromkeys(data, TARGETS)
    assert bool(answer.violations) == bool(kernels)
    assert (answer.is_empty, answer.code_not_compared, answer.limitations) == (False, 0, [])


def test_a_neighbour_moves_the_bytes_that_the_digest_leaves_out():
    for file in ("cuda.fatbin", "hip.hipfb"):
        copies = []
        for name in ("base", "neighbour"):
            path = edit(name) / file
            row = gpuobj.find_kernel(path, "weigh", targets="sm_120,gfx942").rows[0]
            [code] = gpuobj.read_code_objects(path, object_ids=row.object_id).rows
            place = row.code_location
            copies.append((code.data[place.offset :][: place.size], row.code_sha256))
        (old_bytes, old_digest), (new_bytes, new_digest) = copies
        assert old_bytes != new_bytes
        assert old_digest == new_digest is not None


def test_new_variables_and_a_changed_callee_are_named():
    assert diff(BASE, edit("neighbour")).symbols.added == ["others", "padding"]
    assert diff(edit("neighbour"), BASE).symbols.removed == ["others", "padding"]
    assert changed(diff(BASE, edit("callee")).functions_changed)["helper(float)"] == AMD


def test_the_same_source_in_another_folder_is_equal_although_it_names_its_path(old):
    assert b"another_folder" in gpuobj.read_code_objects(edit("elsewhere")).rows[-1].data
    answer = diff(old, edit("elsewhere"), fail_on="code")
    assert (answer.is_empty, answer.violations) == (True, [])


def test_a_renamed_kernel_with_the_same_code_is_a_rename(old):
    answer = diff(old, edit("rename"), fail_on="code,layout,kernel-removed")
    kernels = answer.kernels
    assert [(each.old_name, each.name) for each in kernels.renamed] == [("shift", "move")]
    assert kernels.added == kernels.removed == kernels.code_changed == []
    assert failures(answer) == {("kernel-removed", "shift", "renamed to move")}


def test_among_several_kernels_with_the_same_code_none_is_taken_for_a_rename():
    old, new = (nvidia.cubin(list(map(nvidia.Kernel, names))) for names in ("ab", "cd"))
    kernels = diff(old, new).kernels
    assert (len(kernels.removed), len(kernels.added), kernels.renamed) == (2, 2, [])


def test_filters_apply_to_code_and_data():
    answer = diff(BASE, edit("sign_and_data"), targets="gfx942", name="^weigh")
    assert (answer.kernels.code_changed, changed(answer.data_changed)) == (
        [],
        {"weights": ["gfx942"]},
    )
    on_a100 = diff(BASE, edit("sign_and_data"), gpus="a100").kernels.code_changed
    assert changed(on_a100) == {"axpy": ["sm_80"]}


def test_the_private_gate_fails_on_more_stack_or_a_new_dynamic_one(old):
    def verdict(name, gate):
        return {each.message for each in diff(old, edit(name), fail_on=gate).violations}

    assert verdict("stack", "private") == {"private 128 -> 256", "private 144 -> 272"}
    assert verdict("stack", "private:128") == verdict("sign_and_data", "private") == set()
    assert verdict("dynamic_stack", "private:1KiB") == {"the stack became dynamic"}


def test_the_private_gate_fails_on_a_new_kernel_with_a_dynamic_stack():
    both = [BASE / "hip.hipfb", fixtures.path("code/spills.hsaco")]
    answer = diff(both[0], both, fail_on="private")
    assert failures(answer) == {("private", "grows", "new code with a dynamic stack")}


def test_changed_options_and_debug_level_are_named():
    paths = [edit(f"{name}.cubin") for name in ("plain", "lineinfo")]
    answer = diff(*paths)
    assert [(each.field, each.removed, each.added) for each in answer.builds] == [
        ("debug", ["none"], ["lines"]),
        ("options", [], ["-lineinfo", "-maxrregcount 32"]),
    ]
    assert answer.kernels.code_changed == []
    printed = run("diff", *paths).stdout
    assert "line information" in printed
    assert "added -lineinfo, -maxrregcount 32" in printed


def test_of_two_different_kernels_with_one_name_one_can_be_removed():
    first, second = (
        nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin([nvidia.Kernel("k", registers=count)])))
        for count in (10, 20)
    )
    both, one = nvidia.library(first, second), nvidia.library(first)
    answer = diff(both, one, fail_on="kernel-removed")
    assert [(each.name, each.namesakes) for each in answer.kernels.removed] == [("k", 1)]
    assert failures(answer) == {("kernel-removed", "k", "one kernel of this name was removed")}
    assert [each.name for each in diff(one, both).kernels.added] == ["k"]
    fewer = diff(nvidia.library(first, first), one, fail_on="kernel-removed")
    assert (fewer.passed, [each.name for each in fewer.copies_changed]) == (True, ["k"])


def test_namesakes_that_differ_only_in_their_code_count_too():
    first, second = (fixtures.read(f"code/{name}/cuda.fatbin") for name in ("base", "callee"))
    kernels = diff(nvidia.library(first, second), nvidia.library(first)).kernels
    assert (changed(kernels.removed), kernels.code_changed) == ({"weigh": TARGETS[:3]}, [])


def test_format_2_opens_whole_and_its_digests_still_hold():
    """The sample must never be edited: other digests would fail every saved baseline."""
    text = (STORED / "format2.baseline").read_text()
    assert list(baseline_lines(parse_baseline(text)))[2:] == text.splitlines()[1:]
    answer = diff(text.encode(), edit("dynamic_stack"), fail_on="code,private")
    assert (answer.is_empty, answer.violations, answer.code_not_compared) == (True, [], 0)


def test_against_format_1_the_output_says_that_code_was_not_compared():
    paths = STORED / "edits-format1.baseline", edit("dynamic_stack")
    result = run("diff", *paths, "--fail-on", "registers:1000")
    assert result.status == 0
    assert "code was not compared" in result.stdout
    assert "No changes" not in result.stdout
    assert "a baseline of format 1 does not record it" in result.stderr
    [violation] = diff(*paths, fail_on="code").violations
    assert violation.message.startswith("nothing was compared")


def test_what_format_1_lacks_passes_no_gate():
    old = STORED / "edits-format1.baseline"
    doubts = diff(old, edit("dynamic_stack"), fail_on="private").violations
    assert doubts
    assert all("dynamic stack that may be new" in each.message for each in doubts)
    assert not diff(old, edit("dynamic_stack"), fail_on="private", name="^axpy$").violations
    # The AMD code is of version 6, which ROCm 6.2 does not load.
    asked = {"fail_on": "gpu-lost", "gpus": "mi300x"}
    for sides in (old, BASE), (BASE, old):
        assert not diff(*sides, **asked).violations
        assert not diff(*sides, **asked, rocm="7.1").violations
    answer = diff(old, BASE, **asked, rocm="6.2")
    assert "may have lost" in answer.violations[0].message
    assert answer.gpus.lost == []
    [doubt] = diff(BASE, old, fail_on="gpu-lost", gpus="h100").violations
    assert "may have lost H100" in doubt.message


def test_code_that_becomes_unknown_fails_the_gate(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    save_baseline(BASE / "cuda.fatbin", old)
    lines = old.read_text().splitlines(keepends=True)
    start = lines.index("  kernel axpy\n")
    del lines[next(at for at in range(start, len(lines)) if "digest" in lines[at])]
    new.write_text("".join(lines))
    assert failures(diff(old, new, fail_on="code")) == {("code", "axpy", "the code became unknown")}


def test_a_comment_has_one_row_for_a_templates_instances():
    comment = run("diff", BASE, edit("template"), "--format", "markdown").stdout
    [row] = [line for line in comment.splitlines() if "family" in line and line[0] == "|"]
    assert row.startswith("| `3 instances of family` | `compute_80 sm_80 sm_120")
    assert "Changed code (3)" in comment


def edits_in(text):
    return [line for line in text.splitlines()[2:] if line[0] in "+-"]


def test_the_instructions_of_ptx_are_compared_without_a_tool(monkeypatch):
    monkeypatch.setenv("PATH", "")
    [target] = diff_code(BASE, edit("sign_and_data"), "axpy", kinds="ptx").targets
    assert any(line.startswith(("+sub.f32", "+neg.f32")) for line in edits_in(target.text))
    same = diff_code(BASE, edit("neighbour"), "weigh").targets
    assert {each.target: each.changed for each in same} == dict.fromkeys(TARGETS, False)


@pytest.mark.oracle
def test_code_prints_a_unified_diff_without_addresses():
    for name in ("nvdisasm", "llvm-objdump"):
        oracles.tool(name)
    request = "diff", BASE, edit("sign_and_data"), "--code", "axpy"
    removed, added = edits_in(run(*request, "--target=sm_80", "--kind=cubin").stdout)
    assert removed.startswith("-FFMA")
    assert added[1:].replace("-", "") == removed[1:]
    printed = run(*request, "--target=gfx942").stdout
    assert "//" not in printed
    assert any(line.startswith("+v_fma_f32") for line in edits_in(printed))
    callee = run("diff", BASE, edit("callee"), "--code", "weigh", "--target=gfx942").stdout
    assert callee == "On gfx942, the function helper(float), which it calls, changed.\n"


def test_code_needs_the_kernel_in_two_binaries():
    with pytest.raises(gpuobj.RequestError, match="holds no instructions"):
        diff_code(STORED / "format2.baseline", BASE, "axpy")
    with pytest.raises(gpuobj.NotFoundError, match="in NEW is named 'shift'"):
        diff_code(BASE, edit("rename"), "shift")
    with pytest.raises(gpuobj.RequestError, match="'family' means 3 kernels"):
        diff_code(BASE, BASE, "family")
    assert run("diff", BASE, BASE, "--code=axpy", "--fail-on=code").status == 2


@pytest.mark.skipif(sys.platform == "win32", reason="there is no /dev/stdout")
def test_a_baseline_on_standard_output_is_all_that_is_printed_there():
    result = run("diff", "--save-baseline", "/dev/stdout", BASE)
    assert result.stdout.endswith("\nend\n")
    assert result.stderr.startswith("Saved 20 kernels")


def test_json_too_large_to_be_held_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.write(b'{"rows": [')
        file.truncate(3 << 30)
    with pytest.raises(gpuobj.CapacityError, match="bytes of a report or baseline"):
        diff(tmp_path / "huge.json", BASE)


def test_a_name_filter_that_cannot_see_demangled_names_passes_no_gate(monkeypatch, tmp_path):
    monkeypatch.setattr("gpuobj.system.demangle._idle", [])
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(gpuobj.CapacityError, match="cannot be started"):
        diff(fixtures.EXAMPLE, fixtures.EXAMPLE, name=r"saxpy\(", fail_on="registers")
    with pytest.raises(gpuobj.CapacityError, match="cannot be started"):
        save_baseline(fixtures.EXAMPLE, tmp_path / "baseline", name=r"saxpy\(")


@pytest.mark.parametrize("ending", ["fatbin", "hsaco"])
@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("string", "strings"),
        ("order", "calls"),
        ("indirect", "calls"),
        ("message", "reports"),
        ("setting", "multiplies"),
    ],
)
def test_an_edit_outside_the_kernels_own_instructions_is_seen(ending, name, kernel):
    answer = diff(edit(f"hidden/none.{ending}"), edit(f"hidden/{name}.{ending}"), fail_on="code")
    targets = {"fatbin": {"sm_90", "compute_90"}, "hsaco": {"gfx942"}}[ending]
    assert {each.target for each in answer.violations} == targets
    flagged = set(changed(answer.kernels.code_changed))
    # nvcc names a local table, which is then data. AMD's mode is set for every kernel.
    assert flagged == {kernel} or answer.data_changed or (name, ending) == ("setting", "hsaco")


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (b"/home/a b/x.cu", b"C:\\src\\x.cu", True),
        (b"failed at /one/x.cu:12", b"failed at ../two/x.cu:12", True),
        (b"ok in src/x.cu", b"failed in src/x.cu", False),
        (b"a/b", b"c/b", False),
    ],
)
def test_only_the_folders_of_a_source_file_are_left_out_of_a_literal(first, second, is_same):
    assert (literal_digest(first) == literal_digest(second)) == is_same
