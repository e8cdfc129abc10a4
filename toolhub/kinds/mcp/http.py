"""Carries the SDK's HTTP requests to checked addresses only, over aiohttp."""

import asyncio
import contextlib
import functools
import socket
from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import httpx2
import msgspec
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from toolhub import __version__
from toolhub.contracts import ToolError
from toolhub.guards.children.launching import MAX_LINE_BYTES
from toolhub.guards.outbound.addresses import resolve
from toolhub.guards.outbound.tls import tls_context
from toolhub.kinds.mcp.config import McpConfig
from toolhub.spelling import quoted

#: Just under the five seconds after which uvicorn and Node close a quiet connection.
_IDLE_SECONDS = 4
#: How long the end of a stream may lag behind its last message, for its connection to be used again.
_LINGER_SECONDS = 0.1
_READ_HEADERS = ("content-type", "mcp-session-id", "location")


class Failed(httpx2.TransportError):
    """Its message is fit to show."""

    final = False


class Barred(Failed):
    """No other transport or revision would fare better."""

    final = True


class _Resolver(AbstractResolver):
    def __init__(self, allow_private: bool) -> None:
        self._allow_private = allow_private

    async def resolve(self, host: str, port: int = 0, family: Any = socket.AF_UNSPEC) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await resolve(host, port, allow_private=self._allow_private)
        ]

    async def close(self) -> None:
        pass


class Client(httpx2.AsyncClient):
    """What the SDK needs of httpx2. Its own way to build and send, with cookies and hooks, doubles a call's cost."""

    def __init__(self, config: McpConfig) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._config = config
        self._resolver = _Resolver(config.allow_private_network)
        self._checked_host: str | None = None
        url = URL(config.url)
        headers = {"user-agent": f"Toolhub/{__version__}"}
        if url.user or url.password:
            headers["authorization"] = "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        headers |= {name.lower(): value for name, value in config.headers.items()}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=self._resolver, limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers=headers,
        )
        self._parsed = functools.lru_cache(maxsize=4)(httpx2.URL)
        self._target = functools.lru_cache(maxsize=4)(lambda url: URL(str(url), encoded=True).with_user(None))

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        body = b"" if options.get("json") is None else msgspec.json.encode(options["json"])
        headers = options.get("headers") or ({"content-type": "application/json"} if body else None)
        return httpx2.Request(method, self._parsed(url), headers=headers, stream=httpx2.ByteStream(body))

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        url = self._target(request.url)
        try:
            reply = await self._send(request, url)
            if reply.status >= 400:
                return await _refusal(request, reply)
        except ToolError as error:
            raise Barred(str(error)) from None
        except aiohttp.ClientConnectorCertificateError:
            hint = "If a private authority signed it, an admin can set ca_certificate."
            raise Barred(f"The certificate of {quoted(url.host or '')} was refused. {hint}") from None
        except aiohttp.ClientConnectorError:
            raise Barred(f"Could not connect to {quoted(url.host or '')} on port {url.port}.") from None
        except (aiohttp.ClientError, OSError):
            raise Failed("The server closed the connection before it had answered. It may have acted.") from None
        response = httpx2.Response(reply.status, headers=_headers_of(reply), stream=_Body(reply), request=request)
        if response.has_redirect_location:
            # The SDK follows it, but only within the origin.
            target = request.url.join(response.headers["location"])
            method = "GET" if reply.status == 303 else request.method
            response.next_request = httpx2.Request(method, target, headers=request.headers, stream=request.stream)
        return response

    async def _send(self, request: httpx2.Request, url: URL) -> aiohttp.ClientResponse:
        if url.raw_host != self._checked_host:
            # aiohttp asks its resolver about names, but not about addresses.
            await self._resolver.resolve(url.raw_host or "")
            self._tls = await asyncio.to_thread(tls_context, self._config.ca_certificate)
            self._checked_host = url.raw_host
        body, headers = request.read() or None, request.headers.multi_items()
        return await self._session.request(
            request.method, url, headers=headers, data=body, allow_redirects=False, ssl=self._tls
        )

    async def __aexit__(self, *details: Any) -> None:
        await self._session.close()


def _headers_of(response: aiohttp.ClientResponse) -> list[tuple[str, str]]:
    return [(name, response.headers[name]) for name in _READ_HEADERS if name in response.headers]


async def _refusal(request: httpx2.Request, response: aiohttp.ClientResponse) -> httpx2.Response:
    """The SDK passes on an error in JSON-RPC, and knows a lost session. Of the rest it would hide the status."""
    try:
        status, content = response.status, b"".join([chunk async for chunk in _Body(response)])
    finally:
        response.close()
    if status in (401, 403):
        raise Barred(f"The server refused Toolhub with HTTP {status}. An admin must check the source's headers.")
    if "mcp-session-id" in request.headers and (status == 404 or (status == 400 and b"session" in content.lower())):
        # Servers built on the TypeScript SDK's examples answer 400 where the specification says 404.
        status = 404
    elif request.method == "POST" and b'"jsonrpc"' not in content:
        raise Failed(f"The server answered HTTP {status}.")
    return httpx2.Response(status, headers=_headers_of(response), content=content, request=request)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while chunk := await content.readany():
                # An event stream has no end, so there the SDK limits each event.
                if content.total_bytes > MAX_LINE_BYTES and self._response.content_type != "text/event-stream":
                    raise Failed(f"The server's answer is larger than {MAX_LINE_BYTES >> 20} MB.")
                yield chunk
        except (aiohttp.ClientError, OSError):
            raise Failed("The server closed the connection in the middle of its answer.") from None

    async def aclose(self) -> None:
        try:
            if not self._response.content.is_eof():
                with contextlib.suppress(aiohttp.ClientError, OSError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        await self._response.content.wait_eof()
        finally:
            self._response.close()
