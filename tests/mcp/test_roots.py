"""What a server without `--root` may read."""

import sys
import time

import anyio
import pytest
from mcp import types

import gpuobj
from gpuobj.mcp.arguments import OnPaths
from gpuobj.mcp.session import Call, Session
from tests.builders import nvidia as nv
from tests.mcp.client import INSPECT, SIZE, serving
from tests.trees import write

# The older protocol lets a server send a request; in the newer one, the client repeats its call.
both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
FOLDERS = ("work", "work-too", "my büilds #1 100%41", "other")
WORK, _, BUILDS, OTHER = FOLDERS


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path, {f"{folder}/k.cubin": nv.cubin() for folder in FOLDERS})


def readable(agent, tree):
    results = {
        each: agent.start(INSPECT, path=tree / each / "k.cubin").result() for each in FOLDERS
    }
    for result in results.values():
        assert not result.is_error or result.structured_content["error"]["code"] == "access-denied"
    return [folder for folder, result in results.items() if not result.is_error]


def listing(uris):
    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=each) for each in uris])

    return list_roots


@both_protocols
def test_a_client_without_roots_gets_the_working_folder(tree, mode):
    with serving(cwd=tree / WORK, mode=mode) as agent:
        assert readable(agent, tree) == [WORK]
        assert str(tree / WORK) in agent.error(SIZE, paths=[tree])["message"]


def test_the_top_of_the_file_system_is_no_default(tree):
    with serving(cwd=tree.anchor) as agent:
        assert readable(agent, tree) == []
        assert "--root" in agent.error(SIZE, paths=[tree])["message"]


@both_protocols
def test_the_clients_roots_hold_as_they_change(tree, mode):
    uris = [(tree / BUILDS).as_uri(), (tree / OTHER).as_uri()]
    with serving(cwd=tree / WORK, mode=mode, list_roots_callback=listing(uris)) as agent:
        assert readable(agent, tree) == [BUILDS, OTHER]
        uris[:] = [(tree / OTHER).as_uri().replace("file://", "file://localhost")]
        assert readable(agent, tree) == [OTHER]
        uris[:] = [(tree / OTHER).as_uri().replace("file://", "file://elsewhere.invalid")]
        assert readable(agent, tree) == []
        uris.clear()
        assert readable(agent, tree) == [WORK]


def test_the_option_takes_the_place_of_the_clients_roots(tree):
    offered = listing([tree.as_uri()])
    with serving("--root", tree / OTHER, cwd=tree / WORK, list_roots_callback=offered) as agent:
        assert readable(agent, tree) == [OTHER]


async def refuse(context):
    return types.ErrorData(code=types.INTERNAL_ERROR, message="no")


async def stay_silent(context):
    await anyio.sleep_forever()


@pytest.mark.parametrize("callback", [refuse, stay_silent])
def test_a_client_that_fails_to_list_its_roots_gets_nothing(tree, callback):
    impatient = (
        "import gpuobj.mcp.roots as roots, gpuobj.__main__ as program;"
        " roots._ANSWER_SECONDS = 1; program.main()"
    )
    client = {"mode": "legacy", "list_roots_callback": callback}
    with serving(cwd=tree / WORK, program=[sys.executable, "-c", impatient], **client) as agent:
        error = agent.error(INSPECT, path=tree / WORK / "k.cubin")
    assert error["code"] == "access-denied"
    assert "did not list them" in error["message"]


def package_of(session, path, roots):
    question = OnPaths(paths=[str(path)])
    answer = session.answer(question, Call(roots), lambda how: gpuobj.list_targets(path, **how))
    return answer.files[0].package


@pytest.fixture
def session(monkeypatch):
    """One that takes every file for old enough to cache."""
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)
    return Session({"jobs": 1}, 1 << 30)


def test_a_cached_answer_tells_nothing_from_former_roots(tree, session):
    write(tree, {"secret-1.0.dist-info/RECORD": b"work/k.cubin,,\n"})
    assert package_of(session, tree / WORK, [str(tree)]) == "secret==1.0"
    assert package_of(session, tree / WORK, [str(tree / WORK)]) is None


def test_an_index_is_asked_anew_each_time(tree, session):
    gpuobj.build_index(tree / WORK, tree / "index", jobs=1)
    question, asked = OnPaths(paths=[str(tree / "index")]), []
    for _ in range(2):
        session.answer(question, Call([str(tree)]), lambda how: asked.append(how) or question)
    assert len(asked) == 2
