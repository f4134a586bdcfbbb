"""One exit status for damage, for what is only unsupported, and for a name that matches nothing."""

import os
import subprocess

import pytest
from click.testing import CliRunner

from gpuobj.cli.main import cli
from tests import fixtures
from tests.builders import amd, archives
from tests.builders import nvidia as nv
from tests.command import GPUOBJ, Result
from tests.trees import write

EXAMPLE = fixtures.EXAMPLE
LIBRARY = EXAMPLE.read_bytes()
MACH_O = b"\xcf\xfa\xed\xfe\x07\0\0\x01" + bytes(56)
BROKEN_ARGUMENTS = nv.Kernel("broken", records=nv.record(nv.KPARAM_INFO, bytes(12), length=900))
LISTINGS = [
    "targets {}",
    "objects {}",
    "kernels {} --format csv",
    "kernels {} --name saxpy",
    "symbols {} --format jsonl",
    "show {} saxpy",
    "disasm {} saxpy --kind ptx",
    "disasm {} --name saxpy --kind ptx",
    "size {}",
    "extract {} -o out --force",
    "index {} -o out",
    "prune {} --drop sm_80 --dry-run",
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, *paths):
    """In this process, as starting one for each case would take minutes."""
    arguments = [word.format(*paths) for word in command.split()]
    done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    return Result(done.exit_code, done.stdout, done.stderr)


@pytest.fixture
def damaged(tmp_path):
    return write(tmp_path / "damaged", {"liba.so": LIBRARY, "libb.so": LIBRARY[:2000]})


def test_targets_lists_the_sound_files_and_exits_with_3(damaged):
    result = run("targets {} --format csv", damaged)
    assert [row["target"] for row in result.csv] == [
        "sm_80",
        "sm_90",
        "gfx90a",
        "gfx942",
        "gfx1100",
    ]
    assert (result.status, "libb.so: malformed" in result.stderr) == (3, True)
    assert subprocess.run([*GPUOBJ, damaged], capture_output=True).returncode == 3


@pytest.mark.parametrize("command", LISTINGS)
def test_damage_gives_3_after_the_answer(damaged, command):
    result = run(command, damaged)
    assert (result.status, bool(result.stdout)) == (3, True)
    (damaged / "libb.so").unlink()
    assert run(command, damaged).status == 0


@pytest.mark.parametrize("command", LISTINGS[:-1])
def test_an_unsupported_format_gives_3_only_when_strict(tmp_path, command):
    folder = write(tmp_path / "healthy", {"liba.so": LIBRARY, "libb.dylib": MACH_O})
    assert run(command, folder).status == 0
    assert run(f"{command} --strict", folder).status == 3


def test_extract_and_prune_finish_their_work(damaged, tmp_path):
    assert run("extract {} -o code --kind cubin", damaged).status == 3
    assert len(list(tmp_path.glob("code/liba-*.cubin"))) == 2
    assert run("prune {} --drop sm_80 --in-place", damaged).status == 3
    assert "sm_80" not in run("targets {}", damaged / "liba.so").stdout


@pytest.mark.parametrize(
    "command", ["kernels {}", "inspect {} --analysis kernels", "show {} broken"]
)
def test_damage_inside_a_code_object(tmp_path, command):
    write(tmp_path, {"k.cubin": nv.cubin([nv.Kernel(), BROKEN_ARGUMENTS])})
    result = run(command, "k.cubin")
    assert (result.status, "malformed" in result.stderr) == (3, True)


def test_a_limit_that_was_hit_gives_3():
    assert run("kernels {} --max object_bytes=12K", EXAMPLE).status == 3


@pytest.mark.parametrize("command", ["targets {}", "inspect {}"])
def test_damage_is_not_lost_among_many_warnings(tmp_path, command):
    files = {f"lib{number}.dylib": MACH_O for number in range(300)}
    files |= {"liba.so": LIBRARY, "libz.so": LIBRARY[:2000]}
    write(tmp_path, {"a.zip": archives.zip_archive(files)})
    result = run(command, "a.zip")
    assert (result.status, "libz.so" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "command", ["check {0} --gpu v100", "diff {0} {0} --fail-on spills", "size {0} --budget 1kB"]
)
def test_a_gate_that_fails_gives_1_despite_damage(damaged, command):
    assert run(command, damaged).status == 1


