"""One HTTP/1.1 connection. It writes a request, and collects the reply that llhttp parses.

Clients built on reqwest collapse and re-encode paths, and refuse a self-signed certificate that an admin has trusted.
aiohttp keeps every promise of the guard, but makes a whole call cost about half as much again.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import httptools

from toolhub.contracts import ServiceFailure, ToolError
from toolhub.guards.outbound.throttle import Throttle

#: This much is allowed for the head and for chunk sizes, on top of the limit on the body.
_FRAMING_BYTES = 256 * 1024
#: Parsing fewer bytes than this is too quick to be worth timing.
_TIMED_BYTES = 2048
#: Repeated lines of these headers are joined into one list (RFC 9110, 5.3). For any other, the last line counts.
_LISTS = (b"www-authenticate", b"content-encoding", b"link")
#: A longer list starts afresh, since each line that is added copies it.
_MAX_LIST_BYTES = 16 * 1024


class ConnectionDropped(ServiceFailure):
    """The connection ended before the reply did, so the request may or may not have been carried out."""


@dataclass(slots=True)
class Reply:
    status: int
    #: The names are in lower case.
    headers: dict[bytes, bytes]
    body: bytes

    def header(self, name: str) -> str:
        """Return a header's value by its lower-case name, or an empty text."""
        return self.headers.get(name.encode(), b"").decode("latin-1").replace("\0", " ").strip()


#: A listener gets a reply's head with each piece of its body, and may raise ToolError.
Listener = Callable[[Reply, bytes], None]


def too_large(max_bytes: int) -> ToolError:
    return ToolError(
        f"The service's reply is larger than {max_bytes:,} bytes. Ask for less, or have an admin raise max_reply_bytes."
    )


class HttpConnection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, max_bytes: int, throttle: Throttle) -> None:
        self.reusable = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._max_bytes = max_bytes
        self._throttle = throttle
        self._parser = httptools.HttpResponseParser(self)
        # Small devices end lines with LF alone, which RFC 9112 lets a client accept. It must also accept folded
        # headers.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True, lenient_headers=True)
        self._waiter: asyncio.Future[Reply] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._body = bytearray()
        self._received = 0
        self._listener: Listener | None = None
        self._head_only = self._in_body = self._closed = False

    def send(self, request: bytes, head_only: bool, listener: Listener | None = None) -> "asyncio.Future[Reply]":
        """A `listener` takes the body as it comes, and sets its own limit."""
        self._listener = listener
        self._waiter = waiter = self._loop.create_future()
        self.reusable, self._head_only, self._received = False, head_only, 0
        if self._closed:
            self.connection_lost(None)
        else:
            self._transport.write(request)
        return waiter

    def close(self) -> None:
        self.reusable, self._closed = False, True
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._throttle.transports.add(self._transport)

    def data_received(self, data: bytes) -> None:
        if len(data) < _TIMED_BYTES:
            return self._parse(data)
        began = time.thread_time()
        self._parse(data)
        return self._throttle.charge(time.thread_time() - began)

    def _parse(self, data: bytes) -> None:
        self._received += len(data)
        try:
            if self._received > 2 * self._max_bytes + _FRAMING_BYTES:
                self._fail(too_large(self._max_bytes))
            else:
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(
                ServiceFailure("The service's reply is not valid HTTP. Check the scheme and port of its address.")
            )
        if len(self._body) > self._max_bytes:
            self._fail(too_large(self._max_bytes))
        elif self._waiter and not self._in_body and self._received > _FRAMING_BYTES:
            self._fail(ServiceFailure(f"The service's headers are larger than {_FRAMING_BYTES:,} bytes."))

    def eof_received(self) -> None:
        self.reusable = False

    def connection_lost(self, error: Exception | None) -> None:
        self._throttle.transports.discard(self._transport)
        framed = b"content-length" in self._headers or b"transfer-encoding" in self._headers
        if self._in_body and not framed and error is None:
            self._finish(keep=False)
        else:
            message = "The service closed the connection before it had answered. It may have acted on the request."
            self._fail(ConnectionDropped(message))

    def on_message_begin(self) -> None:
        # An unsolicited reply must never be taken for the answer to the next request.
        if self._waiter is None:
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        # A trailer must not change how the body before it is read.
        if not self._in_body:
            name = name.lower()
            if name in _LISTS and name in self._headers and len(self._headers[name]) < _MAX_LIST_BYTES:
                value = b"%b, %b" % (self._headers[name], value)
            self._headers[name] = value

    def on_headers_complete(self) -> None:
        self._in_body = self._parser.get_status_code() >= 200
        if self._head_only and self._in_body:
            # The parser cannot be told that no body follows, so the connection cannot be reused.
            self._finish(keep=False)

    def on_body(self, chunk: bytes) -> None:
        if self._listener is None:
            self._body += chunk
        elif self._waiter:
            self._received = 0
            try:
                self._listener(Reply(self._parser.get_status_code(), self._headers, b""), chunk)
            except ToolError as error:
                self._fail(error)

    def on_message_complete(self) -> None:
        if self._in_body:
            self._finish(keep=self._parser.should_keep_alive() and not self._transport.get_write_buffer_size())
        else:
            self._headers = {}

    def _finish(self, keep: bool) -> None:
        reply = Reply(self._parser.get_status_code(), self._headers, bytes(self._body))
        self._headers, self._body, self._in_body, self._listener = {}, bytearray(), False, None
        if len(reply.body) > self._max_bytes:
            return self._fail(too_large(self._max_bytes))
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(reply)
            self.reusable = keep and not self._closed
        return None

    def _fail(self, error: ToolError) -> None:
        waiter, self._waiter = self._waiter, None
        # The parser refers back to this connection, so what it holds would stay until the next garbage collection.
        self._headers, self._body, self._in_body = {}, bytearray(), False
        self.close()
        if waiter and not waiter.done():
            waiter.set_exception(error)
