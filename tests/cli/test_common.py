"""What all commands share: errors, exit statuses, formats, and safe output."""

import contextlib
import json
import os
import shlex
import subprocess

import pytest

from gpuobj.cli.commands import COMMANDS
from tests import fixtures
from tests.builders import archives, elf
from tests.builders import nvidia as nv
from tests.command import GPUOBJ, run

EXAMPLE = fixtures.EXAMPLE
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 123\n"
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a FIFO, a terminal or /dev/full")


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (None, "not-found", "no such file"),
        (b"", "unsupported", "empty"),
        (EXAMPLE.read_bytes()[:2000], "malformed", "truncated"),
        (archives.zip_archive({"a.so": EXAMPLE.read_bytes()})[:2000], "malformed", "truncated"),
        (archives.stream(EXAMPLE.read_bytes(), "gzip")[:200], "malformed", "truncated"),
        (LFS, "unsupported", "git lfs pull"),
        (b"<html>404 Not Found</html>", "unsupported", "unknown format"),
    ],
    ids=["missing", "empty", "cut library", "cut wheel", "cut gzip", "lfs", "unknown"],
)
@pytest.mark.parametrize("command", ["targets", "inspect"])
def test_bad_input_names_its_cause(tmp_path, command, content, code, cause):
    path = tmp_path / "input.so"
    if content is not None:
        path.write_bytes(content)
    result = run(command, path, "--json")
    assert (result.status, result.json["error"]["code"]) == (3, code)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert str(path) in line


@posix_only
def test_a_fifo_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    result = run(tmp_path / "pipe")
    assert (result.status, "FIFO" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["kernels"],
        ["kernel", EXAMPLE],
        ["targets", EXAMPLE, "--kind", "sass"],
        ["targets", EXAMPLE, "--max", "bytes=1"],
        ["targets", EXAMPLE, "--max", "depth=many"],
        ["inspect", EXAMPLE, "--id", "o0"],
        ["inspect", EXAMPLE, "--view", "{"],
        ["inspect", EXAMPLE, "--view", '{"collection": "objects"}', "--detail", "complete"],
    ],
)
def test_wrong_usage(arguments):
    assert run(*arguments).status == 2


def test_a_path_alone_lists_its_targets():
    result = run(EXAMPLE)
    assert result == run("targets", EXAMPLE)
    targets = [line.split()[0] for line in result.stdout.splitlines()[1:]]
    assert targets == ["sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100"]


def test_no_gpu_code_is_an_answer():
    assert run("-", stdin=elf.host({})) == (0, "No GPU code.\n", "")


def test_an_unmatched_selector_lists_the_targets_present():
    result = run("targets", EXAMPLE, "--target", "sm_75")
    assert (result.status, "sm_80, sm_90, gfx90a" in result.stderr) == (0, True)


@pytest.mark.parametrize("command", ["targets", "objects", "kernels"])
def test_the_formats_carry_the_same_rows(command):
    rows = run(command, EXAMPLE, "--json").json["rows"]
    lines = run(command, EXAMPLE, "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, lines)) == rows
    table = run(command, EXAMPLE, "--format", "csv").csv
    assert [row["target"] or None for row in table] == [row["target"] for row in rows]
    assert list(table[0]) == list(rows[0])


def test_objects_keeps_the_ancestors_of_what_is_selected():
    rows = run("objects", EXAMPLE, "--target", "gfx942", "--json").json["rows"]
    assert [row["kind"] for row in rows] == ["native-section", "hip-bundle", "amdgpu"]


def test_the_report_limit_prints_nothing_but_the_error():
    arguments = ["inspect", EXAMPLE, "--analysis", "kernels", "--max", "report_bytes=20K"]
    result = run(*arguments, "--detail", "complete")
    assert (result.status, result.json["error"]["code"]) == (3, "capacity")
    assert result.json["error"]["partial"]["kind"] == "gpu-code-objects-partial"
    assert run(*arguments).json["counts"]["kernels"] == 24


def test_the_complete_report_fits_the_schema():
    import jsonschema

    report = run("inspect", EXAMPLE, "--analysis", "kernels", "--detail", "complete").json
    schema = run("schema").json
    jsonschema.validate(report, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**report, "kernels": [{}]}, schema)


