"""Listing and calling tools."""

import msgspec

from toolhub.calls.pipeline import call_tool
from toolhub.contracts import JsonObject
from toolhub.transport.messages import Request
from toolhub.transport.methods.results import on_the_wire
from toolhub.transport.methods.table import answers, uncached
from toolhub.transport.methods.tasks import new_task


@answers("tools/list")
async def list_tools(request: Request) -> JsonObject:
    # One page, because some hosts read no more than the first.
    return uncached(request, {"tools": msgspec.Raw(request.caller.tool_list())})


@answers("tools/call")
async def call(request: Request) -> JsonObject:
    name, arguments = request.params["name"], request.params.get("arguments") or {}
    as_task = request.takes_tasks
    result = await call_tool(request.hub, request.caller, name, arguments, request, job_wait=0 if as_task else None)
    return await new_task(request, result.job_id) if as_task and result.job_id else on_the_wire(result)
