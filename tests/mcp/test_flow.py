import hashlib
import json

import pytest
from jsonschema import Draft202012Validator

from tests import fixtures
from tests.builders import nvidia as nv
from tests.command import run
from tests.mcp.client import (
    CHECK,
    DIFF,
    DISASSEMBLE,
    DOCTOR,
    INSPECT,
    KERNEL,
    SEARCH,
    SIZE,
    SYMBOLS,
    serving,
)

OLD, NEW = fixtures.path("cuda/libversions.so.1"), fixtures.path("cuda/libversions.so.2")
KERNELS = {"collection": "kernels"}


def size_of(reply):
    return len(json.dumps(reply, separators=(",", ":"), ensure_ascii=False).encode())


def with_kernels(path, names):
    path.write_bytes(nv.fatbin(nv.cubin_entry(nv.cubin([nv.Kernel(name) for name in names]))))
    return path


def test_tools_are_read_only_and_have_schemas(agent):
    tools = {tool.name: tool for tool in agent.tools()}
    usual = [INSPECT, KERNEL, SEARCH, SYMBOLS, DISASSEMBLE, CHECK, DOCTOR, SIZE, DIFF]
    assert list(tools) == [*usual, "gate_gpu_code", "diff_gpu_instructions"]
    for tool in tools.values():
        assert tool.annotations.read_only_hint
        assert tool.input_schema["additionalProperties"] is False
        Draft202012Validator.check_schema(tool.input_schema)
        Draft202012Validator.check_schema(tool.output_schema)
        assert not Draft202012Validator(tool.output_schema).is_valid({"rows": 1})
    expected = {"path", "analysis", "expected_sha256", "object_ids", "targets", "detail", "view"}
    assert tools[INSPECT].input_schema["properties"].keys() == expected


@pytest.mark.parametrize(
    ("name", "kind", "target"),
    [("cuda/libvaried.so", "cubin", "sm_90"), ("amd/libvaried.so", "amdgpu", "gfx90a")],
)
def test_inventory_then_a_target_then_one_object(agent, name, kind, target):
    path = fixtures.path(name)
    recorded = [each for each in fixtures.kernels(name) if each["target"] == target]
    expected = sorted(each["name"] for each in recorded)
    inventory = agent.ask(INSPECT, path=path)
    digest = inventory["artifact"]["sha256"]
    assert digest == hashlib.sha256(path.read_bytes()).hexdigest()
    assert inventory["coverage"]["payloads"] == "not-requested"
    assert inventory == run("inspect", path).json

    view = {"collection": "objects", "targets": [target], "fields": ["id", "kind"]}
    objects = agent.ask(INSPECT, path=path, view=view)["page"]["rows"]
    [chosen] = [row["id"] for row in objects if row["kind"] == kind]
    view = {**KERNELS, "object_ids": [chosen], "limit": 4}
    for selection in ({"targets": [target]}, {"object_ids": [chosen], "expected_sha256": digest}):
        pages = list(agent.pages(INSPECT, "view", view, path=path, analysis="kernels", **selection))
        assert len(pages) > 1
        assert sorted(row["name"] for page in pages for row in page["rows"]) == expected


def test_kernel_pages_join_to_the_complete_report(agent):
    request = {"path": fixtures.EXAMPLE, "analysis": "kernels"}
    report = agent.ask(INSPECT, **request, detail="complete")
    flags = "--analysis", "kernels", "--detail", "complete"
    assert report == run("inspect", fixtures.EXAMPLE, *flags).json
    for collection in ("kernels", "objects"):
        pages = agent.pages(INSPECT, "view", {"collection": collection, "limit": 5}, **request)
        assert [row for page in pages for row in page["rows"]] == report[collection]


@pytest.mark.parametrize("limit", [None, 61])
def test_ptx_pages_join_to_the_text(agent, tmp_path, limit):
    text = nv.ptx(f"// {'größe 核 😀 ' * (20 if limit else 700)}\n{nv.REFERENCE_ENTRY}")
    (path := tmp_path / "module.fatbin").write_bytes(nv.fatbin(nv.ptx_entry(text, codec="zstd")))
    request = {"path": path, "analysis": "kernels"}
    [artifact] = agent.ask(INSPECT, **request, detail="complete")["ptx_artifacts"]
    view = {"collection": "ptx", "object_id": artifact["object_id"], "limit": limit}
    pieces = [page["text"] for page in agent.pages(INSPECT, "view", view, **request)]
    assert len(pieces) > 2
    assert "".join(pieces) == artifact["text"] == text.decode()


def test_long_names_end_a_default_page_early(agent, tmp_path):
    names = [f"k{n:02}{'x' * 5000}" for n in range(40)]
    path = with_kernels(tmp_path / "long.fatbin", names)
    pages = list(agent.pages(INSPECT, "view", KERNELS, path=path, analysis="kernels"))
    assert max(map(size_of, pages)) < 65_000
    assert [row["name"] for page in pages for row in page["rows"]] == names


def test_a_huge_name_is_cut_unless_a_limit_is_given(agent, tmp_path):
    name = "k" * 100_000
    request = {"path": with_kernels(tmp_path / "huge.fatbin", [name]), "analysis": "kernels"}
    reply = agent.ask(INSPECT, **request, view=KERNELS)
    assert size_of(reply) < 16_000
    cut = {"at": "page.rows[0].name", "unit": "characters", "shown": 400, "total": len(name)}
    assert cut in reply["cut"]
    exact = agent.ask(INSPECT, **request, view={**KERNELS, "limit": 1})
    assert exact["page"]["rows"][0]["name"] == name