HOSTILE = ["=cmd|calc", "@SUM(1)", "+1", "-2", "a\x1b]0;title\x07", "b\x9b31m\u202e", 'c,"d\r\ne']
HOSTILE_ZIP = archives.zip_archive({"\x1b[2J=x.so": nv.cubin([nv.Kernel(n) for n in HOSTILE])})


@pytest.mark.parametrize("data_format", ["table", "csv", "json", "jsonl"])
@pytest.mark.parametrize("command", [["targets"], ["objects"], ["kernels"], ["show", HOSTILE[4]]])
def test_names_cannot_reach_the_terminal(command, data_format):
    result = run(command[0], "-", *command[1:], "--format", data_format, stdin=HOSTILE_ZIP)
    assert result.status == 0
    assert all(line.isprintable() for line in (result.stdout + result.stderr).split("\n"))


def test_names_cannot_start_a_formula_and_stay_exact_in_json():
    arguments = ["kernels", "-", "--fields", "name,registers", "--format"]
    rows = run(*arguments, "csv", stdin=HOSTILE_ZIP).csv
    assert [row["name"] for row in rows][:4] == [f"'{name}" for name in HOSTILE[:4]]
    assert [row["registers"] for row in rows] == ["8"] * len(HOSTILE)
    rows = run(*arguments, "json", stdin=HOSTILE_ZIP).json["rows"]
    assert [row["name"] for row in rows] == HOSTILE


def test_a_closed_pipe_ends_quietly(tmp_path):
    path = tmp_path / "many.fatbin"
    path.write_bytes(nv.fatbin(nv.cubin_entry()) * 3000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GPUOBJ, "kernels", path, "--format", "jsonl"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*GPUOBJ, "inspect", EXAMPLE], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 3
    assert done.stderr == b"error: cannot write the output: No space left on device\n"


def on_terminal(*arguments, **env):
    import pty

    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "100", "TERM": "xterm", "NO_COLOR": "", **env}
    command = [*GPUOBJ, *map(str, arguments)]
    with subprocess.Popen(command, stdout=theirs, stderr=subprocess.DEVNULL, env=environment):
        os.close(theirs)
        text = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while more := terminal.read(1 << 16):
                text += more
    return text.decode()


@posix_only
def test_a_terminal_is_not_flooded_and_no_color_is_honoured(tmp_path):
    path = tmp_path / "many.fatbin"
    path.write_bytes(nv.fatbin(nv.cubin_entry(nv.cubin([nv.Kernel("k" * 500)]))) * 1000)
    lines = on_terminal("kernels", path, NO_COLOR="1").splitlines()
    assert (len(lines), max(map(len, lines))) == (42, 100)
    assert "960 more" in lines[-1]
    assert "\x1b" not in "".join(lines)
    assert "\x1b[1m" in on_terminal("targets", path)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_examples(command):
    assert f"Examples:\n    gpuobj {command}" in run(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("gpuobj ker", "kernels"),
        ("gpuobj kernels --so", "--sort"),
        ("gpuobj size --format js", "json"),
    ],
)
def test_shell_completion(words, offered):
    env = {"_GPUOBJ_COMPLETE": "bash_complete", "COMP_WORDS": words}
    result = run(env={**env, "COMP_CWORD": str(words.count(" "))})
    assert f"plain,{offered}" in result.stdout.splitlines()


@posix_only
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("targets - <&-", 3),
        ('targets "$0" --target sm_1 2>&-', 0),
        ('targets "$0" --target sm_1 2>/dev/full', 0),
        ('targets "$0" >&-', 0),
        ('targets "$0" --json --target "$(printf \'\\377\')"', 0),
        ('check "$0" --json --gpu "$(printf \'\\377\')"', 2),
        ('kernels "$0" --name "a{99999999999}"', 2),
        (f'inspect "$0" --view "{"[" * 100_000}"', 2),
        ('kernels "$0" --json --max report_bytes=10', 3),
    ],
    ids=range(9),
)
def test_odd_streams_and_arguments_keep_the_exit_statuses(script, status):
    done = subprocess.run(
        ["sh", "-c", f"{shlex.join(GPUOBJ)} {script}", EXAMPLE], capture_output=True
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
