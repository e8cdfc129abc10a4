"""Keeps a restore and every other command, servers and workers included, from using one home at once."""

import contextlib
import fcntl
from collections.abc import Iterator

from django.conf import settings

from toolhub.services.errors import Conflict
from toolhub.services.installation.backups.scanning import opened


def using_home() -> contextlib.AbstractContextManager[None]:
    return _locked(fcntl.LOCK_SH, "A backup is being restored into {}. Try again when that is done.")


def replacing_home() -> contextlib.AbstractContextManager[None]:
    return _locked(fcntl.LOCK_EX, "Toolhub is running on {}. Stop every server and worker, then restore.")


@contextlib.contextmanager
def _locked(mode: int, refusal: str) -> Iterator[None]:
    """The lock is on the folder itself, so it outlasts an admin's emptying the folder."""
    with opened(settings.TOOLHUB_HOME) as home:
        try:
            fcntl.flock(home, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(refusal.format(settings.TOOLHUB_HOME)) from None
        yield
