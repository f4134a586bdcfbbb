"""`gpuobj size`, run as a user would."""

import json
import os
import random
import shlex
import shutil
import subprocess

import pytest

from gpuobj import size
from tests import fixtures
from tests.builders import archives, nvidia
from tests.command import run

HEADER = fixtures.path("cuda/libheader.so")


def test_json_has_the_fixed_fields():
    answer = run("size", fixtures.EXAMPLE, "--by", "target", "--by", "kind", "--json").json
    assert answer["file_bytes"] == fixtures.EXAMPLE.stat().st_size
    assert ["sm_90", "ptx"] in [row["key"] for row in answer["rows"]]
    assert {"key", "stored_bytes", "decoded_bytes", "packed_bytes"} <= answer["rows"][0].keys()
    drop = run("size", fixtures.EXAMPLE, "--drop", "sm_80", "--json").json["drop"]
    assert "A100" in drop["gpus_lost"]
    assert 0 < drop["packed_bytes"] < drop["stored_bytes"]


def test_csv_has_a_column_for_each_dimension_and_jsonl_a_key():
    rows = run("size", HEADER, "--by", "target,category", "--format", "csv").csv
    assert ("sm_90", "code") in [(row["target"], row["category"]) for row in rows]
    assert sum(int(row["stored_bytes"]) for row in rows) == HEADER.stat().st_size
    lines = run("size", HEADER, "--format", "jsonl").stdout.splitlines()
    assert ["sm_90"] in [json.loads(line)["key"] for line in lines]


def test_duplicates_as_a_table_and_as_csv():
    assert "2 wasted copies" in run("size", HEADER, "--duplicates").stdout
    (row,) = run("size", HEADER, "--duplicates", "--format", "csv").csv
    assert row["wasted_copies"] == "2"


def test_the_table_fits_and_keeps_names_inert():
    kernels = [nvidia.Kernel("evil\x1b[2J" + "x" * 500), nvidia.Kernel("small", code_bytes=16)]
    data = nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin(kernels)))
    by = "target,kind,family,kernel"
    result = run("size", "-", "--by", by, "--limit", 2, "--drop", "sm_90", stdin=data)
    assert "evil\\x1b" in result.stdout
    assert "[2 more]" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_exit_statuses(tmp_path):
    assert run("size", HEADER, "--by", "colour").status == 2
    assert run("size", tmp_path / "missing").status == 3
    broken = nvidia.fatbin(nvidia.cubin_entry(), nvidia.cubin_entry(nvidia.cubin()[:-40]))
    damaged = run("size", "-", "--by", "kernel", stdin=broken)
    assert (damaged.status, "warning" in damaged.stderr) == (3, True)


def test_dropping_relocatable_code_is_judged_unless_it_is_beside_linked_code():
    alone, beside = (
        run("size", fixtures.path(name), "--drop", "sm_90").stdout
        for name in ("cuda/rdc.o", "cuda/librdc.so")
    )
    assert ("H100" in alone, "Not judged" in alone) == (True, False)
    assert "Not judged" in beside


def wheel_in(folder, name="pkg-1.0-py3-none-any.whl"):
    """Its sm_80 is the larger as stored, and its sm_90 when packed."""
    noise = nvidia.cubin_entry(random.Random(1).randbytes(20_000), sm=90)
    fatbin = nvidia.fatbin(nvidia.cubin_entry(bytes(90_000), sm=80), noise)
    (folder / name).write_bytes(archives.zip_archive({"pkg/a.so": nvidia.library(fatbin)}))
    return folder / name


def test_a_wheels_rows_and_shares_go_by_packed_bytes(tmp_path):
    wheel = wheel_in(tmp_path)
    first = run("size", wheel).stdout.splitlines()[1].split()
    assert first[0] == "sm_90"
    assert float(first[-1].removesuffix("%")) > 90
    assert [row.key for row in size(wheel, limit=1).rows] == [["sm_90"], ["[rest]"]]
    assert size([wheel, HEADER]).rows[0].key == ["sm_80"]


