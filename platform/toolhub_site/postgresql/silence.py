"""A connection that notices when the server no longer hears it, as after a failover.

TCP keepalives miss this when a proxy still acknowledges them, and a plain timeout would end slow statements too. So a
connection that has heard nothing for a while asks the server, over a new connection, whether its statement is running.
"""

import logging
import secrets
import selectors
import time
from collections.abc import Generator
from typing import Any, Self

import django.db
import psycopg

SILENCE_SECONDS = 3
#: How long a silent connection is kept while no new connection can be made either.
_UNREACHABLE_SECONDS = 30
#: How long an answer that the server has just sent may take to arrive.
_ARRIVAL_SECONDS = 0.5
_MARK = "toolhub-"
_IS_RUNNING = """
    SELECT FROM pg_stat_activity WHERE application_name = %s AND wait_event_type IS DISTINCT FROM 'Client'
"""
#: A session whose process died behind a silent connection would keep its locks for ever.
_END_ABANDONED_BLOCKERS = """
    SELECT pg_terminate_backend(blocker.pid) FROM pg_stat_activity AS waiter, pg_stat_activity AS blocker
    WHERE waiter.application_name = %s AND blocker.pid = ANY(pg_blocking_pids(waiter.pid))
    AND blocker.usename = current_user AND strpos(blocker.application_name, %s) > 0
    AND blocker.state = 'idle in transaction' AND blocker.state_change < now() - interval '15 seconds'
"""
_END_SESSION = "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE application_name = %s"
logger = logging.getLogger(__name__)


class _TimedConnection(psycopg.Connection[Any]):
    """It closes itself and raises OperationalError once the server is silent and `is_lost` agrees."""

    def is_lost(self, silent_seconds: float) -> bool:
        return True

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._timed(gen), *args, **kwargs)

    def _timed(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an operation when its socket is ready, and also with a false value ten times a second."""
        heard_at = checked_at = time.monotonic()
        try:
            wanted = next(operation)
            while True:
                if ready := (yield wanted):
                    heard_at = checked_at = time.monotonic()
                elif time.monotonic() - checked_at > SILENCE_SECONDS:
                    if self.is_lost(time.monotonic() - heard_at):
                        self.close()
                        raise psycopg.OperationalError("The connection to the database went silent.")
                    checked_at = time.monotonic()
                wanted = operation.send(ready)
        except StopIteration as end:
            return end.value


class WatchedConnection(_TimedConnection):
    #: Its unique `application_name`. Unlike a process id, that holds across a failover and through PgBouncer.
    session_name: str
    check_parameters: dict[str, Any]

    @classmethod
    def connect(cls, conninfo: str = "", **parameters: Any) -> Self:
        name = f"{parameters.get('application_name', '')[:38]} {_MARK}{secrets.token_hex(8)}".strip()
        named: dict[str, Any] = parameters | {"application_name": name}
        connection = super().connect(conninfo, **named)
        connection.session_name = name
        connection.check_parameters = parameters | {"connect_timeout": SILENCE_SECONDS}
        return connection

    def is_lost(self, silent_seconds: float) -> bool:
        try:
            with _TimedConnection.connect(**self.check_parameters) as other:
                if other.execute(_IS_RUNNING, [self.session_name]).rowcount:
                    other.execute(_END_ABANDONED_BLOCKERS, [self.session_name, _MARK])
                    return False
                if self._answer_arrives():
                    return False
                end_session(other, self.session_name)
        except psycopg.Error:
            return silent_seconds > _UNREACHABLE_SECONDS
        logger.warning("A connection to the database went silent, so all connections are being replaced.")
        # The pool would otherwise wait as long again for each of its idle connections.
        django.db.connection.pool.drain()  # type: ignore[attr-defined]
        return True

    def _answer_arrives(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            return bool(selector.select(_ARRIVAL_SECONDS))


def end_session(through: psycopg.Connection[Any], session_name: str) -> None:
    """Release a lost session's locks, and see that no statement still on its way to it can take effect."""
    through.execute(_END_SESSION, [session_name])
