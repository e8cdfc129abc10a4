"""Keeps a server without Redis the only one of its installation, since it counts limits in its own memory."""

import contextlib
import fcntl
import time
from collections.abc import Iterator

from django.conf import settings
from django.db import connection

from toolhub.runtime.database import close_database
from toolhub.runtime.snapshot_cache import POLL_SECONDS
from toolhub.services.errors import Conflict

LOCK_FILE = "server.lock"
#: A server that was just killed may take a moment to let go of the lock.
_EXIT_SECONDS = 2
_SESSION_MARK = "sole-server"
_LAST_ACTIVITY = """
    SELECT max(state_change) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE %s
"""
_REFUSAL = (
    "Another Toolhub server is running on {}. Servers can share limits and jobs only through Redis. "
    "Stop the other server, or give every server the same TOOLHUB_REDIS_URL and run 'toolhub worker'."
)


@contextlib.contextmanager
def claim_installation() -> Iterator[None]:
    """Raises Conflict unless this is the only server, or all have Redis. The claim ends with the process."""
    mode = fcntl.LOCK_SH if settings.TOOLHUB_REDIS_URL else fcntl.LOCK_EX
    with open(settings.TOOLHUB_HOME / LOCK_FILE, "a+b") as lock:
        deadline = time.monotonic() + _EXIT_SECONDS
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, mode | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise Conflict(_REFUSAL.format(settings.TOOLHUB_HOME))
            time.sleep(0.05)
        if connection.vendor == "postgresql" and not settings.TOOLHUB_REDIS_URL:
            _claim_postgresql()
        yield


def _claim_postgresql() -> None:
    """A server with a copy of the home folder has a lock file of its own, but its polls show in PostgreSQL.

    An advisory lock would refuse a restart for as long as the session of a machine that died stays open.
    """
    if before := _last_activity():
        time.sleep(5 * POLL_SECONDS)
        if (_last_activity() or before) > before:
            raise Conflict(_REFUSAL.format("this database"))
    close_database()
    options = connection.settings_dict["OPTIONS"]
    options["application_name"] = f"{_SESSION_MARK} {options.get('application_name', '')}".strip()


def _last_activity() -> float:
    with connection.cursor() as cursor:
        cursor.execute(_LAST_ACTIVITY, [f"{_SESSION_MARK}%"])
        (latest,) = cursor.fetchone()
    return float(latest.timestamp()) if latest else 0
