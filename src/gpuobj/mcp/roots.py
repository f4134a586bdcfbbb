"""The folders that a server without `--root` may read: the client's roots, or else its own."""

import os
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from gpuobj.model.errors import AccessDeniedError

_ANSWER_SECONDS = 10
_QUESTION = "roots"
_REMEDY = "start the server with --root DIR"


async def default_roots(
    context: ServerRequestContext[Any], request: types.CallToolRequestParams
) -> list[str] | types.InputRequiredResult:
    """Asked for each call, since a client may change its roots without saying so.

    A client that takes no requests is asked in the call's result, and repeats the call.
    """
    capabilities = context.session.client_capabilities
    if capabilities is None or capabilities.roots is None:
        return [_working_folder()]
    answer: object
    if context.session.can_send_request:
        answer = await _ask(context)
    elif request.input_responses is None:
        return types.InputRequiredResult(input_requests={_QUESTION: types.ListRootsRequest()})
    else:
        answer = request.input_responses.get(_QUESTION)
    # Its roots may be narrower than the working folder, so that cannot stand in for them.
    if not isinstance(answer, types.ListRootsResult):
        raise AccessDeniedError(f"the client has roots, but did not list them; {_REMEDY}")
    if not answer.roots:
        return [_working_folder()]
    return [_folder(root) for root in answer.roots if not root.uri.host]


async def _ask(context: ServerRequestContext[Any]) -> types.ListRootsResult | None:
    try:
        with anyio.fail_after(_ANSWER_SECONDS):
            return await context.session.send_request(
                types.ListRootsRequest(), types.ListRootsResult
            )
    except (MCPError, TimeoutError, ValueError):
        return None


def _folder(root: types.Root) -> str:
    # Editors encode the colon of a Windows drive, which `url2pathname` then overlooks.
    return url2pathname((root.uri.path or "").replace("%3A", ":"))


def _working_folder() -> str:
    try:
        folder = Path.cwd()
    except OSError as error:
        raise AccessDeniedError(f"the server's working folder is gone; {_REMEDY}") from error
    # Desktop programs start their servers there, which is no choice to expose every file.
    if folder == folder.parent:
        raise AccessDeniedError(
            f"the client names no roots, and the working folder {folder} holds every file;"
            f" {_REMEDY}"
        )
    return os.fspath(folder)
