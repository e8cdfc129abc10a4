"""Gets, renews and revokes the tokens of a sign-in at an OAuth server."""

import base64
import math
import re
import time
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import quote_plus, urlencode

import msgspec

from toolhub.contracts import Config, ToolError
from toolhub.guards.outbound.client import HttpClient
from toolhub.guards.outbound.exchange import Reply
from toolhub.guards.outbound.settings import HttpConfig

REQUEST_SECONDS = 20
_MAX_REPLY_BYTES = 200_000
_EARLY_SECONDS = 60
#: GitHub has a word of its own for `invalid_grant`.
_FINAL = ("invalid_grant", "invalid_client", "unauthorized_client", "bad_refresh_token")


class Ended(ToolError):
    """Asking again will not help: someone must sign in anew."""


class SignIn(msgspec.Struct, frozen=True, kw_only=True):
    token_url: str
    #: Empty when the server has none.
    revocation_url: str = ""
    resource: str
    client_id: str
    client_secret: str = ""
    #: The client's secret goes in the form, and not in a header.
    secret_in_form: bool = False
    access_token: str = ""
    refresh_token: str = ""
    #: None when the server gave no lifetime.
    renew_at: float | None = None

    def __repr__(self) -> str:
        return "SignIn()"

    @property
    def due(self) -> bool:
        return self.renew_at is not None and time.time() >= self.renew_at


class _Answer(msgspec.Struct):
    access_token: str | None = None
    refresh_token: str | None = None
    expires_in: float | None = None
    error: str | None = None


def client_for(config: Config) -> HttpClient:
    """It may reach what the source may. A redirect could carry a code or a token elsewhere, so it follows none."""
    reach = config.model_dump(include={"allow_private_network", "ca_certificate"})
    limits = HttpConfig(**reach, timeout_seconds=REQUEST_SECONDS, max_reply_bytes=_MAX_REPLY_BYTES)
    return HttpClient(limits, follow_redirects=False)


async def ask_for_tokens(config: Config, sign_in: SignIn, grant: Mapping[str, str]) -> SignIn:
    """Sent only once, because a code or a refresh token may be good for only one use."""
    reply = await _post(config, sign_in, sign_in.token_url, {**grant, "resource": sign_in.resource})
    return renewed_by(reply.status, reply.body, sign_in)


async def revoke(config: Config, sign_in: SignIn) -> None:
    """RFC 7009. A server need not end an access token with its refresh token, nor be able to end one at all."""
    for kind in ("refresh_token", "access_token"):
        if token := getattr(sign_in, kind):
            reply = await _post(config, sign_in, sign_in.revocation_url, {"token": token, "token_type_hint": kind})
            if reply.status >= 300 and token == (sign_in.refresh_token or sign_in.access_token):
                raise ToolError(f"The sign-in server answered HTTP {reply.status}.")


async def _post(config: Config, sign_in: SignIn, url: str, values: Mapping[str, str]) -> Reply:
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    form = {**values, "client_id": sign_in.client_id}
    if sign_in.client_secret and sign_in.secret_in_form:
        form["client_secret"] = sign_in.client_secret
    elif sign_in.client_secret:
        pair = f"{quote_plus(sign_in.client_id)}:{quote_plus(sign_in.client_secret)}"
        headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    with closing(client_for(config)) as client:
        return await client.request("POST", url, headers=headers, body=urlencode(form).encode())


def renewed_by(status: int, body: bytes, sign_in: SignIn) -> SignIn:
    try:
        answer = msgspec.json.decode(body, type=_Answer, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        answer = _Answer()
    if not (answer.access_token and re.fullmatch("[!-~]+", answer.access_token)):
        problem = f"The sign-in server answered HTTP {status}{error_code(answer.error)} and gave no token."
        raise Ended(problem) if answer.error in _FINAL else ToolError(f"{problem} Try again later.")
    life = answer.expires_in or 0
    return msgspec.structs.replace(
        sign_in,
        access_token=answer.access_token,
        refresh_token=answer.refresh_token or sign_in.refresh_token,
        renew_at=time.time() + life - min(life / 10, _EARLY_SECONDS) if 0 < life < math.inf else None,
    )


def error_code(error: str | None) -> str:
    """In brackets, for a message. Free text is left out, since it could repeat a secret."""
    return f" ({error})" if error and re.fullmatch("[a-z_]{1,50}", error) else ""
