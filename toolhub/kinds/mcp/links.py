"""The ways to a server, each as the pair of streams on which the SDK speaks JSON-RPC."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import anyio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import ValidationError

from toolhub.contracts import ToolError
from toolhub.guards.children.launching import MAX_LINE_BYTES, Child, Launcher
from toolhub.kinds.mcp.config import McpConfig

Streams = tuple[Any, Any]

# Their records quote addresses, session ids and messages, any of which may hold a secret.
for _name in ("mcp.client", "mcp.shared"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


@asynccontextmanager
async def streamable(config: McpConfig) -> AsyncIterator[Streams]:
    from toolhub.kinds.mcp.http import Client

    async with (
        Client(config) as client,
        streamable_http_client(
            config.url, http_client=client, max_sse_event_size=MAX_LINE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def sse(config: McpConfig) -> AsyncIterator[Streams]:
    from toolhub.kinds.mcp.http import Client

    def make_client(headers: Any = None, timeout: Any = None, auth: Any = None) -> Any:
        return Client(config)

    async with sse_client(config.url, httpx_client_factory=make_client, max_sse_event_size=MAX_LINE_BYTES) as streams:
        yield streams


@asynccontextmanager
async def stdio(launcher: Launcher) -> AsyncIterator[Streams]:
    child = await launcher.start()
    try:
        pipes = _Pipes(child)
        yield pipes, pipes
    finally:
        await child.stop()


class _Pipes:
    """A child's output and input, one message to a line. The end of its output raises ToolError."""

    def __init__(self, child: Child) -> None:
        self._child = child

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        while line := await self._read_line():
            # Many servers also print banners and logs here.
            with suppress(ValidationError):
                return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
        raise await self._child.failure()

    async def _read_line(self) -> bytes:
        try:
            return await self._child.stdout.readline()
        except ValueError:
            raise ToolError(f"The server sent a message larger than {MAX_LINE_BYTES >> 20} MB.") from None

    async def send(self, item: SessionMessage) -> None:
        stdin = self._child.stdin
        try:
            stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await stdin.drain()
        except (OSError, RuntimeError):
            raise anyio.BrokenResourceError from None
