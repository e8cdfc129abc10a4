"""The one table of methods, and what their results share."""

from collections.abc import Awaitable, Callable

from mcp_types.methods import CLIENT_REQUESTS
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from toolhub.contracts import JsonObject
from toolhub.transport.messages import Request

RequestHandler = Callable[[Request], Awaitable[JsonObject]]
NotificationHandler = Callable[[Request], Awaitable[None]]

REQUESTS: dict[str, RequestHandler] = {}
#: By method and revision. A method exists only in the revisions that have a type for it.
REQUEST_TYPES = dict(CLIENT_REQUESTS)
NOTIFICATIONS: dict[str, NotificationHandler] = {}


def answers(method: str, *, extension: type[BaseModel] | None = None) -> Callable[[RequestHandler], RequestHandler]:
    """`extension` is the request's type, for a method that the core protocol does not define."""
    if extension:
        REQUEST_TYPES.update({(method, version): extension for version in MODERN_PROTOCOL_VERSIONS})
    return lambda handler: REQUESTS.setdefault(method, handler)


def hears(method: str) -> Callable[[NotificationHandler], NotificationHandler]:
    return lambda handler: NOTIFICATIONS.setdefault(method, handler)


def uncached(request: Request, result: JsonObject) -> JsonObject:
    """Add the cache hints that 2026-07-28 demands. A result is one caller's, and may change at any time."""
    return result | {"cacheScope": "private", "ttlMs": 0} if request.modern else result
