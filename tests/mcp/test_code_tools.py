"""The tools that search kernels, list symbols, disassemble and diagnose."""

import json

from tests import fixtures
from tests.mcp.client import CHECK, DISASSEMBLE, DOCTOR, KERNEL, SEARCH, SYMBOLS

FOLDER = fixtures.path("symbols")


def test_the_tool_list_is_under_45_kb(agent):
    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in agent.tools()]
    assert len(json.dumps(listed)) < 45_000


def test_kernels_are_searched_in_several_files_and_sorted(agent):
    names = ["cuda/libvaried.so", "cuda/spills.cubin"]
    registers = [kernel["registers"] for name in names for kernel in fixtures.kernels(name)]
    paths = list(map(fixtures.path, names))
    reply = agent.ask(SEARCH, paths=paths, kinds=["cubin"], sort="registers", limit=3)
    assert [row["registers"] for row in reply["rows"]] == sorted(registers, reverse=True)[:3]
    assert reply["matched"] == len(registers)


def test_a_search_says_whether_a_given_launch_works(agent):
    """An H100 gives a block 48 KiB, and 227 KiB with the opt-in."""
    question = {"paths": [fixtures.path("symbols/plain.cubin")], "gpus": ["h100"], "limit": 1}
    for size, launch in (("1K", "ok"), ("100K", "needs-opt-in"), ("300K", "fails")):
        [row] = agent.ask(SEARCH, dynamic_shared=size, **question)["rows"]
        assert (row["launch"], row["launch_reason"] is None) == (launch, launch == "ok")


def test_kernels_are_searched_by_feature_and_pattern(agent):
    paths = [FOLDER / "plain.cubin"]
    [row] = agent.ask(SEARCH, paths=paths, uses=["fp64"])["rows"]
    assert (row["demangled_name"], row["uses"]) == ("grade(float*)", ["fp64"])
    assert agent.ask(SEARCH, paths=paths, name="^re", fields=["name"])["rows"] == [
        {"name": "regrade"}
    ]
    assert "tensor" in agent.error(SEARCH, paths=paths, uses=["tensors"])["message"]


def test_symbols_are_listed_and_shown(agent):
    path = FOLDER / "plain.hsaco"
    [row] = agent.ask(SYMBOLS, paths=[path], kinds=["managed"])["rows"]
    assert (row["name"], row["size"]) == ("mailbox", 20)
    assert agent.ask(KERNEL, path=path, name="mailbox")["symbols"] == [row]


def test_instructions_come_as_lines_that_can_be_paged(agent):
    text = (FOLDER / "plain.ptx").read_text()
    entry = text[text.index(".visible .entry regrade") :]
    expected = [" ".join(line.split()) for line in entry.splitlines() if line.strip()]
    request = {"path": FOLDER / "plain.ptx", "name": "regrade"}
    assert agent.ask(DISASSEMBLE, **request)["lines"] == expected
    pages = agent.pages(DISASSEMBLE, "page", {"at": "lines", "limit": 7}, **request)
    assert [line for page in pages for line in page["rows"]] == expected


def test_an_unknown_name_gives_candidates_and_no_lines(agent):
    reply = agent.ask(DISASSEMBLE, path=FOLDER / "plain.ptx", name="regrad")
    assert (reply["outcome"], reply["code"], reply["lines"]) == ("not-found", None, [])
    assert reply["candidates"][0]["name"] == "regrade"


def test_the_doctor_names_the_package_that_fails(agent):
    reply = agent.ask(DOCTOR, paths=[fixtures.EXAMPLE], gpus=["h100", "v100"])
    codes = [[package["code"] for package in gpu["packages"]] for gpu in reply["gpus"]]
    assert (reply["passed"], codes) == (False, [["native"], ["no-code"]])


def test_a_check_takes_an_expectation_and_a_depth(agent):
    library = FOLDER / "libcuda_O2.so"
    [unmet] = agent.ask(CHECK, paths=[library], expect=["8.0;8.6"])["expectation"]
    assert (unmet["missing"], unmet["extra"]) == (["sm_86"], ["sm_75"])
    answers = [agent.ask(CHECK, paths=[library], gpus=["t4"], deep=deep) for deep in (False, True)]
    assert [(each["verdicts"][0]["verdict"], each["deep"]) for each in answers] == [
        ("partial", False),
        ("partial", True),
    ]