def test_a_budget_is_for_the_archives_own_size(tmp_path):
    wheel = wheel_in(tmp_path)
    own = wheel.stat().st_size
    assert run("size", wheel, "--budget", own).status == 0
    over = run("size", wheel, "--budget", own - 1)
    assert (over.status, "by 1 B" in over.stdout) == (1, True)
    both = run("size", wheel, HEADER, "--budget", "1kB", "--json")
    used = own + HEADER.stat().st_size
    assert both.status == 1
    assert both.json["budget"] == {"limit_bytes": 1000, "used_bytes": used, "passed": False}
    assert run("size", wheel, "--budget", "plenty").status == 2


def test_a_budget_does_not_pass_with_a_file_of_unknown_size(tmp_path):
    result = run("size", HEADER, tmp_path / "missing", "--budget", "1GB", "--json")
    assert (result.status, result.json["budget"]["passed"]) == (3, None)


@pytest.mark.skipif(not shutil.which("bash") or os.name == "nt", reason="needs bash")
@pytest.mark.parametrize("name", ["a.whl", "-it's $(odd) `name`!.whl", "a\x1b\n\udcff.whl"])
def test_a_drop_ends_with_a_command_that_a_shell_reads_back(tmp_path, name):
    wheel_in(tmp_path, name)
    result = run("size", "--drop", "sm_80,sm_70", "--", name, cwd=tmp_path)
    script = r"gpuobj() { printf '%s\0' " + '"$@"; }; ' + result.stdout.splitlines()[-1]
    words = os.fsdecode(subprocess.check_output(["bash", "-c", script])).split("\0")[:-1]
    path = "./" * name.startswith("-") + name
    assert words == ["prune", path, "--drop", "sm_80", "-o", f"pruned/{name}"]


def test_only_what_prune_takes_gets_a_command(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    wheel_in(tmp_path / "folder")
    (tmp_path / "a.tar").write_bytes(archives.tar({"a.so": fixtures.EXAMPLE.read_bytes()}))
    (tmp_path / "a.cubin").write_bytes(nvidia.cubin(sm=80))
    wheel_in(tmp_path, "a.zip")
    monkeypatch.chdir(tmp_path)
    drop = size(["a.tar", "a.zip", "a.cubin", "folder/", HEADER], drop="sm_80").drop
    assert drop.prune_commands == ["gpuobj prune folder/ --drop sm_80 -o pruned/folder"]
    monkeypatch.chdir("folder")
    (command,) = size(".", drop="sm_80").drop.prune_commands
    assert command.endswith(str(tmp_path / "pruned" / "folder"))


@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_a_target_to_drop_that_is_not_utf_8_matches_nothing(tmp_path, form):
    result = run("size", HEADER, "--drop", "\udcff", "--format", form, "--html", tmp_path / "a")
    assert (result.status, "nothing is for \\udcff" in result.stderr) == (0, True)


def test_a_long_list_of_gpus_starts_with_the_well_known():
    printed = run("size", fixtures.EXAMPLE, "--drop", "sm_80").stdout
    line = next(each for each in printed.splitlines() if each.startswith("These would lose"))
    assert {"A100", "RTX 4090"} <= set(line.partition(": ")[2].split(", "))
    assert "--json lists them all" in printed


@pytest.mark.skipif(os.name == "nt", reason="the command is split as a POSIX shell would")
def test_the_prune_command_does_the_drop(tmp_path):
    shutil.copy(fixtures.EXAMPLE, tmp_path / "lib a.so")
    printed = run("size", "lib a.so", "--drop", "ptx,gfx90a,sm_70", cwd=tmp_path).stdout
    _, *arguments = shlex.split(printed.splitlines()[-1])
    assert run(*arguments, cwd=tmp_path).status == 0
    left = {tuple(row.key) for row in size(tmp_path / arguments[-1], by="target,kind").rows}
    assert {("sm_90", "cubin"), ("gfx942", "amdgpu")} <= left
    assert not {("sm_90", "ptx"), ("gfx90a", "amdgpu")} & left
