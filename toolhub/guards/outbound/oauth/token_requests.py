"""Sends a request to an OAuth server's token endpoint, and reads the answer (RFC 6749)."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote_plus, urlencode

import msgspec

from toolhub.contracts import ToolError
from toolhub.guards.outbound.client import HttpClient
from toolhub.guards.outbound.exchange import Reply

#: A token is renewed after nine tenths of its lifetime, but no earlier than this before it expires.
_EARLY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class OAuthClient:
    """How Toolhub identifies itself to an OAuth server."""

    id: str
    secret: str = field(default="", repr=False)
    #: RFC 6749 has every server take the secret in a header, yet some take it only in the form.
    secret_in_form: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class Tokens:
    access_token: str
    refresh_token: str
    #: How long the access token should be used. It is None when the server gave no lifetime.
    usable_seconds: float | None


class TokenRefused(ToolError):
    """The server gave no token. `code` is its error code, if it sent one that is safe to show."""

    def __init__(self, status: int, error: object) -> None:
        super().__init__(f"The OAuth token endpoint answered HTTP {status}{error_suffix(error)} and gave no token.")
        self.status = status
        self.code = error if error_suffix(error) else None


class _TokenResponse(msgspec.Struct):
    access_token: str | None = None
    refresh_token: str | None = None
    expires_in: float | None = None
    #: Some servers send null beside a token, and some send an object.
    error: object = None


async def request_tokens(
    http: HttpClient, url: str, client: OAuthClient, grant: Mapping[str, str], *, repeatable: bool = False
) -> Tokens:
    """Exchange a grant for tokens, or raise TokenRefused. A code or a refresh token is never `repeatable`."""
    reply = await send_form(http, url, client, grant, repeatable=repeatable)
    return read_tokens(reply.status, reply.body)


async def send_form(
    http: HttpClient, url: str, client: OAuthClient, values: Mapping[str, str], *, repeatable: bool = False
) -> Reply:
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    form = dict(values)
    if client.secret and not client.secret_in_form:
        headers["authorization"] = basic_authorization(quote_plus(client.id), quote_plus(client.secret))
    else:
        form |= {"client_id": client.id} | ({"client_secret": client.secret} if client.secret else {})
    return await http.request("POST", url, headers=headers, body=urlencode(form).encode(), repeatable=repeatable)


def read_tokens(status: int, body: bytes) -> Tokens:
    try:
        response = msgspec.json.decode(body, type=_TokenResponse, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        response = _TokenResponse()
    # The token goes into a header, where only visible ASCII is safe.
    if not (response.access_token and re.fullmatch("[!-~]+", response.access_token)):
        raise TokenRefused(status, response.error)
    lifetime = response.expires_in or 0
    usable = lifetime - min(lifetime / 10, _EARLY_SECONDS) if 0 < lifetime < math.inf else None
    return Tokens(response.access_token, response.refresh_token or "", usable)


def error_suffix(error: object) -> str:
    """Put an error code in brackets, for a message. Free text is left out, since it could repeat a secret."""
    return f" ({error})" if isinstance(error, str) and re.fullmatch("[a-z_]{1,50}", error) else ""


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
