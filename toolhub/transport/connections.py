"""uvicorn's HTTP connection, with the limits that it lacks: it keeps headers of any size, and waits for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD_BYTES = 64 * 2**10
#: A request that makes no headway between two looks loses its connection.
LOOK_SECONDS = 30


class Connection(HttpToolsProtocol):
    #: Bytes since the last whole head or piece of a body.
    _unparsed = 0
    _stalled = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._next_look = self.loop.call_later(LOOK_SECONDS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        HttpToolsProtocol.data_received(self, data)
        if self._unparsed > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are larger than {MAX_HEAD_BYTES // 2**10} KiB.")

    def on_headers_complete(self) -> None:
        self._unparsed, self._stalled = 0, False
        HttpToolsProtocol.on_headers_complete(self)
        if self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _HeadWithBody(self.cycle)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        # The rest of a body that was refused is no headway.
        self._stalled &= self.cycle.response_complete
        HttpToolsProtocol.on_body(self, body)

    def _look(self) -> None:
        answering = self.cycle is not None and not (self.cycle.more_body or self.cycle.response_complete)
        # While it is idle after a response, uvicorn's own timer runs.
        if answering or self.pipeline or self.timeout_keep_alive_task:
            self._stalled = False
        elif self._stalled:
            self.transport.close()
        else:
            self._stalled = True
        self._next_look = self.loop.call_later(LOOK_SECONDS, self._look)


class _HeadWithBody:
    """Sends a response's head with the start of its body. A packet of its own would add a tenth to a call's cost."""

    __slots__ = ("_cycle", "_head", "_transport")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._transport = cycle.transport
        self._head = b""

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.writelines((self._head, data))
        else:
            self._head = data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
