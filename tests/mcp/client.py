"""The real server process behind the SDK's own client, for tests that are not async."""

import json
import os
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.command import GPUOBJ

INSPECT = "inspect_gpu_code_objects"
KERNEL = "show_gpu_kernel"
CHECK = "check_gpu_compatibility"
SIZE = "explain_gpu_code_size"
DIFF = "diff_gpu_code"
SEARCH = "search_gpu_kernels"
SYMBOLS = "list_gpu_symbols"
DISASSEMBLE = "disassemble_gpu_code"
DOCTOR = "diagnose_gpu_environment"
PATIENCE = 120
DRIVES = sorted({Path(each).resolve().anchor for each in (__file__, tempfile.gettempdir())})


class Agent:
    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def start(self, tool, progress=None, **arguments):
        """A future. Cancelling it cancels the call."""
        plain = json.loads(json.dumps(arguments, default=os.fspath))

        async def notified(done, total, message):
            progress(done, total)

        call = partial(self._client.call_tool, tool, plain, PATIENCE, progress and notified)
        return self._portal.start_task_soon(call)

    def content(self, tool, result):
        # The client checks only successes by itself.
        self._portal.call(self._client.session.validate_tool_result, tool, result)
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def ask(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert not result.is_error, result.structured_content
        return self.content(tool, result)

    def error(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert result.is_error
        error = self.content(tool, result)["error"]
        assert error.keys() == {"code", "message", "partial"}
        return error

    def pages(self, tool, key, request, **arguments):
        """Every page of a `view` or a `page`."""
        offset = 0
        while offset is not None:
            page = self.ask(tool, **arguments, **{key: {**request, "offset": offset}})["page"]
            yield page
            offset = page["next_offset"]


@contextmanager
def serving(*flags, cwd=None, program=GPUOBJ, **client_options):
    """Without `cwd` or a `--root`, the server may read whatever the tests use."""
    if cwd is None and "--root" not in flags:
        flags += tuple(word for drive in DRIVES for word in ("--root", drive))
    command, *arguments = [*program, "mcp", *map(str, flags)]
    server = StdioServerParameters(command=command, args=arguments, env=dict(os.environ), cwd=cwd)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **client_options)) as client,
    ):
        yield Agent(portal, client)
