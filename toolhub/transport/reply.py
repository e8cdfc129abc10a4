"""One HTTP response: plain JSON, unless something must reach the client before the result."""

import asyncio
from collections import deque
from collections.abc import Sequence

import msgspec

from toolhub.calls.bus import wait_for_event
from toolhub.contracts import JsonObject
from toolhub.transport.asgi_types import Receive, Send

KEEP_ALIVE_SECONDS = 15
WATCH_SECONDS = 0.05

KEEP_ALIVE = b": keep-alive\n\n"
_JSON = (b"content-type", b"application/json")
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]
#: A client that stops reading loses its oldest notifications, never the result.
_MAX_QUEUED = 10_000

HeaderList = Sequence[tuple[bytes, bytes]]


class Watch:
    """Gives the replies that linger their own tasks. Most end at once, and so never pay for any."""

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
            self.unattended.pop().attend()


class Reply:
    takes_json = True
    takes_stream = False
    #: The client left, and the request was cancelled for it.
    abandoned = False
    _request_task: asyncio.Task[object] | None = None
    _writer: asyncio.Task[None] | None = None
    _watcher: asyncio.Task[None] | None = None
    _streaming = False
    _ended = False

    def __init__(self, receive: Receive, send: Send, watch: Watch) -> None:
        self._receive = receive
        self._send = send
        self._watch = watch
        self._queue: deque[bytes] = deque(maxlen=_MAX_QUEUED)

    def begin(self, *, ends_with_client: bool) -> None:
        """The request is read, and work on it starts."""
        if ends_with_client:
            self._request_task = asyncio.current_task(self._watch.loop)
        self._watch.add(self)

    def open_stream(self) -> None:
        """Answer with a stream at once, before there is anything to say on it."""
        self._queue.append(KEEP_ALIVE)
        self.attend()

    def push(self, message: JsonObject) -> None:
        if self.takes_stream and not self._ended:
            self._queue.append(message_event(msgspec.json.encode(message)))
            self._watch.loop.call_soon_threadsafe(self.attend)

    def attend(self) -> None:
        if self._ended:
            return
        if self._writer is None:
            self._wake = asyncio.Event()
            self._writer = asyncio.create_task(self._keep_writing())
            if self._request_task:
                self._watcher = asyncio.create_task(self._cancel_on_disconnect(self._request_task))
        self._wake.set()

    def end(self) -> None:
        """Let the tasks go. `finish` does this itself."""
        self._ended = True
        self._watch.unattended.discard(self)
        if self._writer:
            self._wake.set()
        if self._watcher:
            self._watcher.cancel()

    async def finish(self, body: bytes, status: int = 200, headers: HeaderList = ()) -> None:
        self.end()
        if self._writer:
            await self._writer
        if self._streaming or self._queue or (status == 200 and not (self.takes_json and body)):
            if body:
                self._queue.append(message_event(body))
            await self._stream(headers, more=False)
            return
        headers = [(b"content-length", b"%d" % len(body)), *headers]
        if body:
            headers.append(_JSON)
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def _keep_writing(self) -> None:
        while self.takes_stream and not self._ended:
            if not await wait_for_event(self._wake, KEEP_ALIVE_SECONDS):
                self._queue.append(KEEP_ALIVE)
            self._wake.clear()
            if self._queue and not self._ended:
                await self._stream((), more=True)

    async def _stream(self, headers: HeaderList, *, more: bool) -> None:
        if not self._streaming:
            self._streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": [*STREAM_HEADERS, *headers]})
        body = b"".join([self._queue.popleft() for _ in range(len(self._queue))])
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    async def _cancel_on_disconnect(self, task: asyncio.Task[object]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.abandoned = True
        task.cancel()


def message_event(data: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % data
