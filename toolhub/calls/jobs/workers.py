"""Keeps track of the processes that are available to run jobs."""

import asyncio
import contextlib
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.db.models.functions import Now

from toolhub.models import Worker
from toolhub.runtime.hub import Hub

_ANNOUNCE_SECONDS = 3
_SILENCE = timedelta(seconds=10)


def alive() -> QuerySet[Worker]:
    """After a jump of the clock in either direction, a worker is alive again from its next announcement."""
    return Worker.objects.filter(seen_at__range=(Now() - _SILENCE, Now() + _SILENCE))


def forget_silent() -> None:
    Worker.objects.exclude(seen_at__range=(Now() - _SILENCE, Now() + _SILENCE)).delete()


async def keep_announcing(hub: Hub) -> None:
    row = Worker(name=hub.worker.name, slots=hub.worker.slots, seen_at=Now())
    while True:
        with contextlib.suppress(DatabaseError):
            await hub.database.run(
                lambda: Worker.objects.bulk_create(
                    [row], update_conflicts=True, unique_fields=["name"], update_fields=["seen_at", "slots"]
                )
            )
        await asyncio.sleep(_ANNOUNCE_SECONDS)
