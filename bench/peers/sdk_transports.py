"""The official SDK's low-level server on stdio or, given a port, on SSE: no keys, validation or log."""

import sys

import anyio
import uvicorn
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from sdk_server import server

sse = SseServerTransport("/messages")


async def on_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


async def on_sse(scope, receive, send):
    if scope["method"] == "POST":
        await sse.handle_post_message(scope, receive, send)
        return
    async with sse.connect_sse(scope, receive, send) as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(on_sse, port=int(sys.argv[1]), log_level="error", access_log=False, lifespan="off")
    else:
        anyio.run(on_stdio, backend_options={"use_uvloop": True})