def test_a_budget_does_not_pass_on_damage(damaged):
    result = run("size {} --budget 1GB --json", damaged)
    assert (result.status, result.json["budget"]["passed"]) == (3, None)


NAMED = [
    "show {0} absent",
    "disasm {0} absent",
    "disasm {0} --name absent",
    "kernels {0} --name absent",
    "kernels {0} --name absent --gpu h100 --format csv",
    "symbols {0} --name absent --json",
    "extract {0} --name absent -o out",
    "diff {0} {0} --code absent",
]


@pytest.mark.parametrize(
    "command",
    [
        *NAMED,
        "diff {0} {0} --name absent",
        "diff --save-baseline out {0} --name absent",
        'inspect {0} --analysis kernels --view {{"collection":"kernels","names":["absent"]}}',
    ],
)
def test_a_name_that_matches_nothing_gives_1(command):
    assert run(command, EXAMPLE).status == 1


@pytest.mark.parametrize("command", NAMED)
def test_a_name_may_lie_in_the_damaged_part(damaged, command):
    assert run(command, damaged).status == 3


@pytest.mark.parametrize("other", ["--spills", "--uses tensor", "--limit 0"])
def test_a_name_matches_even_if_another_option_leaves_no_row(other):
    assert run(f"kernels {{}} --name saxpy --kind cubin {other}", EXAMPLE).status == 0


@pytest.mark.parametrize(
    ("code", "filters", "status"),
    [
        (amd.code_object(), "--uses tensor", 3),
        (amd.code_object(), "--uses hostcall", 0),
        (amd.code_object(), "--fields name,uses", 0),
        (amd.code_object([amd.Kernel(vgpr_spills=None)]), "--spills", 3),
        (nv.cubin(sm=60, abi=7), "--uses fp64", 3),
        (nv.cubin(sm=60, abi=7), "--uses fp64 --spills", 0),
        (nv.cubin(sm=60, abi=7), "--uses tensor", 0),
        (nv.ptx(), "--spills", 0),
    ],
    ids=range(8),
)
@pytest.mark.usefixtures("no_tools")
def test_a_filter_that_cannot_be_evaluated_gives_3(tmp_path, code, filters, status):
    write(tmp_path, {"code": code})
    result = run(f"kernels code {filters}")
    assert (result.status, "filter-undecided" in result.stderr) == (status, status == 3)


@pytest.mark.usefixtures("no_tools")
def test_instructions_that_could_not_be_printed_give_3():
    result = run("disasm {} --name saxpy --kind ptx,amdgpu", EXAMPLE)
    assert (result.status, ".entry" in result.stdout) == (3, True)


@pytest.fixture
def damage_at_the_end(tmp_path):
    """Large enough for a short cut to be tempting."""
    sound = nv.fatbin(nv.cubin_entry(nv.cubin([nv.Kernel(code_bytes=4096)])))
    broken = nv.fatbin(nv.cubin_entry(nv.cubin([BROKEN_ARGUMENTS])))
    return write(tmp_path, {"many": sound * 2000 + broken + sound[:100]}) / "many"


@pytest.mark.skipif(os.name == "nt", reason="needs a terminal")
def test_a_terminal_gets_the_checks_of_a_pipe(damage_at_the_end):
    import pty

    ours, theirs = pty.openpty()
    command = [*GPUOBJ, "kernels", damage_at_the_end]
    on_terminal = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(ours)
    os.close(theirs)
    piped = run("kernels {}", damage_at_the_end)
    assert (on_terminal.returncode, on_terminal.stderr) == (3, piped.stderr)


@pytest.mark.parametrize("command", ["kernels", "symbols"])
def test_a_reader_that_leaves_early_does_not_change_the_status(damage_at_the_end, command):
    arguments = [*GPUOBJ, command, damage_at_the_end, "--format", "jsonl"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (b"malformed" in process.stderr.read(), process.wait()) == (True, 3)


def test_prune_tells_of_damage_in_a_library_that_it_would_leave_alone(tmp_path):
    broken = nv.library(nv.fatbin(nv.cubin_entry(), nv.cubin_entry(b"rubbish", sm=80)))
    folder = write(tmp_path / "tree", {"liba.so": LIBRARY, "libcublas.so.13": broken})
    result = run("prune {} --gpu a100 --dry-run --format csv", folder)
    assert (result.status, result.csv[1]["skipped"].partition(":")[0]) == (3, "damaged")
