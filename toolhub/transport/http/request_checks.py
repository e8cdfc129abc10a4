"""The checks that Django's middleware would make, for requests that never reach it."""

import functools
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import MediaType, split_domain_port, validate_host

from toolhub.contracts.protocol import INVALID_REQUEST
from toolhub.transport.protocol.asgi_types import Headers
from toolhub.transport.protocol.messages import RpcError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def check_host_and_origin(headers: Headers) -> None:
    """Stop a web page from using a visitor's browser to reach the server."""
    if not _host_allowed(headers.get(b"host", b"")):
        message = "Toolhub is not served under this host name. An admin can set it in TOOLHUB_PUBLIC_URL."
        raise RpcError(INVALID_REQUEST, message, status=421)
    if b"origin" in headers and not _origin_allowed(headers[b"origin"].decode("latin-1").lower()):
        raise RpcError(INVALID_REQUEST, "Requests from pages of this origin are not allowed.", status=403)


@functools.lru_cache(maxsize=64)
def _host_allowed(host: bytes) -> bool:
    domain, _ = split_domain_port(host.decode("latin-1"))
    return bool(domain) and validate_host(domain, settings.ALLOWED_HOSTS)


def _origin_allowed(origin: str) -> bool:
    if origin == settings.TOOLHUB_PUBLIC_URL:
        return True
    scheme, _, host = origin.partition("://")
    local = scheme in ("http", "https") and split_domain_port(host)[0].strip("[]") in _LOOPBACK
    return local and urlsplit(settings.TOOLHUB_PUBLIC_URL).hostname in _LOOPBACK


def bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@functools.lru_cache(maxsize=64)
def accepted_forms(accept: bytes) -> tuple[bool, bool]:
    """Tell whether the client accepts JSON, and whether it accepts an event stream."""
    try:
        ranges = [MediaType(each) for each in (accept.decode("latin-1") or "*/*").lower().split(",")]
    except ValueError:
        return False, False
    ranges.sort(key=lambda each: -each.specificity)

    def takes(main: str, sub: str) -> bool:
        matching = (each for each in ranges if each.main_type in (main, "*") and each.sub_type in (sub, "*"))
        return next((each.quality > 0 for each in matching), False)

    return takes("application", "json"), takes("text", "event-stream")
