"""The one table of methods, and what their results share."""

import functools
from collections.abc import Awaitable, Callable, Sequence

from toolhub.contracts import JsonObject
from toolhub.contracts.protocol import INVALID_PARAMS, KNOWN_PROTOCOL_VERSIONS
from toolhub.runtime import tracing
from toolhub.transport.protocol.messages import Request, RpcError
from toolhub.transport.protocol.params import Params
from toolhub.transport.protocol.spans import in_span

RequestHandler = Callable[[Request], Awaitable[JsonObject]]
NotificationHandler = Callable[[Request], Awaitable[None]]

#: The handlers, by method and revision.
REQUESTS: dict[tuple[str, str], tuple[RequestHandler, type[Params]]] = {}
NOTIFICATIONS: dict[str, NotificationHandler] = {}


def handles(
    method: str, takes: type[Params] = Params, revisions: Sequence[str] = KNOWN_PROTOCOL_VERSIONS
) -> Callable[[RequestHandler], RequestHandler]:
    def register(handler: RequestHandler) -> RequestHandler:
        answer = functools.partial(in_span, handler) if tracing.ENABLED else handler
        REQUESTS.update({(method, each): (answer, takes) for each in revisions})
        return handler

    return register


def handles_notification(method: str) -> Callable[[NotificationHandler], NotificationHandler]:
    return lambda handler: NOTIFICATIONS.setdefault(method, handler)


def refuse_cursor(request: Request) -> None:
    """Refuse a cursor for a list that always has one page."""
    if request.params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "This list is one page. Ask for it again without a cursor.")


def uncached(request: Request, result: JsonObject) -> JsonObject:
    """Add the cache hints that 2026-07-28 demands. A result is one caller's, and may change at any time."""
    return result | {"cacheScope": "private", "ttlMs": 0} if request.modern else result
