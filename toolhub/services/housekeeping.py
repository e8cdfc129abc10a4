"""Work that falls due by the clock."""

import asyncio
import logging
from datetime import timedelta

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils import timezone

from toolhub.calls.hub import Hub
from toolhub.models import Call

EVERY_SECONDS = 600
#: Deleting in steps lets the log's writer have its turn.
_ROWS_IN_A_STEP = 5000
logger = logging.getLogger(__name__)


def expire_calls() -> None:
    """Remove calls older than TOOLHUB_LOG_DAYS; 0 keeps them for ever."""
    if settings.TOOLHUB_LOG_DAYS:
        old = Call.objects.filter(at__lt=timezone.now() - timedelta(days=settings.TOOLHUB_LOG_DAYS)).order_by()
        while Call.objects.filter(pk__in=old.values("pk")[:_ROWS_IN_A_STEP]).delete()[0]:
            pass


async def keep_house(hub: Hub) -> None:
    while True:
        try:
            await hub.database.run(expire_calls)
        except DatabaseError as error:
            logger.error("Housekeeping failed, and will be tried again: %s", error)
        await asyncio.sleep(EVERY_SECONDS)
