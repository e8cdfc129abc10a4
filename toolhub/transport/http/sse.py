"""The HTTP+SSE transport of 2024-11-05: a stream at `/t/<tenant>/sse`, and POSTs to `/t/<tenant>/messages`.

The process that holds a stream handles its requests. A POST that lands elsewhere goes there over the bus.
"""

import asyncio
import re
import secrets
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec

from toolhub.calls.identity import identify
from toolhub.contracts.protocol import INVALID_REQUEST
from toolhub.runtime.access import Caller
from toolhub.runtime.bus import REDIS_SECONDS, wait_for_event
from toolhub.runtime.errors import Unavailable
from toolhub.runtime.hub import Hub
from toolhub.transport import open_streams
from toolhub.transport.allowances import Allowance, Allowances
from toolhub.transport.conversation import Conversation
from toolhub.transport.http import intake, request_checks
from toolhub.transport.http.reply import (
    EVENT_END,
    EVENT_START,
    KEEP_ALIVE,
    KEEP_ALIVE_SECONDS,
    STREAM_HEADERS,
    Reply,
    SlowReplies,
    send_all,
)
from toolhub.transport.http.streamable import headers_of
from toolhub.transport.outbox import Outbox
from toolhub.transport.protocol.asgi_types import Receive, Scope, Send
from toolhub.transport.protocol.messages import RpcError, as_rpc_error

MAX_RUNNING = 1000
_STREAM_ID = re.compile(r"(?:^|&)session_id=([^&]{1,100})")


class SseStreams:
    """The streams that this process holds."""

    def __init__(self, hub: Hub, allowances: Allowances, slow_replies: SlowReplies) -> None:
        self._hub = hub
        self._allowances = allowances
        self._slow_replies = slow_replies
        self._open: dict[str, Conversation] = {}

    async def serve(self, slug: str, place: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers, reply = dict(scope["headers"]), Reply(receive, send, self._slow_replies, self._allowances[0])
        try:
            request_checks.check_host_and_origin(headers)
            caller = await identify(self._hub, slug, request_checks.bearer_token(headers))
            allowance = reply.allowance = self._allowances[caller.tenant.id]
            if scope["method"] != ("GET" if place == "sse" else "POST"):
                problem = f"This is the older SSE transport. Streamable HTTP is at /t/{slug}/mcp."
                raise RpcError(INVALID_REQUEST, problem, status=405)
            if place == "messages":
                stream_id = found[1] if (found := _STREAM_ID.search(scope["query_string"].decode("latin-1"))) else ""
                message, weight = await intake.read_message(self._hub, caller, allowance, headers, receive)
                answering = None
                try:
                    answering = await self._pass_on(_topic(caller, stream_id), message)
                finally:
                    if answering:
                        answering.add_done_callback(lambda task: allowance.running.give_back(weight))
                    else:
                        allowance.running.give_back(weight)
                await reply.finish(b"", 202)
            else:
                await allowance.share.turn()
                with open_streams.counted(self._hub, caller):
                    await self._hold(caller, allowance, receive, send)
        except intake.Disconnected:
            return
        except Exception as cause:
            error = as_rpc_error(cause)
            extra = (
                [(b"allow", b"GET" if place == "sse" else b"POST")] if error.status == 405 else headers_of(error, scope)
            )
            await reply.allowance.share.turn()
            await reply.finish(msgspec.json.encode(error.response(None)), error.status, extra)
        finally:
            reply.close()

    async def _pass_on(self, topic: str, message: Any) -> asyncio.Task[None] | None:
        """The task that handles the message, if there is one in this process."""
        if conversation := self._open.get(topic):
            return conversation.receive_message(message)
        bus = self._hub.bus
        if bus.shared:
            receipt, taken = f"receipt:{secrets.token_hex(8)}", asyncio.Event()
            with bus.listening(receipt, lambda nothing: taken.set()):
                # The message goes as text, so that it cannot nest too deeply for the batch that carries it.
                bus.relay(topic, [receipt, msgspec.json.encode(message).decode()])
                if await wait_for_event(taken, REDIS_SECONDS):
                    return None
            if not bus.healthy:
                raise Unavailable("Another replica may hold this stream, and Redis is out of reach. Try again shortly.")
        raise RpcError(INVALID_REQUEST, "This key has no such stream open. Connect again.", status=404)

    async def _hold(self, caller: Caller, allowance: Allowance, receive: Receive, send: Send) -> None:
        stream_id, bus = secrets.token_urlsafe(16), self._hub.bus
        topic, writer = _topic(caller, stream_id), _Writer(send, allowance)
        conversation = Conversation(
            self._hub, caller, allowance, lambda data: writer.add(EVENT_START, data, EVENT_END), max_running=MAX_RUNNING
        )

        def on_relayed(relayed: list[str]) -> None:
            bus.relay(relayed[0])
            conversation.receive_line(relayed[1].encode())

        async def converse() -> None:
            await conversation.notify_of_changes()
            await conversation.finish()
            writer.finish()

        async def until_client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            await allowance.share.turn()

        writer.add(f"event: endpoint\ndata: /t/{caller.tenant.slug}/messages?session_id={stream_id}\n\n".encode())
        self._open[topic] = conversation
        conversing = self._hub.spawn(converse())
        ends = [
            self._hub.spawn(each) for each in (writer.keep_sending(), writer.keep_queueing(), until_client_leaves())
        ]
        try:
            with bus.listening(topic, on_relayed):
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._open[topic]
            for task in (conversing, *ends):
                task.cancel()
            conversation.abandon()
            writer.close()


def _topic(caller: Caller, stream_id: str) -> str:
    """Return a stream's topic. It names the caller, so a message URL is of no use with another key."""
    return f"sse:{caller.principal.id}:{stream_id}"


class _Writer:
    """Writes a stream's events. The stream ends when one finds no room, since a result must not vanish quietly."""

    def __init__(self, send: Send, allowance: Allowance) -> None:
        self._send = send
        self._share = allowance.share
        self._outbox = Outbox(allowance.backlog)
        #: What is on its way into the outbox. None ends the stream.
        self._added: deque[bytes | None] = deque()
        self._was_added = asyncio.Event()
        self._wake = asyncio.Event()
        self._finished = False

    def add(self, *parts: bytes | None) -> None:
        self._added.extend(parts)
        self._was_added.set()

    def finish(self) -> None:
        """End the stream once all that was added is sent."""
        self.add(None)

    def close(self) -> None:
        self._added.clear()
        self._outbox.clear()

    async def keep_queueing(self) -> None:
        """Move events into the outbox, and keep-alives when there are none, until one finds no room."""
        with suppress(RpcError):
            while True:
                if not await wait_for_event(self._was_added, KEEP_ALIVE_SECONDS):
                    self.add(KEEP_ALIVE)
                self._was_added.clear()
                while self._added and not self._finished:
                    self._finished = self._added[0] is None
                    await self._outbox.add_large(self._added.popleft() or b"")
                    self._wake.set()

    async def keep_sending(self) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        last = False
        while not last:
            await self._wake.wait()
            self._wake.clear()
            last = self._finished
            await send_all(self._outbox, self._send, self._share, last=last)
