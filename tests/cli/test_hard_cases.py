"""Signals, full disks, odd arguments and terminals, for the program as a whole."""

import io
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from gpuobj.cli import progress
from gpuobj.cli.commands import COMMANDS
from gpuobj.cli.main import cli
from gpuobj.engine.request import Progress
from tests.builders import elf, others
from tests.command import GPUOBJ, run
from tests.fixtures import COMPILED, EXAMPLE

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs signals, or bytes as arguments")


def run_after(prelude, *arguments):
    """The program, with its standard input left open, after `prelude` has run in its process."""
    script = f"import os, signal, sys\n{prelude}\nfrom gpuobj.__main__ import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        try:
            status = process.wait(60)
        finally:
            process.kill()
        assert b"Traceback" not in process.stderr.read()
    return status


ON_IMPORT = """
class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def interrupt():
    signal.raise_signal(signal.SIGINT)

def replace_the_error():
    try:
        interrupt()
    except BaseException:
        raise ImportError from None

sys.addaudithook(lambda event, args: event == "import" and args[0] == {module!r} and {act}())
"""


@posix_only
@pytest.mark.parametrize("path", ["-", EXAMPLE], ids=["waiting for input", "about to end"])
def test_a_signal_in_a_finaliser_still_stops_the_run(path):
    prelude = ON_IMPORT.format(module="gpuobj.engine.walk.tree", act="Finaliser")
    assert run_after(prelude, "targets", path) == 130


@posix_only
@pytest.mark.parametrize("act", ["interrupt", "replace_the_error"])
@pytest.mark.parametrize("module", ["gpuobj.cli.program", "click", "gpuobj.engine.walk.tree"])
def test_ctrl_c_during_start_up_is_quiet(module, act):
    assert run_after(ON_IMPORT.format(module=module, act=act), "targets", EXAMPLE, "-j1") == 130


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["kernels", "--help"]])
def test_help_to_a_full_disk_is_an_error(arguments):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*GPUOBJ, *arguments], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 3
    assert done.stderr == b"error: cannot write the output: No space left on device\n"


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["list", EXAMPLE], "Commands: "),
        (["list-kernels", EXAMPLE], "Did you mean 'kernels'?"),
        (["CHECK", EXAMPLE], "Did you mean 'check'?"),
        (["--json", "kernels", EXAMPLE], "The command comes first"),
        ([EXAMPLE, "kernels"], "The command comes first"),
    ],
)
def test_a_mistyped_command_is_not_taken_for_a_path(arguments, hint):
    result = run(*arguments)
    assert (result.status, result.stdout) == (2, "")
    assert hint in result.stderr


def test_a_file_with_a_plain_name_is_still_a_path(tmp_path):
    (tmp_path / "list").write_bytes(EXAMPLE.read_bytes())
    assert "sm_90" in run("list", cwd=tmp_path).stdout
    assert run("missing.so", cwd=tmp_path).status == 3


@pytest.mark.parametrize("paths", [[EXAMPLE], [EXAMPLE, COMPILED], [__file__]])
def test_paths_alone_give_what_the_parsed_command_gives(paths):
    assert run(*paths) == run("targets", *paths, "--format", "table")


def test_a_vulkan_module_lists_its_entry_point():
    host = elf.host({".rodata": others.spirv()})
    assert run("kernels", "-", stdin=host).stdout.split()[-1] == "main"


NOT_UTF8 = "a\udcff"
WORKING = {
    "check": [EXAMPLE, "--gpu", "h100"],
    "diff": [EXAMPLE, EXAMPLE],
    "disasm": [EXAMPLE, "saxpy"],
    "doctor": [EXAMPLE, "--gpu", "h100"],
    "extract": [EXAMPLE, "-o", "out"],
    "index": [EXAMPLE, "-o", "index"],
    "prune": [EXAMPLE, "--drop", "sm_80", "-o", "pruned"],
    "query": ["index", "FROM files"],
    "show": [EXAMPLE, "saxpy"],
}


@posix_only
@pytest.mark.parametrize("name", sorted({*COMMANDS} - {"mcp", "schema"}))
def test_no_argument_that_is_not_utf8_gives_a_traceback(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"{NOT_UTF8}.so").write_bytes(EXAMPLE.read_bytes())
    working = list(map(str, WORKING.get(name, [EXAMPLE])))
    options = [
        each.opts[0]
        for each in cli.get_command(None, name).params
        if isinstance(each, click.Option) and not each.is_flag
    ]
    cases = [[*working, option, NOT_UTF8] for option in options]
    cases += [
        [*working[:at], value, *working[at + 1 :]]
        for at in range(len(working))
        for value in (NOT_UTF8, f"{NOT_UTF8}.so")
    ]
    for case in cases:
        for arguments in ([name, *case], [name, *case, "--json"]):
            monkeypatch.setattr(sys, "argv", ["gpuobj", *arguments])
            result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
            assert result.exit_code in (0, 1, 2, 3)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_progress_bar_waits_and_leaves_nothing_on_the_screen(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 3600)
    progress.ProgressBar().update(Progress(1, 4))
    assert screen.getvalue() == ""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    bar = progress.ProgressBar()
    bar.update(Progress(1, 4))
    bar.stop()
    bar.update(Progress(2, 4))
    *_, drawn, blank, rest = click.unstyle(screen.getvalue()).split("\r")
    assert drawn.endswith("25%")
    assert (blank, rest) == (" " * len(drawn), "")


def test_sarif_has_no_link_or_placeholder_in_a_name(tmp_path):
    """SARIF 2.1.0 doubles braces, and puts a backslash before square brackets."""
    (tmp_path / "{0}[a](1).so").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "gpuobj.toml").write_text('paths = ["*.so"]\ngpus = ["v100"]\n')
    sarif = run("gate", "--config", tmp_path / "gpuobj.toml", "--format=sarif").json
    [result] = sarif["runs"][0]["results"]
    assert r"{{0}}\[a\](1).so" in result["message"]["text"]


def test_a_gpu_that_loads_nothing_does_not_make_the_file_empty_of_symbols():
    assert run("symbols", EXAMPLE, "--gpu=v100").stdout == "No symbols of that sort.\n"


def test_an_inventory_does_not_deny_a_kernel_that_it_never_looked_for():
    view = '{"collection": "kernels", "names": ["_Z5saxpyifPKfPf"]}'
    assert run("inspect", EXAMPLE, "--analysis=kernels", "--view", view).json["page"]["total"] == 6
    refused = run("inspect", EXAMPLE, "--view", view)
    assert (refused.status, "the analysis `kernels`" in refused.stderr) == (2, True)


@pytest.mark.parametrize("gpu", [(), ("--gpu=v100",)])
def test_targets_are_not_called_exact_beside_a_damaged_file(tmp_path, gpu):
    (tmp_path / "whole.so").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "cut.so").write_bytes(EXAMPLE.read_bytes()[:9000])
    result = run("check", tmp_path, "--expect=8.0;9.0+PTX;gfx90a;gfx942;gfx1100", *gpu)
    assert result.stdout.endswith("has the expected targets, but some code could not.\n")


def test_kernels_sort_by_the_name_that_the_table_shows():
    lines = run("kernels", EXAMPLE, "--target=sm_80", "--sort=kernel").stdout
    names = [line.partition("(")[0].split()[-1] for line in lines.splitlines()[1:]]
    assert names == ["matmul<32>", "reduce_sum<double>", "reduce_sum<float>", "saxpy"]
