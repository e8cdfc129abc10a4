"""The ways in which `bench.stalls` loads a server. Each checks what it is answered, so that no case passes idly."""

import asyncio
import contextlib
import json
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import httptools

Load = Callable[["Client"], Awaitable[None]]
#: A message or batch, or a function that makes a new one each time.
Message = dict | list | Callable[[], dict | list]


def rpc(method: str, **params: object) -> dict:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call(tool: str, /, **arguments: object) -> dict:
    return rpc("tools/call", name=tool, arguments=arguments, _meta={"progressToken": 1})


@dataclass(frozen=True)
class Client:
    port: int
    tenant: str
    token: str
    seconds: float

    def request(self, message: Message | None, path: str = "mcp", *headers: str) -> bytes:
        """A POST of the message, or a GET without one. A path that starts with a slash is not the tenant's."""
        message = message() if callable(message) else message
        body = json.dumps(message, separators=(",", ":")).encode() if message else b""
        lines = [
            f"{'POST' if body else 'GET'} {path if path[0] == '/' else f'/t/{self.tenant}/{path}'} HTTP/1.1",
            "Host: 127.0.0.1",
            f"Authorization: Bearer {self.token}",
            "Content-Type: application/json",
            "Accept: application/json, text/event-stream",
            "MCP-Protocol-Version: 2025-03-26",
            f"Content-Length: {len(body)}",
            *headers,
        ]
        return "\r\n".join([*lines, "", ""]).encode() + body

    async def connect(self, sent: bytes = b"") -> "Connection":
        connection = Connection(*await asyncio.open_connection("127.0.0.1", self.port))
        connection.writer.write(sent)
        return connection

    async def repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        ends = time.monotonic() + self.seconds
        await step()
        while time.monotonic() < ends:
            await step()


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self._parser = httptools.HttpResponseParser(self)
        self._replies = 0

    def on_message_complete(self) -> None:
        self._replies += 1

    async def replies(self, count: int, expected: str) -> bytes:
        """Read this many replies, and check their start and end against the pattern."""
        start = end = b""
        self._replies = 0
        while self._replies < count and (data := await self.reader.read(2**18)):
            self._parser.feed_data(data)
            start, end = (start + data[:2000])[:2000], (end + data[-2000:])[-2000:]
        if not re.search(expected.encode(), start + end):
            raise RuntimeError(f"Expected {expected!r}, and got {start[:500]!r} ... {end[-200:]!r}")
        return start


def send(
    message: Message | None, expected: str, *, connections: int = 1, pipelined: int = 1, path: str = "mcp"
) -> Load:
    """Send a request again and again, on each connection."""

    async def load(client: Client) -> None:
        fixed = None if callable(message) else client.request(message, path)

        async def keep_sending() -> None:
            connection = await client.connect()

            async def step() -> None:
                connection.writer.write((fixed or client.request(message, path)) * pipelined)
                await connection.replies(pipelined, expected)

            await client.repeat(step)

        await asyncio.gather(*(keep_sending() for _ in range(connections)))

    return load


def together(*loads: Load) -> Load:
    async def load(client: Client) -> None:
        await asyncio.gather(*(each(client) for each in loads))

    return load


def abandon(message: Message, *, connections: int, after: float = 0) -> Load:
    """Send requests and never read. Hang up `after` so long and begin again, or else at the end."""

    async def load(client: Client) -> None:
        async def step() -> None:
            opened = [await client.connect(client.request(message)) for _ in range(connections)]
            await asyncio.sleep(after or client.seconds)
            for connection in opened:
                connection.writer.transport.abort()

        await client.repeat(step)

    return load


