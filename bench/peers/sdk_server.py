"""The official SDK's low-level server at its fastest: stateless, JSON replies, no keys, validation or log."""

import sys

import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="hello", input_schema=SCHEMA)])


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text=f"Hello, {params.arguments['name']}!")])


# Without this look-up, the SDK lists the tools again for each call in 2026-07-28.
server = Server("peer", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda name: SCHEMA)

if __name__ == "__main__":
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
