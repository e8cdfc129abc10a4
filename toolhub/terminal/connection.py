"""A connection to any MCP server for the terminal's commands: the SDK's client, on a thread of its own."""

import contextlib
import logging
import os
import shlex
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TextIO, TypeVar

import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, Implementation, Tool
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from toolhub import __version__
from toolhub.terminal import ClientError
from toolhub.terminal.endpoint import Endpoint
from toolhub.terminal.output import escape_controls

MAX_PAGES = 1000
_T = TypeVar("_T")


@contextlib.contextmanager
def connect(url: str | None, command: str | None, key: str) -> Iterator["ServerConnection"]:
    # The SDK logs each failure with a traceback, besides raising it.
    logging.getLogger("mcp").addHandler(logging.NullHandler())
    server = _Command(command or "") if url is None else _Url(Endpoint.of_server(url, key))
    with start_blocking_portal() as portal:
        client = Client(server.transport(), client_info=Implementation(name="toolhub", version=__version__), cache=None)
        opened = portal.wrap_async_context_manager(client)
        with _explained(server):
            opened.__enter__()
        try:
            yield ServerConnection(portal, client, server)
        finally:
            # By now the caller has its result or its own error, so a failure to close is ignored.
            with contextlib.suppress(Exception):
                opened.__exit__(None, None, None)
            portal.call(portal.stop, True)


class ServerConnection:
    """A blocking connection to one server. Every failure is raised as a ClientError."""

    def __init__(self, portal: BlockingPortal, client: Client, server: "_Url | _Command") -> None:
        self._portal = portal
        self._client = client
        self._server = server
        self.instructions = client.instructions

    def tools(self) -> list[Tool]:
        return self._start(self._all_pages).result()

    def start_call(self, name: str, arguments: dict[str, Any]) -> Future[CallToolResult]:
        """Cancelling the future cancels the call."""
        return self._start(lambda: self._client.call_tool(name, arguments))

    def _start(self, work: Callable[[], Awaitable[_T]]) -> Future[_T]:
        async def run() -> _T:
            with _explained(self._server):
                return await work()

        return self._portal.start_task_soon(run)

    async def _all_pages(self) -> list[Tool]:
        tools, cursor = [], None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            # Older servers may end a list with an empty cursor. From 2026-07-28 it is one like any other.
            if cursor is None or (not cursor and self._client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS):
                return tools
        raise ClientError(f"The server's list of tools goes on past {MAX_PAGES} pages.")


@contextlib.contextmanager
def _explained(server: "_Url | _Command") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise ClientError(server.explain(error) or str(error) or type(error).__name__) from None


class _Url:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        #: The last response is kept because the SDK's errors do not give the HTTP status.
        self._last: httpx2.Response | None = None

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        url, http = str(self._endpoint.url), self._endpoint.http_client()
        http.event_hooks["response"].append(self._note)
        if self._endpoint.url.path.rstrip("/").endswith("/sse"):
            async with sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None) as streams:
                yield streams
        else:
            options: dict[str, Any] = {"max_sse_event_size": None, "keep_open_on_network_error": True}
            async with http, streamable_http_client(url, http_client=http, **options) as streams:
                yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._last is None:
            self._last = response

    def explain(self, error: Exception) -> str | None:
        if isinstance(cause := error.__cause__ or error, httpx2.TransportError):
            return self._endpoint.why_failed(cause)
        if (last := self._last) is not None:
            is_mcp = last.headers.get("content-type", "").startswith(("application/json", "text/event-stream"))
            if last.status_code == 401 or not (is_mcp or last.status_code == 202):
                return self._endpoint.why_refused(last.status_code)
        return None


class _Command:
    def __init__(self, line: str) -> None:
        try:
            # On Windows a backslash separates a path, and escapes nothing.
            self._program, *self._arguments = shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
        except ValueError:
            raise ClientError("Give --command as a shell would take it, such as 'toolhub stdio --root .'.") from None

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        # Start the server with the user's environment, as a shell would, but without the model's key.
        environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
        parameters = StdioServerParameters(command=self._program, args=self._arguments, env=environment)
        with _escaped_standard_error() as errors:
            async with stdio_client(parameters, errors) as streams:
                yield streams

    def explain(self, error: Exception) -> str | None:
        if isinstance(error, OSError):
            return f"Cannot start {self._program}: {error.strerror}."
        if isinstance(error, MCPError) and error.message == "Connection closed":
            return f"{self._program} ended without answering. Check that the command is an MCP server on stdio."
        return None


@contextlib.contextmanager
def _escaped_standard_error() -> Iterator[TextIO]:
    """Yield a file for a server's standard error. What it gets is shown with its control codes escaped."""
    reading, writing = os.pipe()

    def show() -> None:
        with open(reading, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(escape_controls(line))

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        with open(writing, "w") as file:
            yield file
    finally:
        thread.join(1)
