"""Sessions' resource subscriptions and log levels. Sessions are not stored, so every process remembers them all."""

from typing import Any

from toolhub.runtime.bus import Bus

MAX_WISHES = 20_000
#: This stops one caller from pushing out the subscriptions of all others.
MAX_WISHES_OF_A_CALLER = 2000
_TOPIC = "wishes"


def wish_topic(principal_id: str, session_id: str) -> str:
    """Tells this process's streams that their session has changed its subscriptions."""
    return f"wishes:{principal_id}:{session_id}"


class Wishes:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        #: The settings by caller, then by session and URI, with the newest last. A log level has None for its URI.
        self._wishes: dict[str, dict[tuple[str, str | None], Any]] = {}
        self._count = 0
        bus.listen(_TOPIC, self._hear)

    def log_level(self, principal_id: str, session_id: str) -> str | None:
        return self._wishes.get(principal_id, {}).get((session_id, None))

    def subscriptions(self, principal_id: str, session_id: str) -> list[str]:
        return [uri for session, uri in self._wishes.get(principal_id, ()) if uri and session == session_id]

    def set_log_level(self, principal_id: str, session_id: str, level: str) -> None:
        self._bus.publish(_TOPIC, (principal_id, session_id, None, level))

    def subscribe(self, principal_id: str, session_id: str, uri: str, *, wanted: bool) -> None:
        self._bus.publish(_TOPIC, (principal_id, session_id, uri, wanted))

    def _hear(self, wish: tuple[str, str, str | None, Any]) -> None:
        principal_id, session_id, uri, value = wish
        own = self._wishes.pop(principal_id, {})
        self._count -= len(own)
        own.pop((session_id, uri), None)
        if value:
            own[session_id, uri] = value
        if len(own) > MAX_WISHES_OF_A_CALLER:
            del own[next(iter(own))]
        if own:
            self._wishes[principal_id] = own
            self._count += len(own)
        if self._count > MAX_WISHES:
            self._count -= len(self._wishes.pop(next(iter(self._wishes))))
        if uri:
            self._bus.deliver(wish_topic(principal_id, session_id))
