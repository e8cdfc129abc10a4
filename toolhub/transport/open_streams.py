"""Keeps count of the streams that wait for notifications, on every transport."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from toolhub.calls.recording import record_refusal
from toolhub.contracts import JsonObject
from toolhub.models import Outcome
from toolhub.runtime.access import Caller
from toolhub.runtime.errors import Refusal
from toolhub.runtime.hub import Hub
from toolhub.transport.protocol.messages import Channel

#: This limit is for one caller in one process.
MAX_STREAMS = 10_000
_RETRY_SECONDS = 30


class _OpenStreams:
    def __init__(self) -> None:
        self.count_by_caller: Counter[str] = Counter()
        #: Each session's streams, with the newest last.
        self.by_session: dict[str, list[SessionStream]] = {}


@contextmanager
def counted(hub: Hub, caller: Caller) -> Iterator[None]:
    """Count a stream for as long as the block. Raise Refusal if the caller has too many."""
    holder, counts = caller.principal.id, hub.state(_OpenStreams).count_by_caller
    if counts[holder] >= MAX_STREAMS:
        problem = f"This key has {MAX_STREAMS:,} streams open. Close some, or give hosts keys of their own."
        refusal = Refusal(Outcome.LIMITED, problem, retry_after=_RETRY_SECONDS)
        record_refusal(hub, caller, refusal)
        raise refusal
    counts[holder] += 1
    try:
        yield
    finally:
        counts[holder] -= 1
        if not counts[holder]:
            del counts[holder]


class SessionStream:
    """One of a session's streams. Only the newest gets a notification, since an older one may be dead."""

    takes_stream = True

    def __init__(self, hub: Hub, channel: Channel, session_id: str) -> None:
        self._by_session = hub.state(_OpenStreams).by_session
        self._channel = channel
        self._session_id = session_id

    def __enter__(self) -> "SessionStream":
        self._by_session.setdefault(self._session_id, []).append(self)
        return self

    def __exit__(self, *details: object) -> None:
        self._by_session[self._session_id].remove(self)
        if not self._by_session[self._session_id]:
            del self._by_session[self._session_id]

    def push(self, message: JsonObject) -> None:
        if not self._session_id or self in self._by_session.get(self._session_id, [])[-1:]:
            self._channel.push(message)
