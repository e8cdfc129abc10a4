"""The HTTP client. It pools connections to checked addresses, limits time and size, and keeps no cookies."""

import asyncio
import contextlib
import functools
import gzip
import io
import re
import ssl
import string
import time
import zlib
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from yarl import URL

from toolhub import __version__
from toolhub.contracts import ServiceFailure, ToolError
from toolhub.guards.fairness.threads import current_lane, using
from toolhub.guards.outbound.addresses import connect
from toolhub.guards.outbound.exchange import ConnectionDropped, HttpConnection, Listener, Reply, too_large
from toolhub.guards.outbound.settings import CONTROL_CHARACTER, HttpConfig, is_settable_header
from toolhub.guards.outbound.throttle import Throttle
from toolhub.guards.outbound.tls import tls_context
from toolhub.wording import quoted

MAX_CONNECTIONS = 100
MAX_REDIRECTS = 5
_UNPACKED_AT_ONCE = 2**18
#: Firewalls drop idle connections silently, so older ones are not reused.
_IDLE_SECONDS = 30
#: A request that cannot be retried needs a fresher connection, since uvicorn and Node close idle ones after five
#: seconds.
_ONCE_IDLE_SECONDS = 4
#: A body that is larger than this, before or after, is unpacked in a thread.
_INLINE_BYTES = 64 * 1024
#: These are the pauses before each retry, when the service names none.
_PAUSES = (0.1, 0.5)
_LONGEST_PAUSE = 2
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_TRANSIENT_STATUSES = frozenset({429, 502, 503, 504})
_REQUEST_LINE = re.compile(r"[A-Z]+ /[!-~]*")
_USUAL_HEADERS = {"user-agent": f"Toolhub/{__version__}", "accept": "*/*"}


class Origin(NamedTuple):
    secure: bool
    host: str
    port: int
    #: The host and port, as the Host header gives them.
    authority: str

    @classmethod
    def of(cls, url: URL) -> "Origin":
        if url.scheme not in ("http", "https") or not (url.raw_host and url.port and url.host_port_subcomponent):
            raise ValueError("not an http or https URL")
        return cls(url.scheme == "https", url.raw_host, url.port, url.host_port_subcomponent)


