"""Follows a request to its final result, through rounds of input and to the end of a task."""

import asyncio
from collections.abc import Mapping

from mcp_types import INTERNAL_ERROR

from toolhub.contracts import JsonObject, ProtocolError, ToolError
from toolhub.kinds.mcp.callers import UpstreamCall
from toolhub.kinds.mcp.connection import McpConnection

MAX_ROUNDS = 50
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 5


async def with_input(
    connection: McpConnection,
    method: str,
    params: JsonObject,
    call: UpstreamCall,
    *,
    tasks: bool = False,
    headers: Mapping[str, str] | None = None,
) -> JsonObject:
    """Repeat a request for as long as the server answers `input_required`. Its state never leaves Toolhub."""
    again: JsonObject = {}
    for round_ in range(MAX_ROUNDS):
        result = await connection.request(method, params | again, call, tasks=tasks, headers=headers)
        if result.get("resultType") != "input_required":
            return result
        again = {"requestState": result["requestState"]} if "requestState" in result else {}
        if requests := result.get("inputRequests"):
            again["inputResponses"] = await call.ask(requests)
        else:
            await asyncio.sleep(_FIRST_PAUSE * round_)
    raise ToolError(f"The server asked for input {MAX_ROUNDS} times without giving a result.")


async def task_result(connection: McpConnection, task: JsonObject, call: UpstreamCall) -> JsonObject:
    """Follow a task of the tasks extension."""
    named = {"taskId": task["taskId"]}
    answered: set[str] = set()
    pause = _FIRST_PAUSE
    try:
        while True:
            task = await connection.request("tasks/get", named, call, tasks=True)
            call.reset_timeout()
            match task.get("status"):
                case "completed":
                    return dict(task["result"])
                case "failed":
                    error = task.get("error") or {}
                    message = error.get("message") or "The server's task failed."
                    raise ProtocolError(error.get("code", INTERNAL_ERROR), message, error.get("data"))
                case "cancelled":
                    raise ToolError("The server cancelled its task.")
            if requests := {
                key: each for key, each in (task.get("inputRequests") or {}).items() if key not in answered
            }:
                responses = await call.ask(requests)
                await connection.request("tasks/update", named | {"inputResponses": responses}, call, tasks=True)
                answered |= requests.keys()
                pause = _FIRST_PAUSE
            await asyncio.sleep(pause)
            pause = min(2 * pause, (task.get("pollIntervalMs") or 1000) / 1000, _LONGEST_PAUSE)
    except (asyncio.CancelledError, ToolError):
        if task.get("status") in ("working", "input_required"):
            connection.send_and_forget("tasks/cancel", named)
        raise


async def as_older_task(connection: McpConnection, params: JsonObject, call: UpstreamCall) -> JsonObject:
    """Call a tool that a server of 2025-11-25 runs only as a task."""
    created = await connection.request("tools/call", params | {"task": {}}, call)
    if "task" not in created:
        return created
    named = {"taskId": created["task"]["taskId"]}
    try:
        return await connection.request("tasks/result", named, call)
    except asyncio.CancelledError:
        connection.send_and_forget("tasks/cancel", named)
        raise
