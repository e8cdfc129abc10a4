"""Gets a job's id to whatever runs jobs: Celery with Redis, and otherwise this process."""

import asyncio
import functools
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from toolhub.runtime.bus import REDIS_SECONDS
from toolhub.runtime.hub import Hub

TASK = "toolhub.run_job"


@functools.cache
def celery_app() -> Any:
    return import_string(settings.CELERY_APPLICATION)


async def send(hub: Hub, job_id: str) -> bool:
    """Queue a job, and return False if Redis did not take it. Sending a job twice is harmless."""
    if not hub.bus.shared:
        if not hub.draining:
            hub.spawn(hub.execute_job(hub, job_id))
        return True
    sending = asyncio.get_running_loop().run_in_executor(hub.queue_senders, _send_to_celery, job_id)
    try:
        async with asyncio.timeout(2 * REDIS_SECONDS):
            return await sending
    except TimeoutError:
        return False


def _send_to_celery(job_id: str) -> bool:
    from kombu.exceptions import OperationalError

    try:
        celery_app().send_task(TASK, [job_id], ignore_result=True)
    except OperationalError:
        return False
    return True
