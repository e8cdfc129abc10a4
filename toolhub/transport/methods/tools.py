"""Listing and calling tools."""

import msgspec

from toolhub.calls.pipeline import call_tool
from toolhub.contracts import JsonObject, Result
from toolhub.transport.messages import Request
from toolhub.transport.methods.table import answers, uncached


@answers("tools/list")
async def list_tools(request: Request) -> JsonObject:
    # One page, because some hosts read no more than the first.
    return uncached(request, {"tools": msgspec.Raw(request.caller.tool_list())})


@answers("tools/call")
async def call(request: Request) -> JsonObject:
    params = request.params
    result = await call_tool(request.hub, request.caller, params["name"], params.get("arguments") or {}, request)
    return on_the_wire(result)


def on_the_wire(result: Result) -> JsonObject:
    wire: JsonObject = {"content": result.content, "isError": result.is_error}
    if result.structured is not None:
        wire["structuredContent"] = result.structured
    if result.meta:
        wire["_meta"] = result.meta
    return wire
