"""Turns what a client sent into requests for the method table, whichever transport brought it."""

from collections.abc import Callable
from typing import Any

import msgspec

from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.contracts import JsonObject
from toolhub.contracts.protocol import INVALID_REQUEST, MODERN_PROTOCOL_VERSIONS, PARSE_ERROR
from toolhub.transport.dispatch import dispatch, malformed
from toolhub.transport.messages import (
    Channel,
    Request,
    RpcError,
    check_envelope,
    is_response,
    request_id_of,
    response_topic,
)
from toolhub.transport.revisions import check_modern, revision_of
from toolhub.transport.sessions import Session

MAX_BATCH = 100
#: Of commas and opening brackets. Decoded, each may cost 200 bytes, so the size of a message alone bounds too little.
MAX_MARKS = 1_000_000
#: The revisions in which a body may be an array of messages.
_BATCHING = ("2024-11-05", "2025-03-26")


def decode(hub: Hub, caller: Caller, body: bytes) -> Any:
    if len(body) > 2 * MAX_MARKS and _holds_too_many_values(body):
        problem = f"The message holds more than about {MAX_MARKS:,} values. Send fewer at a time."
        raise malformed(hub, caller, RpcError(INVALID_REQUEST, problem, status=413))
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        detail = error if isinstance(error, msgspec.DecodeError) else "it must be UTF-8, and not nest so deep"
        problem = f"The body cannot be read as JSON: {detail}."
        raise malformed(hub, caller, RpcError(PARSE_ERROR, problem, status=400)) from None


def _holds_too_many_values(body: bytes) -> bool:
    """Marks inside strings do not count, so the text of a large JSON or CSV file is one value."""
    if _marks(body) <= MAX_MARKS:
        return False
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * MAX_MARKS)
    return len(pieces) > 2 * MAX_MARKS or _marks(b"".join(pieces[::2])) > MAX_MARKS


def _marks(text: bytes) -> int:
    return len(text) - len(text.translate(None, b",[{"))


def request_of(
    hub: Hub,
    caller: Caller,
    message: Any,
    channel: Channel,
    session: Session | None,
    named: str = "",
    raw_headers: list[tuple[bytes, bytes]] | None = None,
) -> Request | None:
    """None for a response, which is delivered. `named` is the revision that the transport was told, if any."""
    try:
        check_envelope(message)
        if is_response(message):
            hub.bus.publish(response_topic(caller, message["id"]), message)
            return None
        method, params, version = message["method"], message.get("params") or {}, revision_of(message, named, session)
        modern = version in MODERN_PROTOCOL_VERSIONS
        if modern and "id" in message:
            check_modern(method, params, caller, raw_headers)
    except RpcError as error:
        raise malformed(hub, caller, error) from None
    session = None if modern or method == "initialize" else session
    return Request(hub, caller, message.get("id"), method, params, version, modern, session, channel)


async def answer_batch(
    hub: Hub, caller: Caller, messages: list[Any], version: str, make_request: Callable[[Any], Request | None]
) -> list[JsonObject]:
    if version not in _BATCHING or not 0 < len(messages) <= MAX_BATCH:
        problem = f"Send one message at a time. Only revision 2025-03-26 has batches, of 1 to {MAX_BATCH}."
        raise malformed(hub, caller, RpcError(INVALID_REQUEST, problem, status=400))
    responses: list[JsonObject] = []
    for message in messages:
        try:
            if (request := make_request(message)) and (response := await dispatch(request)):
                responses.append(response)
        except RpcError as error:
            responses.append(error.response(request_id_of(message)))
    return responses
