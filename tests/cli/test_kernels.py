import subprocess
import sys
from itertools import chain

import pytest

from gpuobj.cli.commands.kernels import _joined
from gpuobj.model.errors import CancelledError
from tests import fixtures
from tests.builders import nvidia
from tests.command import run

FLAT_FIELDS = [
    "path",
    "object_id",
    "kind",
    "target",
    "name",
    "demangled_name",
    "registers",
    "sgpr",
    "agpr",
    "shared_bytes",
    "static_shared_bytes",
    "private_bytes",
    "code_bytes",
    "parameter_count",
    "parameter_bytes",
    "spills",
    "relocatable",
]


def test_occupancy_fields_come_only_with_a_gpu():
    fields = [*FLAT_FIELDS, "dynamic_stack", "vgpr_spills", "sgpr_spills", "spills_to"]
    fields += ["spill_store_bytes", "spill_load_bytes", "register_cap"]
    assert list(run("kernels", fixtures.EXAMPLE, "--json").json["rows"][0]) == fields
    row = run("kernels", fixtures.EXAMPLE, "--gpu", "h100", "--json").json["rows"][0]
    assert set(row) > {*FLAT_FIELDS, "occupancy", "occupancy_limiter", "next_step"}


def test_csv_has_one_header_even_without_rows():
    request = ("kernels", fixtures.path("cuda/libpartial.so"), "--format", "csv")
    listed = run(*request, "--fields", "target,name").stdout
    assert listed == "target,name\nsm_80,add_one\nsm_90,add_one\nsm_80,scale\n"
    assert run(*request, "--fields", "name", "--name", "absent").stdout == "name\n"


def test_a_limited_table_says_what_is_left():
    result = run("kernels", fixtures.path("cuda/libpartial.so"), "--limit", 1)
    assert result.stdout.splitlines()[2].startswith("... and 2 more")


def test_the_table_shows_what_it_is_sorted_by():
    assert "CODE" in run("kernels", fixtures.EXAMPLE, "--sort", "code_bytes").stdout


def test_the_gpu_table_gives_block_size_limiter_and_next_step(tmp_path):
    path = tmp_path / "k.cubin"
    path.write_bytes(nvidia.cubin([nvidia.Kernel(registers=40, max_threads=(256, 1, 1))]))
    heading, _, row, legend = run("kernels", path, "--gpu", "h100").stdout.splitlines()
    assert heading == "On H100, from sm_90 code"
    assert " ".join(row.split()) == "40 32 256 75% registers -8 regs: 100% add_one"
    assert "launch bounds" in legend
    [row] = run("kernels", path, "--gpu=h100", "--dynamic-shared=100K", "--format=csv").csv
    assert (row["occupancy"], row["occupancy_limiter"]) == ("0.25", "shared-memory")


@pytest.mark.parametrize(
    "request_",
    [
        "",
        "--gpu h100",
        "--gpu h100,gh200,b200 --dynamic-shared 30K",
        "--gpu h100,gh200 --dynamic-shared 30K --spills --sort code_bytes",
    ],
)
def test_tables_fit_100_columns(tmp_path, request_):
    name = f"_ZN9namespace200{'k' * 200}IfLi64EEEvPT_"
    kernel = nvidia.Kernel(name, registers=200, shared=40_000, stack=1000, spills=100)
    for copy in "ab":
        (tmp_path / f"{copy * 90}.cubin").write_bytes(nvidia.cubin([kernel]))
    table = run("kernels", tmp_path, *request_.split()).stdout
    assert table.count("kkkkkkkk") > 1
    assert max(map(len, table.splitlines())) <= 100


def test_long_instances_stay_apart(tmp_path):
    names = [f"_Z30{'k' * 30}IL30{'E' * 30}{value}EEvv" for value in (1, 2)]
    path = tmp_path / "k.cubin"
    path.write_bytes(nvidia.cubin(list(map(nvidia.Kernel, names))))
    assert [line.split()[-2][-3:] for line in run("kernels", path).stdout.splitlines()[1:]] == [
        "<1>",
        "<2>",
    ]


def test_unknown_spills_and_an_unserved_gpu_warn():
    path = fixtures.path("cuda/spills.abi7.cubin")
    result = run("kernels", path, "--spills", "--gpu", "a100,v100")
    assert (result.status, result.stdout) == (3, "No kernels of that sort are known to spill.\n")
    assert "2 compiled kernels left out" in result.stderr
    assert "no code serves V100" in result.stderr


@pytest.mark.parametrize(
    "request_", ["--block-size 64", "--gpu h100 --dynamic-shared much", "--fields occupancy"]
)
def test_wrong_usage_exits_with_2(request_):
    assert run("kernels", fixtures.EXAMPLE, *request_.split()).status == 2


def test_a_plain_listing_imports_nothing_about_gpus():
    script = (
        "import sys; from gpuobj.cli.main import cli;"
        " cli(['kernels', sys.argv[1], '--format=csv', '--fields=name'], standalone_mode=False);"
        " print([m for m in sorted(sys.modules) if m.startswith('gpuobj.gpus.')])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, fixtures.EXAMPLE], text=True)
    assert output.splitlines()[-1] == "['gpuobj.gpus.intel_targets', 'gpuobj.gpus.targets']"


def test_rows_that_await_their_write_are_kept_when_the_reading_stops():
    def batches():
        yield from (["first"], ["second"], ["third"])
        raise CancelledError("cancelled")

    written = []
    with pytest.raises(CancelledError):
        written.extend(chain.from_iterable(_joined(batches())))
    assert written == ["first", "second", "third"]