def test_many_targets_are_capped_in_the_summary(agent, tmp_path):
    path = tmp_path / "many.fatbin"
    path.write_bytes(nv.fatbin(*(nv.ptx_entry(sm=sm) for sm in range(50, 200))))
    reply = agent.ask(INSPECT, path=path)
    assert size_of(reply) <= 16_000
    shown = len(reply["targets"])
    assert reply["cut"] == [{"at": "targets", "unit": "items", "shown": shown, "total": 150}]


@pytest.mark.parametrize("name", ["cuda/libreference.so", "amd/reference.hipfb"])
def test_one_kernel(agent, name):
    reply = agent.ask(KERNEL, path=fixtures.path(name), name="add_one")
    assert len(reply["rows"]) == len(fixtures.objects(name))
    for row in reply["rows"]:
        assert [(each["offset"], each["size"]) for each in row["parameters"]] == [(0, 8), (8, 4)]
        assert row["static_shared_bytes"] == 32


def test_occupancy_and_an_ambiguous_name(agent):
    reply = agent.ask(KERNEL, path=fixtures.EXAMPLE, name="saxpy", gpus=["h100"], block_size=256)
    assert [(row["target"], row["occupancy"]) for row in reply["rows"]] == [("sm_90", 1)]
    reply = agent.ask(KERNEL, path=fixtures.EXAMPLE, name="reduce_sum")
    assert (reply["outcome"], reply["rows"], len(reply["candidates"])) == ("ambiguous", [], 2)


def test_check(agent):
    reply = agent.ask(CHECK, paths=[fixtures.EXAMPLE], gpus=["h100", "rtx5090", "v100", "mi300x"])
    assert [each["verdict"] for each in reply["verdicts"]] == ["native", "jit", "no", "native"]
    assert reply["passed"] is False


def test_a_survey_keeps_every_gpu_and_pages_its_files(agent, tmp_path):
    paths = [tmp_path / f"lib{n:02}.so" for n in range(40)]
    for path in paths:
        path.write_bytes(fixtures.EXAMPLE.read_bytes())
    reply = agent.ask(CHECK, paths=[tmp_path])
    assert size_of(reply) <= 16_000
    totals = {cut["at"]: cut["total"] for cut in reply["cut"]}
    assert "verdicts" not in totals
    assert totals["verdicts[1].files"] == totals["files"] == 40
    pages = list(agent.pages(CHECK, "page", {"at": "verdicts[1].files"}, paths=[tmp_path]))
    assert sorted(row["path"] for page in pages for row in page["rows"]) == list(map(str, paths))


def test_size_pages_add_up_to_the_file(agent, tmp_path):
    path = with_kernels(tmp_path / "many.fatbin", [f"kernel_{n}" for n in range(300)])
    request = {"paths": [path], "by": ["target", "kernel"]}
    reply = agent.ask(SIZE, **request)
    assert size_of(reply) <= 16_000
    assert [cut["at"] for cut in reply["cut"]] == ["rows"]
    for page in ({"at": "rows"}, {"at": "rows", "limit": 200}):
        rows = [row for each in agent.pages(SIZE, "page", page, **request) for row in each["rows"]]
        assert rows[: len(reply["rows"])] == reply["rows"]
        assert sum(row["stored_bytes"] for row in rows) == path.stat().st_size


def test_diff(agent):
    reply = agent.ask(DIFF, old=OLD, new=NEW, fail_on=["kernel-removed"])
    assert reply["targets"]["removed"] == ["sm_75"]
    assert [each["demangled_name"] for each in reply["kernels"]["added"]] == ["added(int*)"]
    assert {each["gate"] for each in reply["violations"]} == {"kernel-removed"}


def test_a_large_diff_with_long_names_stays_small(agent, tmp_path):
    old, new = (
        with_kernels(tmp_path / side, [f"{side}{n:03}{'x' * 3000}" for n in range(100)])
        for side in ("old", "new")
    )
    reply = agent.ask(DIFF, old=old, new=new, fail_on=["kernel-removed"])
    assert size_of(reply) <= 16_000
    assert {"kernels.added", "kernels.removed", "violations"} <= {c["at"] for c in reply["cut"]}
    page = {"at": "kernels.added", "offset": 99, "limit": 1}
    [last] = agent.ask(DIFF, old=old, new=new, fail_on=["kernel-removed"], page=page)["page"][
        "rows"
    ]
    assert last["name"] == f"new099{'x' * 3000}"


def test_a_client_of_the_older_protocol():
    with serving(mode="legacy") as agent:
        assert agent.ask(INSPECT, path=fixtures.EXAMPLE)["format"] == "elf"
        assert agent.error(INSPECT)["code"] == "invalid-request"


def test_the_instructions_that_changed_are_those_of_the_command(agent, tmp_path):
    for name, value in (("old", 1), ("new", 2)):
        body = f".visible .entry k() {{\n.reg .b32 %r<2>;\nmov.u32 %r1, {value};\nret;\n}}\n"
        (tmp_path / f"{name}.ptx").write_bytes(nv.ptx(body, target="sm_90"))
    sides = {name: str(tmp_path / f"{name}.ptx") for name in ("old", "new")}
    reply = agent.ask("diff_gpu_instructions", name="k", **sides)
    assert reply["changed"] == ["compute_90"]
    assert {"-mov.u32 %r1, 1;", "+mov.u32 %r1, 2;"} <= set(reply["lines"])
