import json
import os
import subprocess
import sys

import pytest

from tests import fixtures
from tests.command import run
from tests.mcp.client import CHECK, DIFF, INSPECT, KERNEL, SIZE, serving

PATH = fixtures.EXAMPLE


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        (INSPECT, {"path": PATH, "target": ["sm_90"]}, "`target`"),
        (INSPECT, {"paht": PATH}, "`paht`"),
        (INSPECT, {}, "`path`"),
        (INSPECT, {"path": PATH, "analysis": "all"}, "analysis"),
        (INSPECT, {"path": PATH, "object_ids": ["o0"]}, "expected_sha256"),
        (INSPECT, {"path": PATH, "expected_sha256": "abc"}, "expected_sha256"),
        (INSPECT, {"path": PATH, "detail": "complete", "view": {"collection": "kernels"}}, "view"),
        (INSPECT, {"path": PATH, "view": {"collection": "kernels", "limt": 1}}, "`limt`"),
        (INSPECT, {"path": PATH, "view": {"collection": "kernels", "fields": ["reg"]}}, "`reg`"),
        (INSPECT, {"path": "examples/libexample.so"}, "`path` must be absolute"),
        (INSPECT, {"path": "-"}, "standard input"),
        (KERNEL, {"path": "-", "name": "saxpy"}, "standard input"),
        (CHECK, {"paths": [PATH, "examples"]}, "`paths` must be absolute"),
        (CHECK, {"paths": []}, "paths"),
        (CHECK, {"paths": [PATH], "gpus": ["h1000"]}, "h1000"),
        (SIZE, {"paths": [PATH], "html": "page.html"}, "`html`"),
        (SIZE, {"paths": [PATH], "page": {"at": "rows[999].key"}}, "page.at"),
        (SIZE, {"paths": [PATH], "page": {"at": "file_bytes"}}, "page.at"),
        (DIFF, {"old": PATH, "new": "-"}, "`new`"),
        ("inspect", {"path": PATH}, INSPECT),
    ],
)
def test_wrong_arguments_are_refused_by_name(agent, tool, arguments, named):
    error = agent.error(tool, **arguments)
    assert error["code"] == "invalid-request"
    assert named in error["message"]


def test_the_cache_does_not_excuse_a_missing_or_wrong_digest(agent):
    digest = agent.ask(INSPECT, path=PATH)["artifact"]["sha256"]
    assert agent.error(INSPECT, path=PATH, expected_sha256="0" * 64)["code"] == "changed"
    agent.ask(INSPECT, path=PATH, object_ids=["o0"], expected_sha256=digest.upper())
    assert agent.error(INSPECT, path=PATH, object_ids=["o0"])["code"] == "invalid-request"


def test_unreadable_inputs_have_their_codes(agent, tmp_path):
    (tmp_path / "text").write_text("no binary")
    (tmp_path / "short").write_bytes(fixtures.read("cuda/stored.fatbin")[:12])
    for name, code in [
        ("missing", "not-found"),
        ("text", "unsupported"),
        ("short", "malformed"),
        ("", "unsupported"),
        ("nul\0", "access-denied"),
        ("x" * 100_000, "access-denied" if os.name != "nt" else "not-found"),
    ]:
        error = agent.error(INSPECT, path=tmp_path / name)
        assert error["code"] == code
        assert len(error["message"]) < 3000


def test_a_changed_file_is_read_again(agent, tmp_path):
    path = tmp_path / "kernel.fatbin"
    path.write_bytes(fixtures.read("cuda/sm_120.fatbin"))
    first = agent.ask(INSPECT, path=path)
    path.write_bytes(fixtures.read("cuda/sm_90a.fatbin"))
    digest = first["artifact"]["sha256"]
    assert agent.error(INSPECT, path=path, expected_sha256=digest)["code"] == "changed"
    assert [row["target"] for row in agent.ask(INSPECT, path=path)["targets"]] == ["sm_90a"]
    path.unlink()
    assert agent.error(INSPECT, path=path)["code"] == "not-found"


def test_the_reply_limit():
    with serving("--max", "report_bytes=20000") as agent:
        request = {"path": PATH, "analysis": "kernels"}
        for large in ({"detail": "complete"}, {"view": {"collection": "kernels", "limit": 10**9}}):
            error = agent.error(INSPECT, **request, **large)
            assert error["code"] == "capacity"
            assert '{"collection": "kernels"' in error["message"]
            assert error["partial"]["kind"] == "gpu-code-objects-partial"
            assert error["partial"]["objects"]
            assert len(json.dumps(error, separators=(",", ":"))) < 20_000
        assert agent.ask(INSPECT, **request, view={"collection": "kernels", "limit": 2})["page"]
        page = {"at": "verdicts", "limit": 99}
        assert agent.error(CHECK, paths=[fixtures.COMPILED], page=page)["code"] == "capacity"


def test_the_reply_limit_is_16_mib_by_default(agent, tmp_path):
    path = tmp_path / "swells.ptx"
    path.write_bytes(fixtures.read("cuda/reference.ptx") + b"// " + b"\x01" * (3 << 20))
    error = agent.error(INSPECT, path=path, analysis="kernels", detail="complete")
    assert error["code"] == "capacity"
    assert str(16 << 20) in error["message"]


@pytest.mark.skipif(os.name == "nt", reason="symlinks need a privilege")
def test_roots_confine_every_path(tmp_path):
    first, second, outside = folders = [tmp_path / name for name in ("a", "b", "a-outside")]
    for folder in folders:
        folder.mkdir()
        (folder / "lib.so").write_bytes(PATH.read_bytes())
    inside, secret, link = first / "lib.so", outside / "lib.so", first / "link.so"
    report = outside / "report.json"
    report.write_text(run("inspect", PATH, "--analysis", "kernels", "--detail", "complete").stdout)
    link.symlink_to(second / "lib.so")
    with serving("--root", first, "--root", second) as agent:
        assert agent.ask(INSPECT, path=link)["format"] == "elf"
        # The same file, so that only its place tells it from the cached one.
        (second / "lib.so").rename(outside / "moved.so")
        link.unlink()
        link.symlink_to(outside / "moved.so")
        for tool, arguments in [
            (INSPECT, {"path": link}),
            (INSPECT, {"path": secret}),
            (INSPECT, {"path": outside / "missing"}),
            (INSPECT, {"path": first / ".." / outside.name / "lib.so"}),
            (KERNEL, {"path": secret, "name": "saxpy"}),
            (CHECK, {"paths": [inside, secret]}),
            (SIZE, {"paths": [outside]}),
            (DIFF, {"old": report, "new": inside}),
            (DIFF, {"old": inside, "new": secret}),
        ]:
            assert agent.error(tool, **arguments)["code"] == "access-denied"
        files = {file["path"]: file for file in agent.ask(SIZE, paths=[first])["files"]}
        assert files[str(link)]["error"]["code"] == "access-denied"
        assert files[str(inside)]["error"] is None


@pytest.mark.parametrize(
    "flags", [["--root", "no-such-folder"], ["--root", ""], ["--cache", "lots"]]
)
def test_wrong_flags(flags):
    result = run("mcp", *flags)
    assert (result.status, result.stdout) == (2, "")
    assert flags[0] in result.stderr


def without_sdk(*arguments):
    script = "import sys; sys.modules['mcp'] = None; from gpuobj.__main__ import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True)


def test_only_the_server_needs_the_sdk():
    assert without_sdk("mcp", "--help").returncode == 0
    refused = without_sdk("mcp")
    assert (refused.returncode, refused.stdout) == (3, "")
    assert 'pip install ".[mcp]"' in refused.stderr
