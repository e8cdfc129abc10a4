"""The one table of methods, and what their results share."""

from collections.abc import Awaitable, Callable

from toolhub.contracts import JsonObject
from toolhub.transport.messages import Request

RequestHandler = Callable[[Request], Awaitable[JsonObject]]
NotificationHandler = Callable[[Request], Awaitable[None]]

REQUESTS: dict[str, RequestHandler] = {}
NOTIFICATIONS: dict[str, NotificationHandler] = {}


def answers(method: str) -> Callable[[RequestHandler], RequestHandler]:
    return lambda handler: REQUESTS.setdefault(method, handler)


def hears(method: str) -> Callable[[NotificationHandler], NotificationHandler]:
    return lambda handler: NOTIFICATIONS.setdefault(method, handler)


def uncached(request: Request, result: JsonObject) -> JsonObject:
    """Add the cache hints that 2026-07-28 demands. A result is one caller's, and may change at any time."""
    return result | {"cacheScope": "private", "ttlMs": 0} if request.modern else result
