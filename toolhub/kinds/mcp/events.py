"""Reads the body of a server's HTTP reply: events as they come, anything else whole."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable

from toolhub.guards.children.launching import MAX_LINE_BYTES
from toolhub.guards.outbound.exchange import Reply
from toolhub.kinds.mcp.failures import ConnectionLost
from toolhub.kinds.mcp.links import TOO_LARGE

#: A callback gets the reply's head, and an event's name and data.
EventCallback = Callable[[Reply, bytes, bytes], None]
#: A usual reply has no more lines than this, and is parsed as it arrives.
_LINES_AT_ONCE = 32
_PIECE_BYTES = 2**11
TOO_FAST = "The server sends events much faster than Toolhub can take them. It may have acted on the call."


class ReplyParser:
    """Parses a reply's body. One instance follows a stream across its resumptions."""

    def __init__(self, on_event: EventCallback) -> None:
        self.last_id = ""
        self.retry_seconds = 1.0
        self._on_event = on_event
        self.begin()

    def begin(self) -> None:
        #: The bytes received so far of a whole body, or of a stream's current line.
        self.rest = bytearray()
        self._data: list[bytes] = []
        self._name, self._id = b"", self.last_id
        self._size = 0
        self._after_return = False
        self._mark = BOM_UTF8

    def feed(self, head: Reply, chunk: bytes) -> None:
        if not is_stream(head):
            # A redirect's body is not part of the reply that follows it.
            return None if 300 <= head.status < 400 else self._keep(chunk)
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        for piece in chunk.splitlines(keepends=True):
            self._keep(piece)
            if piece.endswith((b"\n", b"\r")):
                line = bytes(self.rest).rstrip(b"\r\n").removeprefix(self._mark)
                self.rest.clear()
                self._mark = b""
                self._take(head, line)
        return None

    def _keep(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size > MAX_LINE_BYTES:
            raise ConnectionLost(TOO_LARGE)
        self.rest += piece

    def _take(self, head: Reply, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            name, data = self._name or b"message", b"\n".join(self._data)
            self._name, self._data, self._size, self.last_id = b"", [], 0, self._id
            if data:
                self._on_event(head, name, data)
        elif field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value
        elif field == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit():
            self.retry_seconds = max(float(value) / 1000, 0.05)
        elif not field and not self._data:
            # Comments keep a quiet stream alive, for any length of time.
            self._size = 0


class PacedBody:
    """Feeds a Body from a buffer, a piece at a time, so that a flood of events cannot hold the event loop."""

    def __init__(self, body: ReplyParser, pace: Callable[[], Awaitable[None]]) -> None:
        self._body = body
        self._pace = pace
        self._lines = 0
        self._unparsed = bytearray()
        self._parsing: asyncio.Task[None] | None = None
        self._failure: ConnectionLost | None = None

    def feed(self, head: Reply, chunk: bytes) -> None:
        if self._lines <= _LINES_AT_ONCE and is_stream(head):
            self._lines += chunk.count(b"\n") + chunk.count(b"\r")
        if self._lines <= _LINES_AT_ONCE:
            self._body.feed(head, chunk)
            return
        if len(self._unparsed) > MAX_LINE_BYTES:
            self._unparsed.clear()
            self._failure = ConnectionLost(TOO_FAST)
        if self._failure:
            raise self._failure
        self._unparsed += chunk
        self._parsing = self._parsing or asyncio.create_task(self._parse(head))

    async def finish(self) -> None:
        """Wait until all that came is parsed."""
        if self._parsing:
            await self._parsing
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        if self._parsing:
            self._parsing.cancel()

    async def _parse(self, head: Reply) -> None:
        try:
            while self._unparsed:
                await self._pace()
                piece = bytes(self._unparsed[:_PIECE_BYTES])
                del self._unparsed[:_PIECE_BYTES]
                self._body.feed(head, piece)
        except ConnectionLost as error:
            self._failure = error
        finally:
            self._parsing = None


def is_stream(head: Reply) -> bool:
    return head.status == 200 and head.headers.get(b"content-type", b"").lower().startswith(b"text/event-stream")
