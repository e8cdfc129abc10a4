"""Sessions' resource subscriptions and log levels. Sessions are not stored, so every process remembers them all."""

from typing import Any

from toolhub.runtime.bus import Bus

MAX_SETTINGS = 20_000
#: This stops one caller from pushing out the subscriptions of all others.
MAX_SETTINGS_OF_A_CALLER = 2000
_TOPIC = "session settings"


def session_topic(principal_id: str, session_id: str) -> str:
    """Tells this process's streams that their session has changed its subscriptions."""
    return f"session:{principal_id}:{session_id}"


class SessionSubscriptions:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        #: The settings by caller, then by session and URI, with the newest last. A log level has None for its URI.
        self._settings: dict[str, dict[tuple[str, str | None], Any]] = {}
        self._count = 0
        bus.listen(_TOPIC, self._on_message)

    def log_level(self, principal_id: str, session_id: str) -> str | None:
        return self._settings.get(principal_id, {}).get((session_id, None))

    def subscriptions(self, principal_id: str, session_id: str) -> list[str]:
        return [uri for session, uri in self._settings.get(principal_id, ()) if uri and session == session_id]

    def set_log_level(self, principal_id: str, session_id: str, level: str) -> None:
        self._bus.publish(_TOPIC, (principal_id, session_id, None, level))

    def subscribe(self, principal_id: str, session_id: str, uri: str, *, wanted: bool) -> None:
        self._bus.publish(_TOPIC, (principal_id, session_id, uri, wanted))

    def _on_message(self, setting: tuple[str, str, str | None, Any]) -> None:
        principal_id, session_id, uri, value = setting
        own = self._settings.pop(principal_id, {})
        self._count -= len(own)
        own.pop((session_id, uri), None)
        if value:
            own[session_id, uri] = value
        if len(own) > MAX_SETTINGS_OF_A_CALLER:
            del own[next(iter(own))]
        if own:
            self._settings[principal_id] = own
            self._count += len(own)
        if self._count > MAX_SETTINGS:
            self._count -= len(self._settings.pop(next(iter(self._settings))))
        if uri:
            self._bus.deliver(session_topic(principal_id, session_id))
