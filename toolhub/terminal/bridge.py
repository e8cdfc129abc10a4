"""Carries a stdio host's messages to a Streamable HTTP endpoint and back, as they are.

The SDK's transport would take half a second to import, rebuild each message, and end at the first
failure. Here a failure is one request's error, and the next request tries again.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx2
import msgspec

from toolhub.terminal import dig
from toolhub.terminal.endpoint import Endpoint
from toolhub.terminal.lines import READ_BYTES, TOO_LONG, LineSplitter, claim_standard_output

Message = dict[str, Any]

#: Running requests get this long to finish after the host closes its end.
_FINISH_SECONDS = 20
_RETRY_SECONDS = (0.25, 0.5, 1, 2, 5)
_PARSE_ERROR, _INVALID_REQUEST, _HEADER_MISMATCH, _UNAUTHORIZED, _UNAVAILABLE = -32700, -32600, -32020, 401, 503
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_POST = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
_SESSION = "mcp-session-id"


class _Failure(Exception):
    """A request that got no result. `error` is its JSON-RPC error."""

    def __init__(self, error: Message, status: int = 0) -> None:
        self.error = error
        self.status = status


def bridge(url: str, key: str) -> None:
    endpoint = Endpoint.of_server(url, key)
    # Threads read and write, because Windows cannot poll standard input and output.
    with open(claim_standard_output(), "wb") as output, ThreadPoolExecutor(1) as writer:

        def write(message: Any) -> None:
            output.write(msgspec.json.encode(message) + b"\n")
            output.flush()

        asyncio.run(_run(endpoint, lambda message: writer.submit(write, message)))


async def _run(endpoint: Endpoint, write: Callable[[Any], object]) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    async with endpoint.http_client() as http:
        relay = _Bridge(endpoint, http, write)
        lines = LineSplitter(relay.on_line)

        def read() -> None:
            with contextlib.suppress(OSError):
                while chunk := os.read(0, READ_BYTES):
                    loop.call_soon_threadsafe(lines.feed, chunk)
            loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=read, daemon=True).start()
        await ended.wait()
        lines.feed(b"")
        await relay.finish()


class _Bridge:
    def __init__(self, endpoint: Endpoint, http: httpx2.AsyncClient, write: Callable[[Any], object]) -> None:
        self._endpoint = endpoint
        self._http = http
        self._write = write
        #: Each running task, mapped to whether it ends by itself.
        self._tasks: dict[asyncio.Task[None], bool] = {}
        #: The task and the message of each running request.
        self._requests: dict[int | str, tuple[asyncio.Task[None], Message]] = {}
        self._handshake = asyncio.Lock()
        self._initialize: Message = {}
        self._session_headers: dict[str, str] = {}
        self._notifications: asyncio.Task[None] | None = None
        self._input_schemas: dict[str, Any] = {}

    def on_line(self, line: bytes | None) -> None:
        if line is None:
            self._fail(None, {"code": _INVALID_REQUEST, "message": TOO_LONG})
            return
        try:
            message = msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self._fail(None, {"code": _PARSE_ERROR, "message": "A line must be one JSON message, in UTF-8."})
            return
        method = dig(message, "method")
        target = dig(message, "params", "requestId")
        if method == "notifications/cancelled":
            if not isinstance(target, int | str) or target not in self._requests:
                return
            task, request = self._requests.pop(target)
            task.cancel()
            # From 2026-07-28, closing the request's connection is what cancels it.
            if _revision(request):
                return
        task = self._spawn(self._forward(message), ends=method != "subscriptions/listen")
        if (request_id := _request_id(message)) is not None:
            self._requests[request_id] = task, message
            task.add_done_callback(lambda task: self._requests.pop(request_id, None))

    async def finish(self) -> None:
        if running := [task for task, ends in self._tasks.items() if ends]:
            await asyncio.wait(running, timeout=_FINISH_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None], *, ends: bool) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks[task] = ends
        task.add_done_callback(self._tasks.pop)
        return task

    def _fail(self, request_id: int | str | None, error: Message) -> None:
        self._write({"jsonrpc": "2.0", "id": request_id, "error": error})

    async def _forward(self, message: Any) -> None:
        try:
            # Messages that follow `initialize` wait here until its session exists.
            async with self._handshake:
                if dig(message, "method") == "initialize":
                    self._write(await self._initialize_session(message))
                    return
            session = self._session_headers
            try:
                response = await self._post(message)
            except _Failure as failure:
                await self._recover(message, failure, session)
                response = await self._post(message)
            if response is not None:
                self._write(response)
        except _Failure as failure:
            for each in message if isinstance(message, list) and message else [message]:
                # Only a notification or a response goes unanswered.
                if _request_id(each) is not None or not isinstance(each, dict):
                    self._fail(_request_id(each), failure.error)

    async def _recover(self, message: Any, failure: _Failure, session: dict[str, str]) -> None:
        """Fix the cause of a refusal that came before anything ran, so that it can be retried.

        Otherwise raise it again.
        """
        if failure.status == 404 and _SESSION in session and not _revision(message):
            async with self._handshake:
                # Requests that are refused together share one new session.
                if self._session_headers is session:
                    await self._initialize_session(self._initialize)
                    await self._post({"jsonrpc": "2.0", "method": "notifications/initialized"})
        elif failure.error.get("code") == _HEADER_MISMATCH and dig(message, "method") == "tools/call":
            # The tool wants some of its arguments repeated as headers, and only its schema says which.
            params = {"_meta": dig(message, "params", "_meta")}
            listed = await self._post(message | {"method": "tools/list", "params": params})
            self._input_schemas = {tool["name"]: tool["inputSchema"] for tool in dig(listed, "result", "tools") or ()}
        else:
            raise failure

    async def _initialize_session(self, message: Message) -> Any:
        self._initialize = message
        response = await self._post(message)
        if version := dig(response, "result", "protocolVersion"):
            self._session_headers["mcp-protocol-version"] = version
            if self._notifications:
                self._notifications.cancel()
            self._notifications = self._spawn(self._relay_notifications(), ends=False)
        return response

    async def _post(self, message: Any) -> Any:
        """Send a message, and return its response if one is due.

        What the server sends first goes straight to the host.
        """
        initializing = dig(message, "method") == "initialize"
        headers = _POST | ({} if initializing else self._headers_for(message))
        async with self._exchange("POST", headers, msgspec.json.encode(message)) as response:
            if initializing:
                self._session_headers = {k: v for k, v in response.headers.items() if k == _SESSION}
            answer = None
            async for each in _messages(response):
                if dig(each, "method"):
                    self._write(each)
                else:
                    answer = each
        if answer is None and _request_id(message) is not None:
            problem = f"{self._endpoint} ended the request without an answer. A call may have run."
            raise _Failure({"code": _UNAVAILABLE, "message": problem})
        return answer

    def _headers_for(self, message: Any) -> dict[str, str]:
        if not (revision := _revision(message)):
            return self._session_headers
        from mcp.shared import inbound

        method, params = str(message.get("method")), message["params"]
        name = params.get("taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method))
        named = {"mcp-protocol-version": revision, "mcp-method": method, "mcp-name": name}
        headers = {k: inbound.encode_header_value(v) for k, v in named.items() if isinstance(v, str)}
        if method == "tools/call" and (schema := self._input_schemas.get(str(name))):
            headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params.get("arguments") or {})
        return headers

    async def _relay_notifications(self) -> None:
        """Hold the GET stream of the revisions with a handshake, and open it again whenever it ends."""
        failures = 0
        while True:
            try:
                async with self._exchange("GET", self._session_headers | {"accept": "text/event-stream"}) as response:
                    if failures:
                        # The list may have changed while nobody listened.
                        self._write({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
                    failures = 0
                    async for each in _messages(response):
                        self._write(each)
            except _Failure as failure:
                if failure.status == 405:
                    return
            await asyncio.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
            failures += 1

    @contextlib.asynccontextmanager
    async def _exchange(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        try:
            async with self._http.stream(method, self._endpoint.url, headers=headers, content=body) as response:
                if not response.is_success:
                    raise await self._refusal(response)
                yield response
        except httpx2.HTTPError as error:
            raise _Failure({"code": _UNAVAILABLE, "message": self._endpoint.why_failed(error)}) from None
        except (msgspec.DecodeError, UnicodeError):
            raise _Failure({"code": _UNAVAILABLE, "message": self._endpoint.why_refused(200)}) from None

    async def _refusal(self, response: httpx2.Response) -> _Failure:
        status = response.status_code
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            error = dig(msgspec.json.decode(await response.aread()), "error")
            if status != 401 and isinstance(dig(error, "code"), int):
                return _Failure(error, status)
        code = _UNAUTHORIZED if status == 401 else _UNAVAILABLE
        return _Failure({"code": code, "message": self._endpoint.why_refused(status)}, status)


async def _messages(response: httpx2.Response) -> AsyncIterator[Any]:
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        async for event in httpx2.EventSource(response, max_event_size=None):
            if event.data:
                yield msgspec.json.decode(event.data)
    elif body := await response.aread():
        yield msgspec.json.decode(body)


def _request_id(message: Any) -> int | str | None:
    found = dig(message, "id")
    return found if isinstance(found, int | str) and not {"result", "error"} & message.keys() else None


def _revision(message: Any) -> Any:
    """Return the revision that a message names for itself, as those from 2026-07-28 do."""
    return dig(message, "params", "_meta", _VERSION_KEY)