class HttpClient:
    """One source's connections, for one tenant. Every failure is a ToolError that holds no path or header."""

    def __init__(self, config: HttpConfig, *, follow_redirects: bool = True) -> None:
        self._config = config
        self._redirects = _REDIRECTS if follow_redirects else frozenset()
        self._idle: dict[Origin, deque[HttpConnection]] = {}
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._throttle = Throttle()
        #: The client keeps its own, since other tenants' certificates can push it out of the shared cache.
        self._tls: ssl.SSLContext | None = None
        self._header_lines = functools.lru_cache(maxsize=4)(_header_lines)

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        repeatable: bool = False,
    ) -> Reply:
        """Send a request, and return the reply whatever its status. Only a `repeatable` request is ever retried."""
        try:
            parsed = URL(url)
            origin = Origin.of(parsed)
        except ValueError:
            raise ToolError("The address is not a whole URL that starts with https:// or http://.") from None
        return await self.send(method, origin, parsed.raw_path_qs, headers or {}, body, repeatable)

    async def send(
        self, method: str, origin: Origin, target: str, headers: Mapping[str, str], body: bytes | None, repeatable: bool
    ) -> Reply:
        """Like `request`, but for a path and query that are already percent-encoded. They are sent unchanged."""
        # A 303 says that the request was carried out, so a failure after it must not invite a retry.
        done = None
        try:
            async with asyncio.timeout(self._config.timeout_seconds):
                for _ in range(MAX_REDIRECTS + 1):
                    request = _encoded(method, target, self._header_lines(origin.authority, *headers.items()), body)
                    reply = await self._exchange_with_retries(origin, request, method == "HEAD", repeatable)
                    if reply.status not in self._redirects or b"location" not in reply.headers:
                        return done if done and reply.status >= 400 else reply
                    if reply.status == 303 and method != "HEAD":
                        done = done if method == "GET" else reply
                        method, body = "GET", None
                        headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
                    elif reply.status < 303 and method not in ("GET", "HEAD"):
                        # A 301 or 302 may mean "done, see there" or "not done, ask there", so the caller gets it
                        # unfollowed.
                        return reply
                    next_origin, target = _redirected(origin, target, reply.header("location"))
                    if next_origin != origin:
                        if method not in ("GET", "HEAD") or body:
                            return reply
                        origin, headers = next_origin, {}
        except TimeoutError:
            waited = f"The service did not answer within {self._config.timeout_seconds:g} seconds."
            raise ServiceFailure(waited if repeatable else f"{waited} It may have acted on the request.") from None
        except ToolError:
            if not done:
                raise
        if done:
            return done
        raise ServiceFailure(f"The service redirected more than {MAX_REDIRECTS} times. Check the source's address.")

    async def stream(
        self, method: str, origin: Origin, target: str, headers: Mapping[str, str], body: bytes | None, to: Listener
    ) -> Reply:
        """Like `send`, but the body goes to a listener as it arrives, and redirects stay within the origin.

        A stream may last for hours and wait on another request, so the caller limits their time and number.
        """
        lines = self._header_lines(origin.authority, *headers.items(), encoding="identity")
        for _ in range(MAX_REDIRECTS + 1):
            request = _encoded(method, target, lines, body)
            connection = self._take_idle(origin, _ONCE_IDLE_SECONDS) or await self._open(origin)
            try:
                reply = await connection.send(request, False, to)
            finally:
                self._put_idle(origin, connection)
            if reply.status not in (self._redirects if method == "GET" else (307, 308)):
                break
            next_origin, target = _redirected(origin, target, reply.header("location"))
            if next_origin != origin:
                break
        return reply

    async def reach(self, origin: Origin) -> None:
        """Connect, and send nothing."""
        try:
            async with asyncio.timeout(self._config.timeout_seconds):
                (await self._open(origin)).close()
        except TimeoutError:
            raise ServiceFailure(f"Could not connect to {quoted(origin.host)} in time.") from None

    def close(self) -> None:
        while self._idle:
            for connection in self._idle.popitem()[1]:
                connection.close()

    async def _exchange_with_retries(self, origin: Origin, request: bytes, head_only: bool, repeatable: bool) -> Reply:
        for pause in _PAUSES if repeatable else ():
            try:
                reply = await self._exchange(origin, request, head_only, _IDLE_SECONDS)
            except ConnectionDropped:
                continue
            if reply.status not in _TRANSIENT_STATUSES:
                return reply
            if asked := reply.header("retry-after"):
                if not re.fullmatch("[0-9]{1,9}", asked) or int(asked) > _LONGEST_PAUSE:
                    return reply
                pause = int(asked)
            await asyncio.sleep(pause)
        return await self._exchange(origin, request, head_only, _ONCE_IDLE_SECONDS)

    async def _exchange(self, origin: Origin, request: bytes, head_only: bool, idle_seconds: float) -> Reply:
        async with self._slots:
            connection = self._take_idle(origin, idle_seconds) or await self._open(origin)
            try:
                reply = await connection.send(request, head_only)
            finally:
                self._put_idle(origin, connection)
        if reply.body and b"content-encoding" in reply.headers:
            reply.body = await _unpacked(reply, self._config.max_reply_bytes)
        return reply

    def _take_idle(self, origin: Origin, seconds: float) -> HttpConnection | None:
        idle = self._idle.get(origin)
        while idle:
            connection = idle.pop()
            if connection.reusable and time.monotonic() - connection.idle_since < seconds:
                return connection
            connection.close()
        return None

    def _put_idle(self, origin: Origin, connection: HttpConnection) -> None:
        if not connection.reusable:
            connection.close()
            return
        if origin not in self._idle:
            # Redirects can name any number of origins.
            if len(self._idle) > MAX_REDIRECTS:
                self.close()
            self._idle[origin] = deque()
        connection.idle_since = time.monotonic()
        self._idle[origin].append(connection)

    async def _open(self, origin: Origin) -> HttpConnection:
        config, host = self._config, quoted(origin.host)
        if origin.secure and not self._tls:
            self._tls = await asyncio.to_thread(tls_context, config.ca_certificate)
        context = self._tls if origin.secure else None
        connected = await connect(origin.host, origin.port, allow_private=config.allow_private_network)
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: HttpConnection(config.max_reply_bytes, self._throttle),
                sock=connected,
                ssl=context,
                server_hostname=origin.host.rstrip(".") if context else None,
            )
        except ssl.SSLCertVerificationError as error:
            raise ServiceFailure(
                f"The certificate of {host} was refused: {error.verify_message.rstrip('.')}. "
                "If a private authority signed it, an admin can set ca_certificate."
            ) from None
        except OSError:
            raise ServiceFailure(f"No secure connection to {host} could be made. Check the scheme and port.") from None
        return connection


