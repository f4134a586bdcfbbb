"""What a program may expect of every function, and that the three interfaces agree."""

import csv
import inspect
import io
import pydoc
import re

import msgspec
import pytest

import gpuobj
from gpuobj.cli.main import cli
from gpuobj.mcp.tools import TOOLS
from gpuobj.model.options import flag_of
from tests import fixtures
from tests.command import run
from tests.gpu_code import fatbin, library

LIBRARY = library(fatbin("gemm", "sm_80"))
INTERFACES = [
    (gpuobj.check, "check", "check_gpu_compatibility"),
    (gpuobj.doctor, "doctor", "diagnose_gpu_environment"),
    (gpuobj.size, "size", "explain_gpu_code_size"),
    (gpuobj.list_kernels, "kernels", "search_gpu_kernels"),
    (gpuobj.list_symbols, "symbols", "list_gpu_symbols"),
    (gpuobj.find_kernel, "show", "show_gpu_kernel"),
    (gpuobj.disassemble, "disasm", "disassemble_gpu_code"),
    (gpuobj.diff, "diff", "diff_gpu_code"),
    (gpuobj.diff_code, "diff", "diff_gpu_instructions"),
    (gpuobj.inspect, "inspect", "inspect_gpu_code_objects"),
    (gpuobj.prune, "prune", None),
    (gpuobj.extract, "extract", None),
    (gpuobj.build_index, "index", None),
]

NOT_OFFERED = {"html", "force", "cache", "install", "requirements", "python_version", "platform"}


@pytest.mark.parametrize(("function", "command", "tool"), INTERFACES)
def test_every_keyword_is_a_flag_and_an_argument_of_the_tool(function, command, tool):
    parameters = inspect.signature(function).parameters.values()
    keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY} - {"symbols"}
    flags = {flag for each in cli.get_command(None, command).params for flag in each.opts}
    assert set(map(flag_of, keywords)) <= flags
    if tool:
        offered = {
            each.removeprefix("source_") for each in TOOLS[tool].input_schema()["properties"]
        }
        assert keywords - offered <= NOT_OFFERED
        assert not offered & NOT_OFFERED


def test_an_open_file_is_one_input_and_keeps_its_name(tmp_path):
    path = tmp_path / "lib.so"
    path.write_bytes(LIBRARY)
    with path.open("rb") as file:
        assert [(row.path, row.name) for row in gpuobj.list_kernels(file).rows] == [
            (str(path), "gemm")
        ]
        assert gpuobj.inspect(file).artifact.file_size == len(LIBRARY)
        assert gpuobj.diff(file, io.BytesIO(LIBRARY), fail_on="code")
        assert gpuobj.prune(file, gpus="a100", dry_run=True).before_bytes == len(LIBRARY)
        assert len(gpuobj.list_targets([file, io.BytesIO(LIBRARY)]).rows) == 2
    with pytest.raises(gpuobj.RequestError, match="closed"):
        gpuobj.list_kernels(file)
    with path.open() as text, pytest.raises(gpuobj.RequestError, match='"rb"'):
        gpuobj.list_kernels(text)


def test_a_report_loads_from_an_open_file():
    report = gpuobj.inspect(LIBRARY)
    assert gpuobj.load_report(io.BytesIO(msgspec.json.encode(report))) == report


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        (lambda: gpuobj.check(LIBRARY, gpus="a100"), True),
        (lambda: gpuobj.check(LIBRARY, gpus="h100"), False),
        (lambda: gpuobj.check(LIBRARY, gpus="h100").verdicts[0], False),
        (lambda: gpuobj.check(LIBRARY), None),
        (lambda: gpuobj.doctor(LIBRARY, gpus="a100"), True),
        (lambda: gpuobj.doctor(LIBRARY, gpus="h100"), False),
        (lambda: gpuobj.size(LIBRARY, budget="1MB"), True),
        (lambda: gpuobj.size(LIBRARY, budget="100"), False),
        (lambda: gpuobj.diff(LIBRARY, LIBRARY, fail_on="gpu-lost"), True),
        (lambda: gpuobj.diff(LIBRARY, library(fatbin("gemm", "sm_90")), fail_on="gpu-lost"), False),
        (lambda: gpuobj.diff(LIBRARY, LIBRARY), None),
    ],
)
def test_an_answer_is_true_if_it_passed(answer, passed):
    found = answer()
    assert (found.passed, bool(found)) == (passed, passed is True)


def test_a_keyword_takes_what_its_option_takes():
    assert gpuobj.size(LIBRARY, budget="1MB").budget.limit_bytes == 1_000_000
    [row] = gpuobj.list_kernels(LIBRARY, gpus="a100", dynamic_shared="48K").rows
    assert row.dynamic_shared_bytes == 48 * 1024
    assert gpuobj.check(LIBRARY, gpus="a100", min_share="90%")
    assert gpuobj.Limits(entries="1K").entries == 1024
    with pytest.raises(gpuobj.RequestError, match="`budget` needs an amount"):
        gpuobj.size(LIBRARY, budget="plenty")


def test_messages_name_an_option_as_their_reader_writes_it():
    with pytest.raises(gpuobj.RequestError, match=re.escape("as in `gpus='h100'`")):
        gpuobj.list_kernels(LIBRARY, block_size=64)
    assert "as in --gpu h100" in run("kernels", "-", "--block-size", 64, stdin=LIBRARY).stderr
    gate = gpuobj.check(LIBRARY, gpus="h100", allow_partial=True).verdicts[0].gate_reason
    assert gate.startswith("`allow_partial` passes")


def test_a_report_has_the_types_of_the_source():
    report = gpuobj.inspect(fixtures.EXAMPLE, analysis="kernels", targets="sm_90")
    saxpy = next(k for k in report.kernels if "saxpy" in k.name and k.registers.physical)
    assert [each.type for each in saxpy.parameters] == ["int", "float", "float const*", "float*"]


def test_a_listing_gives_plain_rows():
    rows = gpuobj.list_kernels(LIBRARY).as_dicts()
    text = io.StringIO()
    csv.DictWriter(text, rows[0]).writerows(rows)
    assert (rows[0]["name"], rows[0]["target"], "gemm" in text.getvalue()) == (
        "gemm",
        "sm_80",
        True,
    )


@pytest.mark.parametrize("name", sorted(set(gpuobj.__all__) - {"View"}))
def test_help_explains_every_field(name):
    value = getattr(gpuobj, name)
    text = pydoc.plain(pydoc.render_doc(value))
    fields = getattr(value, "__struct_fields__", ())
    assert [each for each in fields if not re.search(rf"\|    {each}: \S", text)] == []
    assert value.__doc__
