"""FastMCP's proxy at its fastest: stateless, JSON replies, one shared upstream client, no keys or log."""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main(port: str, upstream: str, *arguments: str) -> None:
    async with Client(StdioTransport(upstream, list(arguments)) if arguments else upstream) as client:
        app = create_proxy(client).http_app(json_response=True, stateless_http=True)
        await uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="warning", access_log=False)).serve()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
