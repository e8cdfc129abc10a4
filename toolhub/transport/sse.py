"""The HTTP+SSE transport of 2024-11-05: a stream at `/t/<tenant>/sse`, and POSTs to `/t/<tenant>/messages`.

The process that holds a stream answers its requests. A POST that lands elsewhere goes there over the bus.
"""

import asyncio
import re
import secrets
from typing import Any

import msgspec

from toolhub.calls.access import Caller
from toolhub.calls.bus import REDIS_SECONDS, wait_for_event
from toolhub.calls.hub import Hub
from toolhub.calls.identity import identify
from toolhub.calls.refusals import Unavailable
from toolhub.contracts.protocol import INVALID_REQUEST
from toolhub.transport import gate, incoming, open_streams
from toolhub.transport.asgi_types import Headers, Receive, Scope, Send
from toolhub.transport.conversation import Conversation
from toolhub.transport.dispatch import malformed
from toolhub.transport.messages import RpcError, as_rpc_error
from toolhub.transport.reply import KEEP_ALIVE, KEEP_ALIVE_SECONDS, STREAM_HEADERS, Reply, Watch, message_event
from toolhub.transport.streamable import headers_of

MAX_RUNNING = 1000
#: A stream is closed when its client leaves this much unread, since a result must not be dropped quietly.
MAX_UNREAD_BYTES = 64 * 2**20
_STREAM_ID = re.compile(r"(?:^|&)session_id=([^&]{1,100})")


class Streams:
    """The streams that this process holds."""

    def __init__(self, hub: Hub, watch: Watch) -> None:
        self._hub = hub
        self._watch = watch
        self._open: dict[str, Conversation] = {}

    async def serve(self, slug: str, place: str, scope: Scope, receive: Receive, send: Send) -> None:
        headers, reply = dict(scope["headers"]), Reply(receive, send, self._watch)
        try:
            gate.check_host_and_origin(headers)
            caller = await identify(self._hub, slug, gate.bearer_token(headers))
            if scope["method"] != ("GET" if place == "sse" else "POST"):
                problem = f"This is the older SSE transport. Streamable HTTP is at /t/{slug}/mcp."
                raise RpcError(INVALID_REQUEST, problem, status=405)
            if place == "messages":
                stream_id = found[1] if (found := _STREAM_ID.search(scope["query_string"].decode("latin-1"))) else ""
                await self._pass_on(_topic(caller, stream_id), await self._read(caller, headers, receive))
                await reply.finish(b"", 202)
            else:
                with open_streams.counted(self._hub, caller):
                    await self._hold(caller, receive, send)
        except gate.Disconnected:
            return
        except Exception as cause:
            error = as_rpc_error(cause)
            extra = (
                [(b"allow", b"GET" if place == "sse" else b"POST")] if error.status == 405 else headers_of(error, scope)
            )
            await reply.finish(msgspec.json.encode(error.response(None)), error.status, extra)

    async def _read(self, caller: Caller, headers: Headers, receive: Receive) -> Any:
        try:
            body = await gate.read_body(headers, receive)
        except RpcError as error:
            raise malformed(self._hub, caller, error) from None
        return incoming.decode(self._hub, caller, body)

    async def _pass_on(self, topic: str, message: Any) -> None:
        if conversation := self._open.get(topic):
            conversation.hear(message)
            return
        bus = self._hub.bus
        if bus.shared:
            receipt, taken = f"receipt:{secrets.token_hex(8)}", asyncio.Event()
            with bus.listening(receipt, lambda nothing: taken.set()):
                # As text, so that no message can be too deep for the batch that carries it.
                bus.relay(topic, [receipt, msgspec.json.encode(message).decode()])
                if await wait_for_event(taken, REDIS_SECONDS):
                    return
            if not bus.healthy:
                raise Unavailable("Another replica may hold this stream, and Redis is out of reach. Try again shortly.")
        raise RpcError(INVALID_REQUEST, "This key has no such stream open. Connect again.", status=404)

    async def _hold(self, caller: Caller, receive: Receive, send: Send) -> None:
        stream_id, bus = secrets.token_urlsafe(16), self._hub.bus
        topic, outbox = _topic(caller, stream_id), _Outbox(send)
        conversation = Conversation(
            self._hub, caller, lambda data: outbox.add(message_event(data)), max_running=MAX_RUNNING
        )

        def hear_relayed(relayed: list[str]) -> None:
            bus.relay(relayed[0])
            conversation.hear_line(relayed[1].encode())

        async def converse() -> None:
            await conversation.tell_of_changes()
            await conversation.finish()
            outbox.close()

        async def until_client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        outbox.add(f"event: endpoint\ndata: /t/{caller.tenant.slug}/messages?session_id={stream_id}\n\n".encode())
        self._open[topic] = conversation
        conversing = self._hub.spawn(converse())
        ends = [self._hub.spawn(each) for each in (outbox.keep_sending(), outbox.keep_alive(), until_client_leaves())]
        try:
            with bus.listening(topic, hear_relayed):
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._open[topic]
            for task in (conversing, *ends):
                task.cancel()
            conversation.abandon()


def _topic(caller: Caller, stream_id: str) -> str:
    """It names the caller, so a message URL is of no use with another key."""
    return f"sse:{caller.principal.id}:{stream_id}"


class _Outbox:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._unsent: list[bytes] = []
        self._size = 0
        self._wake = asyncio.Event()
        self._overflowed = asyncio.Event()
        self._open = True

    def add(self, event: bytes) -> None:
        if self._size > MAX_UNREAD_BYTES:
            self._overflowed.set()
        else:
            self._unsent.append(event)
            self._size += len(event)
            self._wake.set()

    def close(self) -> None:
        self._open = False
        self._wake.set()

    async def keep_alive(self) -> None:
        """Until the client leaves too much unread."""
        while not await wait_for_event(self._overflowed, KEEP_ALIVE_SECONDS):
            self.add(KEEP_ALIVE)

    async def keep_sending(self) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        more = True
        while more:
            await self._wake.wait()
            self._wake.clear()
            body, more = b"".join(self._unsent), self._open
            self._unsent, self._size = [], 0
            await self._send({"type": "http.response.body", "body": body, "more_body": more})
