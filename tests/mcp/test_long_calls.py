import json
import os
import queue
import signal
import subprocess

import pytest

from tests import fixtures
from tests.command import GPUOBJ
from tests.mcp.client import INSPECT, PATIENCE


@pytest.fixture
def slow(tmp_path, slow_bytes):
    (path := tmp_path / "slow.fatbin").write_bytes(slow_bytes)
    return path


def under_way(agent, path):
    """A call that has reported progress."""
    reports = queue.SimpleQueue()
    call = agent.start(INSPECT, lambda *each: reports.put(each), path=path, analysis="kernels")
    call.add_done_callback(lambda _: reports.put(None))
    report = reports.get(timeout=PATIENCE)
    assert report, "the call ended without reading"
    assert 0 < report[0] < report[1] == path.stat().st_size
    return call


def test_a_long_call_leaves_the_server_answering_and_can_be_cancelled(agent, slow):
    call = under_way(agent, slow)
    assert agent.ask(INSPECT, path=fixtures.path("amd/reference.o"))["format"] == "elf"
    assert call.cancel()
    # Had the read gone on, this call would wait for its answer, and read nothing itself.
    assert under_way(agent, slow).cancel()


def test_a_file_truncated_during_the_read(agent, slow):
    call = under_way(agent, slow)
    os.truncate(slow, 100)
    error = agent.content(INSPECT, call.result())["error"]
    assert error["code"] == "changed"
    assert error["partial"]["artifact"]["file_identity"] == "unverified"
    assert len(json.dumps(error)) < 20_000
    assert agent.ask(INSPECT, path=fixtures.EXAMPLE)["format"] == "elf"


@pytest.mark.parametrize(("ending", "status"), [("end of input", 0), ("signal", 130)])
def test_shutdown_stops_the_read_and_only_protocol_reaches_stdout(slow, ending, status):
    if ending == "signal" and os.name == "nt":
        pytest.skip("Windows ends a process without a signal")
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    arguments = {"path": str(slow), "analysis": "kernels"}
    call = {"name": INSPECT, "arguments": arguments, "_meta": {"progressToken": 1}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*GPUOBJ, "mcp", "--jobs", "2"]
    with subprocess.Popen(command, cwd=slow.parent, text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        send(id=1, method="initialize", params=greeting)
        messages = [json.loads(server.stdout.readline())]
        send(method="notifications/initialized")
        print("this is no JSON", file=server.stdin)
        send(id=2, method="tools/call", params=call)
        while messages[-1].get("method") != "notifications/progress":
            messages.append(json.loads(server.stdout.readline()))
        if ending == "signal":
            server.send_signal(signal.SIGTERM)
        else:
            server.stdin.close()
        messages += map(json.loads, server.stdout)
        assert "Traceback" not in server.stderr.read()
        assert server.wait(PATIENCE) == status
    assert all(message["jsonrpc"] == "2.0" for message in messages)
    assert not any("result" in message for message in messages[1:])