def _header_lines(authority: str, *headers: tuple[str, str], encoding: str = "gzip") -> str:
    fields = {"host": authority, **_USUAL_HEADERS, "accept-encoding": encoding}
    for name, value in headers:
        if not is_settable_header(name):
            raise ToolError(f"The header {quoted(name)} cannot be set.")
        if CONTROL_CHARACTER.search(value):
            raise ToolError(f"The header {quoted(name)} cannot hold a line break or another control character.")
        fields[name.lower()] = value
    return "\r\n".join(map(": ".join, fields.items()))


def _encoded(method: str, target: str, header_lines: str, body: bytes | None) -> bytes:
    line = f"{method} {target}"
    if not _REQUEST_LINE.fullmatch(line):
        raise ToolError("The request's path holds a character that must be percent-encoded.")
    if body is None and method not in ("POST", "PUT", "PATCH"):
        return f"{line} HTTP/1.1\r\n{header_lines}\r\n\r\n".encode()
    body = body or b""
    return f"{line} HTTP/1.1\r\n{header_lines}\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


async def _unpacked(reply: Reply, max_bytes: int) -> bytes:
    # Decompress a body. Servers also put "none" or a character set in Content-Encoding, which is ignored.
    if not re.search("gzip|deflate|br|zstd|compress", reply.header("content-encoding").lower()):
        return reply.body
    with contextlib.suppress(zlib.error):
        unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
        body = unpacker.decompress(reply.body[:_INLINE_BYTES], min(_INLINE_BYTES, max_bytes))
        if unpacker.eof and not unpacker.unused_data and len(reply.body) <= _INLINE_BYTES:
            return body
    try:
        with using(current_lane, "unpacking"):
            return await asyncio.to_thread(_gunzipped, reply.body, max_bytes)
    except (OSError, EOFError, zlib.error):
        raise ToolError("The service's reply is not compressed as it says, or not with gzip.") from None


def _gunzipped(packed: bytes, max_bytes: int) -> bytes:
    """Unpack in pieces, since one large read keeps the interpreter's lock while it copies its buffers."""
    file, pieces, size = gzip.GzipFile(fileobj=io.BytesIO(packed)), [], 0
    while piece := file.read(_UNPACKED_AT_ONCE):
        pieces.append(piece)
        if (size := size + len(piece)) > max_bytes:
            raise too_large(max_bytes)
    return b"".join(pieces)


def _redirected(origin: Origin, target: str, location: str) -> tuple[Origin, str]:
    here = URL(f"{'https' if origin.secure else 'http'}://{origin.authority}{target}", encoded=True)
    try:
        # Signed links break when they are encoded anew, so only what cannot be sent is escaped.
        there = here.join(URL(quote(location, safe=string.punctuation, encoding="latin-1"), encoded=True))
        return Origin.of(URL(str(there))), there.raw_path_qs
    except ValueError:
        raise ToolError("The service redirected to an address that is not an http or https URL.") from None
