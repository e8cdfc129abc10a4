"""One HTTP response: plain JSON, unless something must reach the client before the result."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from toolhub.contracts import JsonObject
from toolhub.guards.fairness.turns import Share
from toolhub.runtime.bus import wait_for_event
from toolhub.transport.allowances import Allowance
from toolhub.transport.outbox import Outbox
from toolhub.transport.protocol.asgi_types import Receive, Send
from toolhub.transport.protocol.messages import RpcError

KEEP_ALIVE_SECONDS = 15
WATCH_SECONDS = 0.05

KEEP_ALIVE = b": keep-alive\n\n"
EVENT_START, EVENT_END = b"event: message\ndata: ", b"\n\n"
_JSON = (b"content-type", b"application/json")
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
#: A client that leaves this much unread loses further notifications, but not the result.
MAX_UNREAD_NOTIFICATIONS = 16 * 2**20
#: A body up to this size goes straight to its connection.
_SMALL_BYTES = 2**16

HeaderList = Sequence[tuple[bytes, bytes]]


class SlowReplies:
    """Starts the keep-alive and disconnect tasks of slow replies. Most replies end at once, and never need them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.unattended: set[Reply] = set()
        self._armed = False

    def add(self, reply: "Reply") -> None:
        self.unattended.add(reply)
        if not self._armed:
            self._armed = True
            self.loop.call_later(WATCH_SECONDS, self._attend_all)

    def _attend_all(self) -> None:
        self._armed = False
        while self.unattended:
            reply = self.unattended.pop()
            reply.allowance.share.call_in_turn(reply.attend)


class Reply:
    takes_json = True
    takes_stream = False
    #: This is set when the client has left, and the request was cancelled because of that.
    abandoned = False
    _request_task: asyncio.Task[object] | None = None
    _writer: asyncio.Task[None] | None = None
    _watcher: asyncio.Task[None] | None = None
    _outbox: Outbox | None = None
    _streaming = False
    _ended = False

    def __init__(self, receive: Receive, send: Send, slow_replies: SlowReplies, allowance: Allowance) -> None:
        #: It is the strangers' until the caller is known.
        self.allowance = allowance
        self._receive = receive
        self._send = send
        self._slow_replies = slow_replies
        #: Events on their way to the outbox, from any thread, each with whether it may be dropped.
        self._pushed: deque[tuple[bytes, bool]] = deque()

    def begin(self, *, ends_with_client: bool) -> None:
        """Note that the request has been read, and that work on it starts."""
        if ends_with_client:
            self._request_task = asyncio.current_task(self._slow_replies.loop)
        self._slow_replies.add(self)

    def open_stream(self) -> None:
        """Answer with a stream at once, before there is anything to say on it."""
        self._pushed.append((KEEP_ALIVE, True))
        self.attend()

    def push(self, message: JsonObject) -> None:
        if self.takes_stream and not self._ended:
            self._pushed.append((EVENT_START + msgspec.json.encode(message) + EVENT_END, "id" not in message))
            self._slow_replies.loop.call_soon_threadsafe(self.attend)

    def attend(self) -> None:
        if self._ended:
            return
        self._queue_pushed()
        if self._writer is None:
            self._wake = asyncio.Event()
            self._writer = asyncio.create_task(self._keep_writing())
            if self._request_task:
                self._watcher = asyncio.create_task(self._cancel_on_disconnect(self._request_task))
        self._wake.set()

    def close(self) -> None:
        """Free what the reply holds, whether or not it was finished."""
        if not self._ended:
            self._end()
        if self._outbox:
            self._outbox.clear()

    async def finish(self, body: bytes, status: int = 200, headers: HeaderList = ()) -> None:
        """Raises RpcError, before any of it is sent, when there is no room for the body."""
        self._end()
        if len(body) <= _SMALL_BYTES and not self._is_stream(len(body), status):
            await self._send(_head(len(body), status, headers))
            await self._send({"type": "http.response.body", "body": body})
            return
        with Outbox(self.allowance.backlog) as outbox:
            await outbox.add_large(body)
            del body
            await self.finish_from(outbox, status, headers)

    async def finish_from(self, body: Outbox, status: int, headers: HeaderList = ()) -> None:
        """Send a body from where it waits, a piece at a time."""
        self._end()
        send, share = self._send, self.allowance.share
        if self._writer:
            await self._writer
        if not self._is_stream(body.size, status):
            await send(_head(body.size, status, headers))
            await send_all(body, send, share, last=True)
            return
        await self._start_stream(headers)
        self._queue_pushed()
        if self._outbox:
            await send_all(self._outbox, send, share, last=False)
        if has_event := bool(body.size):
            await send({"type": "http.response.body", "body": EVENT_START, "more_body": True})
            await send_all(body, send, share, last=False)
        await send({"type": "http.response.body", "body": EVENT_END * has_event})

    def _is_stream(self, size: int, status: int) -> bool:
        return bool(self._outbox or self._pushed) or (status == 200 and not (self.takes_json and size))

    def _end(self) -> None:
        self._ended = True
        self._slow_replies.unattended.discard(self)
        if self._writer:
            self._wake.set()
        if self._watcher:
            self._watcher.cancel()

    def _queue(self, data: bytes) -> None:
        outbox = self._outbox or Outbox(self.allowance.backlog)
        outbox.add(data)
        self._outbox = outbox

    def _queue_pushed(self) -> None:
        while self._pushed:
            event, droppable = self._pushed.popleft()
            if not (droppable and self._outbox and self._outbox.size > MAX_UNREAD_NOTIFICATIONS):
                with suppress(RpcError):
                    self._queue(event)

    async def _keep_writing(self) -> None:
        while self.takes_stream and not self._ended:
            if not await wait_for_event(self._wake, KEEP_ALIVE_SECONDS):
                self._pushed.append((KEEP_ALIVE, True))
                self._queue_pushed()
            self._wake.clear()
            if self._outbox and self._outbox.size and not self._ended:
                await self._start_stream(())
                await send_all(self._outbox, self._send, self.allowance.share, last=False)

    async def _start_stream(self, headers: HeaderList) -> None:
        if not self._streaming:
            self._streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": [*STREAM_HEADERS, *headers]})

    async def _cancel_on_disconnect(self, task: asyncio.Task[object]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        await self.allowance.share.turn()
        self.abandoned = True
        task.cancel()


async def send_all(outbox: Outbox, send: Send, share: Share, *, last: bool) -> None:
    """Empty the outbox, as fast as the client reads and the tenant's turns allow. With `last`, end the response."""
    while True:
        if share.must_wait():
            await share.turn()
        piece = outbox.take()
        more = bool(outbox.size)
        await send({"type": "http.response.body", "body": piece, "more_body": more or not last})
        if not more:
            return


def _head(size: int, status: int, headers: HeaderList) -> JsonObject:
    headers = [(b"content-length", b"%d" % size), *headers]
    if size:
        headers.append(_JSON)
    return {"type": "http.response.start", "status": status, "headers": headers}