def cancel(message: Callable[[], dict], *, connections: int) -> Load:
    """Send requests in a session, and cancel them all a moment later."""

    async def load(client: Client) -> None:
        session, control = await _session(client), await client.connect()

        async def step() -> None:
            sent = [client.request(message() | {"id": number}, "mcp", session) for number in range(connections)]
            opened = [await client.connect(each) for each in sent]
            await asyncio.sleep(0.2)
            for number, connection in enumerate(opened):
                notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}}
                control.writer.write(client.request(notice, "mcp", session))
                await control.replies(1, "202 Accepted")
                connection.writer.close()

        await client.repeat(step)

    return load


def over_sse(message: dict, expected: str, *, count: int) -> Load:
    """Post many requests at once to one stream of the older transport. With nothing expected, never read it."""

    async def load(client: Client) -> None:
        stream, posts = await client.connect(client.request(None, "sse")), await client.connect()
        path = re.search(r"/t/\S+", (await stream.reader.readuntil(b"\n\n")).decode())[0]

        async def step() -> None:
            posts.writer.write(client.request(message, path) * count)
            await posts.replies(count, "202 Accepted")
            for _ in range(count if expected else 0):
                await stream.reader.readuntil(expected.encode())
            await asyncio.sleep(0 if expected else client.seconds)

        await client.repeat(step)

    return load


def streams(count: int, *, uri: str) -> Load:
    """Open many streams of one session, wake them all again and again by subscribing, and drop them all at once."""

    async def load(client: Client) -> None:
        session, opened = await _session(client), []
        for _ in range(count // 500):
            opened += [await client.connect(client.request(None, "mcp", session)) for _ in range(500)]
            for connection in opened[-500:]:
                await connection.reader.readuntil(b"keep-alive")
        control = await client.connect()

        async def step() -> None:
            for method in ("resources/subscribe", "resources/unsubscribe"):
                control.writer.write(client.request(rpc(method, uri=uri), "mcp", session))
                await control.replies(1, '"result"')

        await client.repeat(step)
        for connection in opened:
            connection.writer.transport.abort()
        await asyncio.sleep(2)

    return load


def unfinished(size: int, *, connections: int, path: str = "mcp") -> Load:
    """Send all but the last byte of a large body, on each connection."""

    async def load(client: Client) -> None:
        request = memoryview(client.request(call("hello", name="x" * size), path))[:-1]

        async def upload() -> None:
            connection = await client.connect()
            for start in range(0, len(request), 2**16):
                connection.writer.write(request[start : start + 2**16])
                await connection.writer.drain()
            await connection.reader.read()

        uploads = [asyncio.create_task(upload()) for _ in range(connections)]
        for ended in (await asyncio.wait(uploads, timeout=client.seconds))[0]:
            ended.result()

    return load


def raw(start: bytes, repeated: bytes) -> Load:
    """Write bytes as fast as the server takes them, and connect again whenever it hangs up."""

    async def load(client: Client) -> None:
        async def step() -> None:
            connection = await client.connect(start)
            with contextlib.suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(client.seconds):
                    while True:
                        connection.writer.write(repeated * (2**18 // len(repeated)))
                        await connection.writer.drain()
                        await asyncio.sleep(0)

        await client.repeat(step)

    return load


def strangers(*, connections: int, well_formed: bool = False) -> Load:
    """Send requests with no valid key. A well-formed key is a new one each time, and has to be looked up."""

    async def load(client: Client) -> None:
        async def keep_sending() -> None:
            connection = await client.connect()

            async def step() -> None:
                token = client.token[:-10] + secrets.token_hex(5) if well_formed else "none"
                connection.writer.write(Client(client.port, client.tenant, token, 0).request(call("ping")))
                await connection.replies(1, "401 Unauthorized")

            await client.repeat(step)

        await asyncio.gather(*(keep_sending() for _ in range(connections)))

    return load


async def _session(client: Client) -> str:
    hello = rpc("initialize", protocolVersion="2025-03-26", capabilities={}, clientInfo={"name": "a", "version": "1"})
    reply = await (await client.connect(client.request(hello))).replies(1, "serverInfo")
    return re.search(r"mcp-session-id: \S+", reply.decode())[0]
