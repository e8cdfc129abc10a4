"""Routes the MCP endpoint ahead of Django."""

import asyncio
import re

from toolhub.guards.fairness.turns import Turns, current_turns
from toolhub.runtime.hub import Hub
from toolhub.transport.allowances import Allowances
from toolhub.transport.http.reply import SlowReplies
from toolhub.transport.http.sse import SseStreams
from toolhub.transport.http.streamable import HttpExchange
from toolhub.transport.lifespan import serving_hub
from toolhub.transport.protocol.asgi_types import Application, Receive, Scope, Send

_ENDPOINT = re.compile(r"/t/([^/]+)/mcp/?")
_OLDER_ENDPOINT = re.compile(r"/t/([^/]+)/(sse|messages)/?")


class Router:
    _hub: Hub
    _turns: Turns
    _allowances: Allowances
    _slow_replies: SlowReplies
    _streams: SseStreams

    def __init__(self, django: Application) -> None:
        self._django = django

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
        elif match := _ENDPOINT.fullmatch(scope["path"]):
            current_turns.set(self._turns)
            await HttpExchange(self._hub, self._allowances, self._slow_replies, scope, receive, send).serve(match[1])
        elif match := _OLDER_ENDPOINT.fullmatch(scope["path"]):
            current_turns.set(self._turns)
            await self._streams.serve(match[1], match[2], scope, receive, send)
        else:
            await self._django(scope, receive, send)

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        self._turns = Turns()
        self._allowances = Allowances(self._turns)
        current_turns.set(self._turns)
        async with serving_hub() as self._hub:
            self._slow_replies = SlowReplies(asyncio.get_running_loop())
            self._streams = SseStreams(self._hub, self._allowances, self._slow_replies)
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})
