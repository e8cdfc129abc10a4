"""Turns what a client sent into requests for the method table, whichever transport brought it."""

from collections.abc import Callable
from typing import Any

import msgspec
from mcp_types import INVALID_REQUEST, PARSE_ERROR

from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.contracts import JsonObject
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
from toolhub.transport.revisions import check_revision, revision_of
from toolhub.transport.sessions import Session

MAX_BATCH = 100
#: The revisions in which a body may be an array of messages.
_BATCHING = ("2024-11-05", "2025-03-26")


def decode(hub: Hub, caller: Caller, body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        detail = error if isinstance(error, msgspec.DecodeError) else "it must be UTF-8, and not nest so deep"
        problem = f"The body cannot be read as JSON: {detail}."
        raise malformed(hub, caller, RpcError(PARSE_ERROR, problem, status=400)) from None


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
        version = revision_of(message, named, session)
        check_revision(message, version, caller, raw_headers)
    except RpcError as error:
        raise malformed(hub, caller, error) from None
    method, params = message["method"], message.get("params") or {}
    request = Request(hub, caller, message.get("id"), method, params, version, None, channel)
    if not request.modern and method != "initialize":
        request.session = session
    return request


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
