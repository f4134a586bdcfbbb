from tests import fixtures
from tests.builders import nvidia
from tests.command import run


def test_the_choice_is_told_on_stderr():
    fatbin = nvidia.fatbin(nvidia.ptx_entry(sm=80), nvidia.ptx_entry(sm=90))
    result = run("disasm", "-", "add_one", stdin=fatbin)
    assert (result.status, result.stdout) == (0, nvidia.REFERENCE_ENTRY)
    assert "sm_90 PTX" in result.stderr
    assert "--target picks another: compute_80" in result.stderr


def test_controls_are_escaped_and_tabs_kept():
    text = nvidia.ptx(".entry k() {\r\n\tret; // \x1b[2J\u202e\r!\n}")
    printed = run("disasm", "-", "k", stdin=text).stdout
    assert printed == ".entry k() {\n\tret; // \\x1b[2J\\u202e\\r!\n}\n"


def test_an_absent_kernel_is_a_no():
    result = run("disasm", fixtures.EXAMPLE, "saxpi")
    assert result.status == 1
    assert "saxpy" in result.stdout


def test_many_functions_each_get_a_title():
    result = run("disasm", fixtures.path("symbols/plain.ptx"), "--name", "^(re)?grade\\b")
    assert [line for line in result.stdout.splitlines() if "object o0" in line] == [
        "// grade(float*) (compute_80, object o0)",
        "// regrade (compute_80, object o0)",
    ]


def test_a_pattern_that_matches_nothing_exits_1_and_two_names_are_wrong_usage():
    path = fixtures.path("symbols/plain.ptx")
    forms = [["--name", "absent"], [], ["grade", "--name", "grade"], ["--name", "("]]
    assert [run("disasm", path, *each).status for each in forms] == [1, 2, 2, 2]
