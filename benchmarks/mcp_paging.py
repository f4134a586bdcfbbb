"""Drives the real MCP server on one library, and prints what its replies cost as JSON.

    python benchmarks/mcp_paging.py LIBRARY

`default_reply_bytes` is the whole result, which holds the summary both as text and as structured
content.
"""

import json
import os
import sys
import time
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import CallToolResult


async def measure(path: str) -> dict[str, float]:
    arguments = ["-m", "gpuobj", "mcp", "--root", os.path.dirname(os.path.realpath(path))]
    server = StdioServerParameters(command=sys.executable, args=arguments)
    async with Client(server) as client:

        async def timed(**arguments: Any) -> tuple[CallToolResult, float]:
            start = time.perf_counter()
            result = await client.call_tool("inspect_gpu_code_objects", {"path": path, **arguments})
            if result.is_error:
                raise RuntimeError(result.structured_content["error"]["message"])
            return result, time.perf_counter() - start

        default, _ = await timed()
        view = {"collection": "kernels"}
        first, first_seconds = await timed(analysis="kernels", view=view)
        offset = first.structured_content["page"]["next_offset"]
        if offset is None:
            raise RuntimeError(f"{path} has only one page of kernels")
        _, second_seconds = await timed(analysis="kernels", view={**view, "offset": offset})
    sent = default.model_dump_json(by_alias=True, exclude_unset=True)
    return {
        "default_reply_bytes": len(sent.encode()),
        "first_call_seconds": first_seconds,
        "second_page_seconds": second_seconds,
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(json.dumps(anyio.run(measure, os.path.abspath(sys.argv[1]))))
