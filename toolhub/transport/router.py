"""Routes the MCP endpoint ahead of Django, and runs the hub for as long as the server."""

import asyncio
import faulthandler
import gc
import multiprocessing
import os
import re
import signal
import threading
from typing import Any

from toolhub.calls.hub import Hub
from toolhub.calls.jobs import queue, recovery, workers
from toolhub.calls.worker import running_hub
from toolhub.guards.turns import Turns, current_turns
from toolhub.services.housekeeping import keep_house
from toolhub.services.refreshing import keep_refreshing
from toolhub.transport.allowances import Allowances
from toolhub.transport.asgi_types import Application, Receive, Scope, Send
from toolhub.transport.reply import Watch
from toolhub.transport.sse import Streams
from toolhub.transport.streamable import Exchange

EXIT_SECONDS = 10
_ENDPOINT = re.compile(r"/t/([^/]+)/mcp/?")
_OLDER_ENDPOINT = re.compile(r"/t/([^/]+)/(sse|messages)/?")


class Router:
    _hub: Hub
    _turns: Turns
    _allowances: Allowances
    _watch: Watch
    _streams: Streams

    def __init__(self, django: Application) -> None:
        self._django = django

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        elif match := _ENDPOINT.fullmatch(scope["path"]):
            current_turns.set(self._turns)
            await Exchange(self._hub, self._allowances, self._watch, scope, receive, send).serve(match[1])
        elif match := _OLDER_ENDPOINT.fullmatch(scope["path"]):
            current_turns.set(self._turns)
            await self._streams.serve(match[1], match[2], scope, receive, send)
        else:
            await self._django(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        self._turns = Turns()
        self._allowances = Allowances(self._turns)
        current_turns.set(self._turns)
        async with running_hub() as self._hub:
            self._watch = Watch(asyncio.get_running_loop())
            self._streams = Streams(self._hub, self._allowances, self._watch)
            self._hub.start_loop(keep_house)
            self._hub.start_loop(keep_refreshing, self._hub)
            self._hub.start_loop(recovery.keep_recovering, self._hub)
            if self._hub.bus.shared:
                queue.celery_app()
            else:
                self._hub.start_loop(workers.keep_announcing, self._hub)
            self._drain_on_signals()
            self._stop_with_parent()
            # What is loaded by now lives for ever; scanning it would stall calls for tens of milliseconds.
            gc.freeze()
            # The log's buffer alone would keep setting off collections at the default threshold.
            gc.set_threshold(50_000)
            await send({"type": "lifespan.startup.complete"})
            await receive()
        _exit_anyway_later()
        await send({"type": "lifespan.shutdown.complete"})

    def _drain_on_signals(self) -> None:
        """The server waits for open streams before it tells the application to stop, so they must end first."""
        for number in (signal.SIGINT, signal.SIGTERM):

            def handle(*details: Any, servers_own: Any = signal.getsignal(number)) -> None:  # noqa: B008
                self._watch.loop.call_soon_threadsafe(self._hub.begin_draining)
                servers_own(*details)

            signal.signal(number, handle)

    def _stop_with_parent(self) -> None:
        """One of several workers would otherwise go on holding the port after `serve` is killed."""
        if parent := multiprocessing.parent_process():

            def stop() -> None:
                self._watch.loop.remove_reader(parent.sentinel)
                signal.raise_signal(signal.SIGTERM)

            self._watch.loop.add_reader(parent.sentinel, stop)


def _exit_anyway_later() -> None:
    """Python waits for every thread as it exits, and one may hang on a database. This shows which."""

    def exit_now() -> None:
        faulthandler.dump_traceback()
        os._exit(1)

    timer = threading.Timer(EXIT_SECONDS, exit_now)
    timer.daemon = True
    timer.start()
