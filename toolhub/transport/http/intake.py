"""Reads and decodes the body of an MCP request over HTTP, within its tenant's allowance."""

from typing import Any

from toolhub.contracts.protocol import INVALID_REQUEST
from toolhub.guards.compute.json_values import count_values
from toolhub.runtime.access import Caller
from toolhub.runtime.hub import Hub
from toolhub.transport import incoming
from toolhub.transport.allowances import Allowance
from toolhub.transport.dispatch import malformed
from toolhub.transport.protocol.asgi_types import Headers, Receive
from toolhub.transport.protocol.messages import RpcError

MAX_BODY_BYTES = 16 * 2**20
#: A body up to this size needs no room in a budget. Its connection buffers as much anyway.
SMALL_BODY_BYTES = 2**16
_BYTES_PER_VALUE = 100


class Disconnected(Exception):
    """The client left before its request was whole."""


async def read_message(
    hub: Hub, caller: Caller, allowance: Allowance, headers: Headers, receive: Receive
) -> tuple[Any, int]:
    """The message, and the bytes to give back to `allowance.running` when it has been answered.

    It returns in the tenant's turn. A large body is left unread until there is room for it.
    """
    if not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
        problem = "Send the header 'Content-Type: application/json'."
        raise malformed(hub, caller, RpcError(INVALID_REQUEST, problem, status=415))
    share, declared = allowance.share, int(headers.get(b"content-length", 0))
    chunks: list[bytes] = []
    size = reserved = 0
    more = True
    try:
        while True:
            if (known := max(size, declared)) > SMALL_BODY_BYTES:
                if known > MAX_BODY_BYTES:
                    problem = f"The request is larger than {MAX_BODY_BYTES // 2**20} MiB. Send less at a time."
                    raise malformed(hub, caller, RpcError(INVALID_REQUEST, problem, status=413))
                if not reserved:
                    wanted = declared or (MAX_BODY_BYTES if more else size)
                    await allowance.arriving.take(wanted)
                    reserved = wanted
                await share.turn()
            if not more:
                break
            event = await receive()
            if event["type"] != "http.request":
                raise Disconnected
            chunks.append(event["body"])
            size += len(event["body"])
            more = event.get("more_body", False)
        body = b"".join(chunks)
        if reserved:
            chunks.clear()
            return await _decode_large(hub, caller, allowance, body)
        if share.must_wait():
            await share.turn()
        return incoming.decode(hub, caller, body), 0
    finally:
        if reserved:
            allowance.arriving.give_back(reserved)


async def _decode_large(hub: Hub, caller: Caller, allowance: Allowance, body: bytes) -> tuple[Any, int]:
    values = await count_values(body, incoming.MAX_VALUES, allowance.share)
    incoming.check_values(hub, caller, values)
    weight = len(body) + values * _BYTES_PER_VALUE
    await allowance.running.take(weight)
    try:
        await allowance.share.turn()
        message = incoming.decode(hub, caller, body)
        await allowance.share.turn()
    except BaseException:
        allowance.running.give_back(weight)
        raise
    return message, weight
